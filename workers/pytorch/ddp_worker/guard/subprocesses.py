"""Extends the guard to Python subprocesses, such as spawned loader workers, and notes subprocesses that fail."""

import json
import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..environment import get_user_variable, override_variable
from ..patching import Wrapper, wraps
from .calls import Calls

# startup/sitecustomize.py reads the arguments of `Guard.activate` from this variable.
SETTINGS_VARIABLE = "DDP_REGRESSION_GUARD"
STARTUP_DIRECTORY = os.path.join(os.path.dirname(__file__), "startup")


def _prepend_startup(python_path: str | None) -> str:
    entries = python_path.split(os.pathsep) if python_path else []
    return os.pathsep.join(dict.fromkeys([STARTUP_DIRECTORY, *entries]))


def guard_subprocesses(calls: Calls, settings: list[Any], on_failure: Callable[[], None]) -> None:
    encoded = json.dumps(settings)
    os.putenv(SETTINGS_VARIABLE, encoded)
    override_variable("PYTHONPATH", lambda: _prepend_startup(get_user_variable("PYTHONPATH")), export=True)

    def note_status(status: Any) -> Any:
        if status:
            on_failure()
        return status

    @wraps("__init__", subprocess.Popen)
    def _(init: Wrapper, *args: Any, **options: Any) -> None:
        if (given := options.get("env")) is not None:
            variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
            python_path = _prepend_startup(variables.get("PYTHONPATH"))
            options["env"] = {**variables, "PYTHONPATH": python_path, SETTINGS_VARIABLE: encoded}
        if options.get("cwd") is not None:
            with suppress(OSError):  # Popen reports it.
                options["cwd"] = calls.locate(options["cwd"]).real
        init(*args, **options)

    wraps("wait", subprocess.Popen)(lambda wait, *args, **options: note_status(wait(*args, **options)))
    wraps("system", os)(lambda run, command: note_status(run(command)))
