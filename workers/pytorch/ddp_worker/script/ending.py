"""Decides when a script has taken enough steps, and ends its part without running what it does after training."""

from collections import Counter
from collections.abc import Iterable
from typing import NoReturn

import torch
from torch.optim import Optimizer

from .. import private
from ..process import events
from ..process.collectives import CollectiveWatch
from ..record.hooks import held_by
from ..record.link import Sender
from .epochs import Epoch
from .loaders import Loaders

# GradScaler halves its scale at each overflow, and has none left after this many.
MOST_SKIPPED = 40
# Extra steps allowed for an optimizer that steps only now and then, such as a GAN generator's.
LATE_OPTIMIZER_STEPS = 10
# Steps that a script may take while it runs on to its next epoch.
STEPS_TO_NEXT_EPOCH = 3


class Ending:
    def __init__(self, steps: int, sender: Sender, watch: CollectiveWatch) -> None:
        self.wanted, self.sender, self.watch = steps, sender, watch
        self.loaders = Loaders(on_next_epoch=self._reach_epoch)
        # Applied steps by the id of a tensor: optimizers may wrap or replace each other.
        self.steps: Counter[int] = Counter()
        self.skipped = self.steps_after = 0
        self.measured = False

    def steps_of(self, optimizer: Optimizer) -> int:
        return max((self.steps[id(parameter)] for parameter in held_by(optimizer)), default=self.wanted)

    def count_step(self, optimizer: Optimizer, skipped: bool, optimizers: Iterable[Optimizer]) -> None:
        self.skipped += skipped
        self.steps.update([] if skipped else map(id, held_by(optimizer)))
        counts = [self.steps_of(known) for known in (optimizer, *optimizers)]
        # A gradient that is never cleared shows in an optimizer's second step.
        all_seen = min(counts) >= self.wanted or (max(counts) > self.wanted and min(counts) >= 2)
        if all_seen or max(counts) >= self.wanted + LATE_OPTIMIZER_STEPS or self.skipped >= MOST_SKIPPED:
            self._run_on_or_finish()

    def _run_on_or_finish(self) -> None:
        if not self.loaders.awaiting_epoch():
            self.finish()
        self.stop_measuring(seek_epoch=True)

    def count_unmeasured_step(self) -> None:
        self.steps_after += 1
        if self.loaders.seeking and self.steps_after > STEPS_TO_NEXT_EPOCH:
            self.finish()

    def stop_measuring(self, seek_epoch: bool = False) -> None:
        if self.measured:
            return
        self.measured = True
        with private.unobserved():
            if self.loaders.first:
                self.loaders.first.report(self.sender)
            self.sender.send("end", "", torch.empty(0))
        self.sender.end_packet()
        self.loaders.seeking = seek_epoch
        self.watch.report()
        events.flush_output()
        events.send("done", seeksEpoch=seek_epoch)

    def _reach_epoch(self, epoch: Epoch | None) -> NoReturn:
        events.send("next_epoch", epoch=epoch and epoch.describe())
        self.watch.finish()
        events.park()

    def finish(self) -> NoReturn:
        self.stop_measuring()
        if self.loaders.seeking:
            self._reach_epoch(None)
        self.watch.finish()
        events.park()
