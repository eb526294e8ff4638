"""Reports the existing files that a script loads weights from before it trains. They may be an earlier run's."""

import os
import posix
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import torch

from ..guard.caches import is_cached
from ..imports import rebind, when_imported
from ..patching import Wrapper, wraps
from ..process import events

# Checkpoints nest their state dicts only a few levels deep.
MAX_DEPTH = 3


def _holds_weights(value: Any, depth: int = MAX_DEPTH) -> bool:
    """This only selects the files for which a further probe is worth its time."""
    if isinstance(value, torch.nn.Module):
        return True
    if depth == 0 or not isinstance(value, Mapping | tuple):
        return False
    items = value.items() if isinstance(value, Mapping) else enumerate(value)
    return any(
        "." in str(key) or key == "weight" if isinstance(item, torch.Tensor) else _holds_weights(item, depth - 1)
        for key, item in items
    )


def watch_checkpoints(has_started: Callable[[], bool]) -> None:
    def report(file: Any) -> None:
        name = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
        if has_started() or not events.in_own_process() or not isinstance(name, str | os.PathLike):
            return
        path = os.path.abspath(name)
        if posix.access(path, os.F_OK) and not is_cached(path):
            events.send("checkpoint_loaded", path=path)

    def load(load_file: Wrapper, f: Any, *args: Any, **kwargs: Any) -> Any:
        loaded = load_file(f, *args, **kwargs)
        if _holds_weights(loaded):
            report(f)
        return loaded

    def watch_safetensors(safetensors: ModuleType) -> None:
        original = safetensors.safe_open

        @wraps("safe_open", safetensors)
        def _(open_file: Wrapper, filename: Any, *args: Any, **kwargs: Any) -> Any:
            report(filename)
            return open_file(filename, *args, **kwargs)

        rebind([(original, safetensors.safe_open)])

    def watch_sharded_checkpoints(file_system: ModuleType) -> None:
        @wraps("read_metadata", file_system.FileSystemReader)
        def _(read: Wrapper, reader: Any, *args: Any, **kwargs: Any) -> Any:
            report(reader.path)
            return read(reader, *args, **kwargs)

    wraps("load", torch)(load)
    when_imported(
        {"safetensors": watch_safetensors, "torch.distributed.checkpoint.filesystem": watch_sharded_checkpoints}
    )
