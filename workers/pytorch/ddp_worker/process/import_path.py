"""Makes imports in a forked process resolve as they would in a Python that was started for the subject."""

import os
import sys
from pathlib import Path

from ..probe import Probe
from ..sources import list_fallback_roots, list_leading_roots

_INHERITED_ROOTS = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry}
# Neither can be imported twice in one process.
_PINNED_MODULES = {"torch", "numpy", "__main__"}


def _is_shadowed(name: str, root: Path) -> bool:
    spec = getattr(sys.modules[name], "__spec__", None)
    if spec is None or not spec.has_location or Path(spec.origin).is_relative_to(root):
        return False
    return (root / f"{name}.py").is_file() or (root / name / "__init__.py").is_file()


def _forget_shadowed_modules(root: Path) -> None:
    """The parent may have imported a library that has the name of one of the repository's modules."""
    names = {entry.removesuffix(".py") for entry in os.listdir(root)} if root.is_dir() else set()
    for name in (names & sys.modules.keys()) - _PINNED_MODULES:
        if _is_shadowed(name, root):
            for loaded in [loaded for loaded in sys.modules if loaded.partition(".")[0] == name]:
                del sys.modules[loaded]


def set_import_path(probe: Probe) -> None:
    leading = list_leading_roots(probe)
    inherited = [entry for entry in sys.path[1:] if "PYTHONPATH" not in probe.env or entry not in _INHERITED_ROOTS]
    sys.path[:] = dict.fromkeys([*map(str, leading), *inherited, *map(str, list_fallback_roots(probe))])
    for root in leading:
        _forget_shadowed_modules(root)
