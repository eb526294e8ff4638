"""What reading a subject's source shows, without running any of it."""

import ast
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .probe import Probe


class Import(NamedTuple):
    module: str
    names: list[str]
    relative: bool
    # The repository's files that it leads to.
    files: set[Path]


def list_leading_roots(probe: Probe) -> list[Path]:
    """The directories that precede the standard library on the import path."""
    cwd = Path.cwd()
    if probe.kind == "case":
        directory = (cwd / probe.target).parent
        # An installed copy of the project must not hide the code under test. A `src` that is a package is no root.
        sources = [root / "src" for root in (cwd, directory) if not (root / "src" / "__init__.py").exists()]
        return [directory, cwd, *sources]
    python_path = [(cwd / entry).resolve() for entry in probe.env.get("PYTHONPATH", "").split(os.pathsep) if entry]
    return [cwd if probe.module else (cwd / probe.target).resolve().parent, *python_path]


def list_fallback_roots(probe: Probe) -> list[Path]:
    """The directories that serve a module which Python itself would not find."""
    cwd = Path.cwd()
    return [cwd, cwd / "src", *([(cwd / probe.target).parent / "src"] if probe.kind == "case" else [])]


def import_roots(probe: Probe) -> list[Path]:
    return list(dict.fromkeys([*list_leading_roots(probe), *list_fallback_roots(probe)]))


def local_files(module: str, roots: list[Path]) -> Iterator[Path]:
    parts = module.split(".")
    for root in roots:
        for depth in range(1, len(parts) + 1):
            stem = root.joinpath(*parts[:depth])
            yield from filter(os.path.isfile, (stem / "__init__.py", Path(f"{stem}.py")))


def read(file: Path) -> bytes:
    with suppress(OSError):  # The ranks report it.
        return file.read_bytes()
    return b""


def _statements(source: bytes) -> Iterator[tuple[int, str, list[str]]]:
    with suppress(SyntaxError, ValueError):  # The ranks report it, with its line.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from ((0, alias.name, []) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.level, node.module or "", [alias.name for alias in node.names]


def imports_of(file: Path, roots: list[Path]) -> Iterator[Import]:
    for level, module, names in _statements(read(file)):
        places = list(file.parents)[level - 1 : level] if level else roots
        files = {found for name in ["", *names] for found in local_files(f"{module}.{name}".strip("."), places)}
        yield Import(module, names, level > 0, files)


def may_be_script(probe: Probe) -> bool:
    """False for a file that names a case's own functions, or that takes all names from one that does."""
    if probe.kind == "script":
        return True
    files, text = [Path(probe.target).absolute()], b""
    for file in files:
        text += read(file)
        if b"build_batch" in text and (b"reference_loss" in text or b"reference_step" in text):
            return False
        starred = {found for one in imports_of(file, import_roots(probe)) if "*" in one.names for found in one.files}
        files.extend(starred.difference(files))
    return True
