"""Libraries that open files in native code. Each is handed the real path in place of the script's."""

import builtins
import functools
import inspect
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal
from urllib.parse import quote, unquote, urlsplit

from ..imports import rebind, when_imported
from .calls import Calls

Use = Literal["read", "write", "update", "map"]

# Module → function, the position and keyword of its path, and what it does there. torch's private classes are named
# because every public way to save or load (torch.save, jit, export, package) ends in one of them.
NATIVE: dict[str, list[tuple[str, int, str, Use]]] = {
    "torch": [
        ("_C.PyTorchFileWriter.__init__", 1, "file_name", "write"),
        ("_C.PyTorchFileReader.__init__", 1, "", "read"),
        ("_C.ScriptModule.save", 1, "filename", "write"),
        ("_C.ScriptModule._save_for_mobile", 1, "filename", "write"),
        ("_C.ScriptFunction.save", 1, "filename", "write"),
        ("_C.import_ir_module", 1, "", "read"),
        ("_C._autograd._ProfilerResult.save", 1, "", "write"),
        ("distributed.FileStore.__init__", 1, "file_name", "update"),
        ("UntypedStorage.from_file", 0, "filename", "map"),
        ("from_file", 0, "filename", "map"),
    ],
    "safetensors": [("serialize_file", 1, "filename", "write"), ("safe_open", 0, "filename", "read")],
    "tokenizers": [("Tokenizer.save", 1, "path", "write"), ("Tokenizer.from_file", 0, "path", "read")],
    "pyarrow": [("memory_map", 0, "path", "read")],
    "sqlite3.dbapi2": [("connect", 0, "database", "update")],
}


def _redirect_sqlite_uri(calls: Calls, uri: str) -> str:
    parts = urlsplit(uri)
    if "mode=memory" in parts.query:
        return uri
    path = real_path(calls, unquote(parts.path), "read" if "mode=ro" in parts.query else "update")
    return f"file:{quote(path)}?{parts.query}"


def real_path(calls: Calls, path: Any, use: Use) -> Any:
    # Besides file objects, this passes over sqlite's names that are not paths.
    if not calls.is_active or not isinstance(path, str | os.PathLike) or str(path).startswith(":memory:") or not path:
        return path
    if str(path).startswith("file:"):
        return _redirect_sqlite_uri(calls, str(path))
    place = calls.locate(path)
    if use == "write":
        return calls.changes.overwrite(place)
    return (use == "update" and calls.changes.update(place)) or place.real


def redirected(calls: Calls, function: Callable[..., Any], position: int, keyword: str, use: Use) -> Callable[..., Any]:
    @functools.wraps(function, updated=())
    def call(*given: Any, **options: Any) -> Any:
        args = list(given)
        actual = use
        if use == "map":
            actual = "update" if options.get("shared", len(args) > 1 and args[1]) else "read"
        if position < len(args):
            args[position] = real_path(calls, args[position], actual)
        elif keyword in options:
            options[keyword] = real_path(calls, options[keyword], actual)
        return function(*args, **options)

    return call


def redirect_module(calls: Calls, module: ModuleType) -> None:
    replaced = []
    for dotted, position, keyword, use in NATIVE[module.__name__]:
        *owners, name = dotted.split(".")
        try:
            owner = functools.reduce(getattr, owners, module)
            function = getattr(owner, name)
        except AttributeError:
            continue  # This version of the library has no such function.
        call = redirected(calls, function, position, keyword, use)
        setattr(owner, name, staticmethod(call) if inspect.isclass(owner) and position == 0 else call)
        replaced.append((function, call))
    rebind(replaced)


def rebind_numpy_open(datasource: ModuleType) -> None:
    """savetxt and loadtxt use the `open` that numpy saw when torch imported it."""
    datasource._file_openers._file_openers[None] = builtins.open


def redirect_libraries(calls: Calls) -> None:
    patches = dict.fromkeys(NATIVE, functools.partial(redirect_module, calls))
    when_imported({**patches, "numpy.lib._datasource": rebind_numpy_open})
