"""Finds the DataLoader that a script trains on, and follows it from epoch to epoch."""

import inspect
import linecache
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from torch.utils.data import DistributedSampler, IterableDataset

from .. import private
from ..frames import current_site, is_users, stack
from ..patching import Wrapper, wraps
from .epochs import Epoch
from .samplers import has_own_set_epoch, nested_samplers
from .telling import Telling, in_loop_that_tells, telling_of


def _fetches_on_demand() -> bool:
    """Whether the script asks for each batch, so that a loader's end need not be the end of an epoch's loop."""
    frame = next((frame for frame in stack(sys._getframe()) if is_users(frame.f_code.co_filename)), None)
    if frame is None:
        return False
    code = frame.f_code
    return bool(code.co_flags & inspect.CO_GENERATOR) or "next(" in linecache.getline(code.co_filename, frame.f_lineno)


class Loaders:
    def __init__(self, on_next_epoch: Callable[[Epoch], NoReturn]) -> None:
        self.on_next_epoch = on_next_epoch
        # The first and the latest pass that optimizer steps were taken on.
        self.first: Epoch | None = None
        self.latest: Epoch | None = None
        self.fetching: Epoch | None = None
        # Whether the latest forward pass built no graph.
        self.inferring = False
        # By the sampler's id.
        self.told: dict[int, Telling] = {}
        self.told_while_seeking = False
        # While it is set, loaders end at once, so that the script soon begins its next epoch.
        self.seeking = False
        private.wrap_loader_epoch(self._begin)
        private.wrap_loader_next(self._next)

        @wraps("set_epoch", DistributedSampler)
        def _(set_epoch: Wrapper, sampler: Any, epoch: int) -> None:
            self.told[id(sampler)] = telling_of(sampler, sys._getframe(2))
            self.told_while_seeking |= self.seeking
            set_epoch(sampler, epoch)

    def _begin(self, iterator: Any, dataset: Any, sampler: Any, source: Iterator[Any]) -> Iterator[Any]:
        iterator.ddp_regression_epoch = epoch = Epoch(dataset, nested_samplers(sampler), current_site())
        iterator.ddp_regression_fetched = False
        told = [id(one) in self.told for one in epoch.samplers if isinstance(one, DistributedSampler)]
        epoch.passed_over = any(one.by_script for one in self.told.values()) and bool(told) and not any(told)
        indices = source if isinstance(dataset, IterableDataset) else epoch.read(sampler, source)
        if self.seeking and self.latest and epoch.continues(self.latest):
            epoch.follow(self.latest)
            epoch.counted = not epoch.passed_over and self._counts_steps(self.latest)
            if epoch.order != self.latest.order:
                self.on_next_epoch(epoch)
        return indices

    def _counts_steps(self, cut: Epoch) -> bool:
        """Whether the script may go on in the epoch that was cut short, and merely restart its loader."""
        tellings = [self.told[id(sampler)] for sampler in cut.samplers if id(sampler) in self.told]
        if self.told_while_seeking:
            return any(one.divided for one in tellings)
        return any(one.in_loop for one in tellings) or (cut.on_demand and in_loop_that_tells(sys._getframe()))

    def note_backward(self) -> None:
        """A pass that repeats the order may only peek or evaluate, so it counts once the script trains on it."""
        if self.seeking and self.latest and self.fetching and self.fetching.number > self.latest.number:
            self.on_next_epoch(self.fetching)

    def _next(self, fetch: Wrapper, iterator: Any) -> Any:
        fetched = getattr(iterator, "ddp_regression_fetched", False)
        # One batch is left to each loader, since evaluation divides by what it has seen.
        if self.seeking and fetched:
            raise StopIteration
        try:
            batch = fetch(iterator)
        except StopIteration:
            if epoch := getattr(iterator, "ddp_regression_epoch", None):
                epoch.exhausted = True
            if self.inferring:
                self.note_evaluation()
            raise
        iterator.ddp_regression_fetched = True
        self.fetching = getattr(iterator, "ddp_regression_epoch", None)
        if self.fetching:
            self.fetching.fetched += 1
            self.fetching.on_demand = self.fetching.on_demand if fetched else _fetches_on_demand()
        return batch

    def note_evaluation(self) -> None:
        """The last batch was evaluated, so its loader is not the training one, unless it is already known to be."""
        if self.fetching and not (self.latest and self.fetching.continues(self.latest)):
            self.fetching = None

    def note_step(self) -> dict[str, Any] | None:
        epoch = self.fetching
        if epoch and epoch is not self.latest and (self.latest is None or epoch.continues(self.latest)):
            epoch.follow(self.latest)
            self.first, self.latest = self.first or epoch, epoch
        return self.latest.describe() if self.latest else None

    def awaiting_epoch(self) -> list[Any]:
        """Samplers that reshuffle only if the script tells them the epoch, which only its next epoch can show."""
        samplers = self.first.samplers if self.first and self.first is self.latest else []
        shuffling = [
            s
            for s in samplers
            if has_own_set_epoch(s) or (hasattr(s, "set_epoch") and getattr(s, "shuffle", False) is True)
        ]
        return [sampler for sampler in shuffling if id(sampler) not in self.told or self.told[id(sampler)].by_script]
