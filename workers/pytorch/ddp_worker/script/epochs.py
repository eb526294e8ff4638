"""One pass over a DataLoader. Its indices come from the sampler, so no sample is loaded for them."""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch.utils.data import Subset

from .. import private
from ..frames import Site
from ..process import events
from ..record.link import Sender
from ..record.tensors import digest, whole
from ..seeds import seeded
from ..substitute.sets import sets_alike
from .samplers import depends_on_epoch, repeats_on_purpose, says_it_shuffles

MOST_INDICES = 2_000_000


def _through_subsets(dataset: Any, indices: torch.Tensor) -> tuple[Any, torch.Tensor]:
    while isinstance(dataset, Subset):
        dataset, indices = dataset.dataset, torch.as_tensor(dataset.indices, device="cpu")[indices]
    return dataset, indices


def _sample_print(dataset: Any, index: int) -> int:
    value = 0
    # Every rank applies the same random augmentation.
    with seeded(0), sets_alike():
        for leaf in private.tree_leaves(dataset[index]):
            if isinstance(leaf, torch.Tensor):
                value = digest(whole(leaf), value)
            else:
                value = zlib.crc32(leaf.tobytes() if hasattr(leaf, "tobytes") else repr(leaf).encode(), value)
    return value


def _dataset_print(dataset: Any) -> int | None:
    """A digest of a few samples. None if an index does not stand for a sample, as when each is drawn at random."""
    try:
        size = len(dataset)
        prints = [_sample_print(dataset, index) for index in (0, size // 2, size - 1)]
    except Exception:  # It can be read only inside a loader's workers.
        return None
    return zlib.crc32(repr([size, *prints]).encode()) if len(set(prints)) > 1 else None


@dataclass(eq=False)
class Epoch:
    dataset: Any
    samplers: list[Any]
    site: Site | None
    # None for an iterable data set.
    indices: torch.Tensor | None = None
    batches: int | None = None
    is_truncated: bool = False
    batch_size: int = 1
    number: int = 0
    on_demand: bool = False
    fetched: int = 0
    exhausted: bool = False
    # The script has set the epoch of some sampler, but of none of these.
    passed_over: bool = False
    depends_on_epoch: bool = False
    counted: bool = False

    def read(self, sampler: Any, source: Iterator[Any]) -> Iterator[Any]:
        """Reads the indices ahead, and returns them again."""
        first = list(itertools.islice(source, 1))
        self.batch_size = max(1, len(first[0])) if first and isinstance(first[0], Sized) else 1
        most = MOST_INDICES // self.batch_size
        batches = first + list(itertools.islice(source, most))
        self.is_truncated = len(batches) > most
        with suppress(TypeError, NotImplementedError, OverflowError):  # An endless sampler has no length.
            self.batches = len(sampler if self.is_truncated else batches)
        with suppress(TypeError, ValueError, RuntimeError), private.unobserved():  # The keys are not integers.
            flat = [index for batch in batches for index in (batch if isinstance(batch, Iterable) else [batch])]
            self.indices = torch.tensor(flat, dtype=torch.int64, device="cpu")
        return itertools.chain(batches, source)

    @cached_property
    def dataset_print(self) -> int | None:
        with private.unobserved():
            return _dataset_print(self.dataset)

    def continues(self, other: "Epoch") -> bool:
        """Whether this is a later pass over the other's data, which a script may wrap anew for each epoch."""
        if list(map(type, self.samplers)) != list(map(type, other.samplers)):
            return False
        if self.dataset is other.dataset:
            return True
        alike = type(self.dataset) is type(other.dataset) and (self.site, self.batches) == (other.site, other.batches)
        if not alike or self.indices is None:
            return False
        return self.passed_over or (self.dataset_print is not None and self.dataset_print == other.dataset_print)

    @cached_property
    def order(self) -> int | None:
        return None if self.indices is None else digest(self.indices)

    def follow(self, previous: "Epoch | None") -> None:
        self.number = previous.number + 1 if previous else 1
        repeats = previous and self.batches is not None and self.order is not None and self.order == previous.order
        self.depends_on_epoch = bool(repeats) and depends_on_epoch(self.samplers)

    def describe(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "site": self.site,
            "batches": self.batches,
            "order": self.order,
            "shuffles": self.depends_on_epoch or any(map(says_it_shuffles, self.samplers)),
            "onDemand": self.on_demand,
            "fetched": self.fetched,
            "exhausted": self.exhausted,
            "counted": self.counted,
        }

    def report(self, sender: Sender) -> None:
        if any(map(repeats_on_purpose, self.samplers)):
            events.seen.add("repeated_samples")
        if self.indices is None or self.indices.dim() != 1 or not isinstance(self.dataset, Sized):
            return
        size = len(self.dataset)
        base, drawn = _through_subsets(self.dataset, self.indices)
        sender.send("end", "drawn", drawn)
        if not self.is_truncated and size <= MOST_INDICES * 16:
            sender.send("end", "available", _through_subsets(self.dataset, torch.arange(size, device="cpu"))[1])
        # torch's and Accelerate's words for the number of ranks that a sampler serves.
        dealt = any(getattr(s, "num_replicas", getattr(s, "num_processes", 1)) > 1 for s in self.samplers)
        source = self.samplers[-1]
        over_all = isinstance(source, Sized) and len(getattr(source, "dataset", source)) == size
        facts = {"size": size, "print": _dataset_print(base), "batchSize": self.batch_size, "batches": self.batches}
        events.send("loader", **facts, dealt=dealt and over_all)
