"""Follows what is in each parameter's `.grad`: which backward passes put it there, and whether it was used before."""

from dataclasses import dataclass, field
from typing import Any

import torch

from .. import private
from ..process.events import seen
from .folding import fold
from .tensors import has_values, is_sharded, whole

PRINT_SIZE = 16


@dataclass(eq=False)
class Backward:
    """One outermost backward pass."""

    facts: dict[str, Any]
    loss_scale: float
    # Whether any optimizer has stepped on what it computed.
    used: bool = False
    reached: bool = False
    # For each tensor, sums of some of its local gradient's values.
    prints: list[torch.Tensor] = field(default_factory=list)


@dataclass(eq=False)
class Entry:
    """One parameter."""

    parameter: torch.Tensor
    keeps_local: bool
    backwards: list[Backward] = field(default_factory=list)
    # This rank's own gradient, unscaled and folded, before any communication.
    local: torch.Tensor | None = None
    # Each clipping of what is there, by its number, with the count of backward passes before it.
    clips: dict[int, int] = field(default_factory=dict)
    # It got a gradient in this step, even if that was cleared again.
    reached: bool = False
    filled: bool = False
    stale: bool = False

    def add(self, gradient: torch.Tensor, backward: Backward) -> None:
        with private.unobserved():
            self.reached = backward.reached = True
            if backward not in self.backwards:
                self.backwards.append(backward)
            if type(gradient) is torch.Tensor and not gradient.is_complex():
                values = (gradient.coalesce().values() if gradient.is_sparse else gradient).reshape(-1)
                some = values[:: 1 + len(values) // 1021].double()
                backward.prints.append(
                    torch.nn.functional.pad(some, (0, -len(some) % PRINT_SIZE)).view(-1, PRINT_SIZE).sum(0)
                )
            # FSDP hands over a plain tensor, so one that is still sharded is split by tensor parallelism.
            if is_sharded(gradient):
                seen.add("tensor_parallel")
            if not self.keeps_local:
                return
            folded = fold(whole(gradient)) / backward.loss_scale
            self.local = folded if self.local is None else self.local + folded

    def note_filled(self) -> None:
        # Under FSDP `.grad` stays empty until a pass that synchronises, so only one seen full can be seen cleared.
        self.filled = has_values(self.parameter.grad)
        # An optimizer may step, and clear the gradient, from a hook inside the backward pass.
        self.stale = self.stale and self.filled

    def note_cleared(self) -> None:
        if self.filled and not has_values(self.parameter.grad):
            self.backwards, self.local, self.clips, self.filled, self.stale = [], None, {}, False, False

    def note_used(self) -> None:
        for backward in self.backwards:
            backward.used = True
        self.note_filled()
        self.reached = False
        self.backwards, self.local, self.clips, self.stale = [], None, {}, self.filled


def local_print(backwards: list[Backward]) -> list[float]:
    """A projection of this rank's own gradient: ranks whose gradients are close get close ones."""
    prints = [part for backward in backwards for part in backward.prints]
    return torch.stack([part.to(prints[0].device) for part in prints]).sum(0).tolist() if prints else []
