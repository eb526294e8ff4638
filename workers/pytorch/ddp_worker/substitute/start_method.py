"""Makes `fork` the default way to start loader workers, as it is on Linux up to Python 3.13.

A worker that starts afresh imports torch and the script again, without the substitutions that its top level may need.
"""

import multiprocessing
from multiprocessing.process import BaseProcess
from typing import Any

from ..patching import Wrapper, wraps
from ..process.events import seen


def fork_by_default() -> None:
    """The code can still choose any method."""
    if multiprocessing.get_all_start_methods()[0] == "fork":
        return
    context: Any = multiprocessing.context._default_context
    context._default_context = multiprocessing.get_context("fork")

    @wraps("start", BaseProcess)
    def _(start: Wrapper, process: BaseProcess) -> None:
        if type(process) is multiprocessing.Process and multiprocessing.get_start_method() == "fork":
            seen.add("workers_forked")
        start(process)
