"""Makes ranks differ in the order of a set of strings. Separate processes hash strings differently; forked ones do not.

No process can change its hash seed, so the user's lines that go through a set are rewritten as they are compiled.
"""

import builtins
import os
import runpy
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import SourceFileLoader
from pathlib import PurePath
from typing import Any

import torch

from ..frames import Site, current_site
from ..patching import Wrapper, wraps
from ..probe import Probe
from ..process import events
from .set_lines import ARRANGE, with_sets_arranged

_alike = ContextVar("alike", default=False)


@contextmanager
def sets_alike() -> Iterator[None]:
    """For samples that we only take a digest of, in which the order of fields or of augmentations is no difference."""
    token = _alike.set(True)
    try:
        yield
    finally:
        _alike.reset(token)


def arrange_sets(probe: Probe, rank: int | None) -> None:
    """Rank 0 and the reference take a set in sorted order, so that a verdict repeats."""
    differs = probe.sets != "alike" and bool(rank) and not os.environ.get("PYTHONHASHSEED", "").isdigit()
    reported: list[Site | None] = []

    # As in a real process, a rank's loader workers get its order, and so does its compiled code, which traces this.
    def arrange(items: Any) -> Any:
        if type(items) not in (set, frozenset) or not all(isinstance(item, (str, PurePath)) for item in items):
            return items
        ordered = sorted(items, key=str)
        if not differs or len(ordered) < 2:
            return ordered
        events.seen.add("sets_apart")
        if not torch.compiler.is_compiling():
            if _alike.get():
                return ordered
            if events.in_own_process() and (site := current_site()) not in reported:
                reported.append(site)
                events.send("set_order", site=site)
        return ordered[1::2] + ordered[::2]

    vars(builtins)[ARRANGE] = arrange
    # runpy compiles a script by itself, without a loader.
    vars(runpy)["compile"] = lambda *args, **kwargs: with_sets_arranged(compile(*args, **kwargs), probe)

    @wraps("get_code", SourceFileLoader)
    def _(get_code: Wrapper, loader: SourceFileLoader, name: str) -> Any:
        code = get_code(loader, name)
        # A subclass, such as a type checker's, has a rewriting of its own, which compiling anew would undo.
        return with_sets_arranged(code, probe) if type(loader) is SourceFileLoader else code
