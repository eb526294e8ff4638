"""One rank of a script: runs it unmodified, records its optimizer steps, and stops it after the last."""

import os
import runpy
import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from ..probe import Probe
from ..process.collectives import CollectiveWatch
from ..process.stages import Refusal, stage
from ..record.link import Sender
from .checkpoints import watch_checkpoints
from .ending import Ending
from .recorder import ScriptRecorder
from .spawning import Spawning

ARGPARSE_EXIT = 2
# The launchers that give the rank as an argument too.
LOCAL_RANK_FLAGS = {"torch.distributed.launch": "--local-rank", "deepspeed": "--local_rank"}


def _find_script(target: str) -> str:
    """A name that is no file is a console entry point of this interpreter's environment."""
    for path in (target, os.path.join(sysconfig.get_path("scripts"), target)):
        if os.path.isfile(path):
            return os.path.abspath(path)
    raise Refusal("It is neither a file nor a command of the Python environment.")


def _run(probe: Probe, name: str) -> dict[str, Any]:
    run = partial(runpy.run_module, probe.target, alter_sys=True)
    if not probe.module:
        run = partial(runpy.run_path, _find_script(probe.target))
    return run(run_name=name)


def run_script(probe: Probe, rank: int, finish: Callable[[], NoReturn]) -> None:
    """`finish` is called when a worker that the script has spawned returns."""
    flag = LOCAL_RANK_FLAGS.get(probe.launcher)
    flags = [f"{flag}={os.environ['LOCAL_RANK']}"] if flag else []
    sys.argv = [probe.target, *flags, *probe.args]
    spawning = Spawning(probe, rank, lambda: _run(probe, "__mp_main__"), finish)
    try:
        _run(probe, "__main__")
    except SystemExit as leaving:
        if leaving.code:
            raise
    spawning.run_started()


def run_script_rank(probe: Probe, rank: int, sender: Sender, watch: CollectiveWatch) -> None:
    ending = Ending(probe.steps, sender, watch)
    recorder = ScriptRecorder(probe, sender, ending)
    watch_checkpoints(lambda: recorder.started)
    try:
        run_script(probe, rank, ending.finish)
    except SystemExit as leaving:
        with stage("arguments" if leaving.code == ARGPARSE_EXIT and not recorder.started else "run"):
            raise
    except (ImportError, SyntaxError):
        with stage("run" if recorder.started else "import"):
            raise
    ending.finish()
