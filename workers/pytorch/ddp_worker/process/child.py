"""The life of a forked rank or reference: set up, run the subject, report, and wait to be killed."""

import ctypes
import dataclasses
import faulthandler
import gc
import os
import signal
import sys
from typing import NoReturn

import torch

from .. import private
from ..case.rank import run_case_rank
from ..case.reference import run_case_reference
from ..probe import Probe
from ..record.link import Receiver, Sender
from ..script.rank import run_script_rank
from ..script.reference import run_script_reference
from ..seeds import seed_all
from ..substitute.install import install_substitutions
from ..timing.rank import run_timed_rank
from . import events
from .collectives import CollectiveWatch
from .errors import report_error
from .import_path import set_import_path
from .meeting import LOOPBACK, Meeting
from .protection import Protection
from .variables import set_variables

PR_SET_PDEATHSIG = 1
PARENT = os.getpid()


def _detach(output: int) -> None:
    os.setpgid(0, 0)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    # It may have died before that request, and before telling Node of this process.
    if os.getppid() != PARENT:
        os._exit(1)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    faulthandler.enable()
    gc.enable()
    # A cached module is matched to its source by size and whole seconds, so it can hide a quick edit.
    sys.dont_write_bytecode = True


def _prepare(probe: Probe, rank: int | None, launched: bool) -> None:
    set_variables(probe, rank, launched)
    set_import_path(probe)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # The reference does the work of all the ranks together, and they wait for it.
    torch.set_num_threads(max(1, min(8, cores if rank is None else cores // probe.ranks)))
    # Separate processes would start from different random states; forked ones must be made to.
    seed_all(0x5EED + 1000 * probe.seed + (rank or 0))


def _ask_for_compiler() -> NoReturn:
    events.send("needs_compiler")
    events.park()


def _run_rank(probe: Probe, rank: int, meeting: Meeting) -> None:
    meeting.keep_only("store" if rank == 0 else None)
    if probe.timed:
        run_timed_rank(probe, rank)
        return
    watch = CollectiveWatch()
    sender = Sender((LOOPBACK, meeting.ports["reference"]), meeting.token, rank)
    try:
        if probe.kind == "case":
            run_case_rank(probe, rank, sender)
            watch.finish()
            events.send("done")
        else:
            run_script_rank(probe, rank, sender, watch)
    finally:
        watch.report()


def _run_reference(probe: Probe, meeting: Meeting) -> None:
    meeting.keep_only("reference")
    receiver = Receiver(meeting.listeners["reference"], meeting.token, probe.ranks)
    try:
        if not probe.timed:
            (run_case_reference if probe.kind == "case" else run_script_reference)(probe, receiver)
    finally:
        # Whatever became of the reference, the ranks run on: their own fault would matter more.
        receiver.discard_rest()
    events.send("done")


def run_child(
    probe: Probe, rank: int | None, meeting: Meeting, protection: Protection, event_pipe: int, output: int
) -> None:
    """Runs one rank, or the reference if `rank` is None. Never returns."""
    _detach(output)
    events.connect(event_pipe)
    if rank is None and probe.reference_on_cpu:
        probe = dataclasses.replace(probe, device="cpu", backend="gloo")
    try:
        _prepare(probe, rank, meeting.launched)
        # A script's reference runs none of the user's code.
        if rank is not None or probe.kind == "case":
            protection.activate(probe)
        private.stand_in_for_compiler(_ask_for_compiler)
        install_substitutions(probe, rank, meeting.open_store)
        if rank is None:
            _run_reference(probe, meeting)
        else:
            _run_rank(probe, rank, meeting)
    except BaseException as error:
        events.flush_output()
        report_error(error)
    events.park()
