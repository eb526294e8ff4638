"""Runs as a rank's Python subprocess starts: activates the guard, then runs the sitecustomize that this one shadows.

Any Python may be started, so this file must parse on old ones.
"""

import importlib
import json
import os
import sys


def activate_guard(directory):  # type: (str) -> None
    sys.path.insert(0, os.path.normpath(os.path.join(directory, "../../..")))
    guard = importlib.import_module("ddp_worker.guard")
    del sys.path[0]
    guard.Guard().activate(*json.loads(os.environ["DDP_REGRESSION_GUARD"]))


def main():  # type: () -> None
    directory = os.path.dirname(__file__)
    sys.path.remove(directory)
    if sys.version_info >= (3, 10) and "DDP_REGRESSION_GUARD" in os.environ:
        activate_guard(directory)
    this_module = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        sys.modules[__name__] = this_module
        if getattr(error, "name", __name__) != __name__:
            raise


main()
