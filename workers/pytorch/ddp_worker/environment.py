"""Gives libraries another value of an environment variable than the one that the user's code sets and reads."""

import os
import sys
from collections.abc import Callable
from typing import Any

from .frames import find_calling_file, is_users
from .patching import Wrapper, wraps

# Returns the libraries' value, or None for an unset variable.
Override = Callable[[], str | None]

_Environ = type(os.environ)
_get_item = _Environ.__getitem__
_overrides: dict[str, Override] = {}
_exported: set[str] = set()


def get_user_variable(name: str) -> str | None:
    try:
        return _get_item(os.environ, name)
    except KeyError:
        return None


def _export(name: str) -> None:
    if (value := _overrides[name]()) is not None:
        os.putenv(name, value)


def _read_variable(read: Wrapper, environment: Any, name: str) -> Any:
    if name not in _overrides or is_users(find_calling_file(sys._getframe())):
        return read(environment, name)
    if (value := _overrides[name]()) is None:
        raise KeyError(name)
    return value


def _write_variable(write: Wrapper, environment: Any, name: str, value: str) -> None:
    write(environment, name, value)
    if name in _exported:
        _export(name)


def override_variable(name: str, override: Override, export: bool = False) -> None:
    """`override` is called on each read by a library. With `export`, native code and subprocesses get its value too."""
    if not _overrides:
        wraps("__getitem__", _Environ)(_read_variable)
        wraps("__setitem__", _Environ)(_write_variable)
    _overrides[name] = override
    if export:
        _exported.add(name)
        _export(name)
