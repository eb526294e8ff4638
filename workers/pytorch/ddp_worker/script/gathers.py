"""Follows features that were gathered or summed across ranks into the loss, as a contrastive loss has them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from .. import private
from ..patching import Wrapper, wraps

_GATHERS = ("all_gather", "all_gather_into_tensor", "all_gather_single")
# With one of these, a differentiable gather's backward hands each rank the others' gradients.
_RETURNS = (
    *("all_reduce", "reduce", "scatter", "all_to_all", "all_to_all_single"),
    *("reduce_scatter", "reduce_scatter_tensor", "reduce_scatter_single"),
)


def _tensors(values: Any) -> list[torch.Tensor]:
    return [leaf for leaf in private.tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class Gathers(TorchFunctionMode):
    """Becomes an active mode at the first gather of features, so other scripts pay nothing for it."""

    def __init__(self, in_backward: Callable[[], bool]) -> None:
        super().__init__()
        # What has been computed from gathered features, and whether those needed a gradient.
        self.derived = WeakTensorKeyDictionary()
        self.active = self.returned = False

        def note_return(collective: Wrapper, *args: Any, **kwargs: Any) -> Any:
            # SyncBatchNorm, FSDP and communication hooks call these in backward too, but on flat tensors.
            self.returned |= in_backward() and any(tensor.dim() > 1 for tensor in _tensors((args, kwargs)))
            return collective(*args, **kwargs)

        for name in filter(vars(dist).__contains__, _GATHERS + _RETURNS):
            wraps(name, dist)(self._gather if name in _GATHERS else note_return)
        wraps("all_reduce", dist)(self._sum)

    def _gather(self, gather: Wrapper, *args: Any, **kwargs: Any) -> Any:
        result = gather(*args, **kwargs)
        tensors = _tensors((args, kwargs))
        # Counts, labels and losses are gathered too, but they are not matrices of floats.
        if tensors and all(tensor.is_floating_point() and tensor.dim() > 1 for tensor in tensors):
            needs_gradient = any(tensor.requires_grad for tensor in tensors)
            self._follow({tensor: needs_gradient for tensor in tensors if not tensor.requires_grad})
        return result

    def _sum(self, all_reduce: Wrapper, tensor: torch.Tensor, op: Any = dist.ReduceOp.SUM, *a: Any, **k: Any) -> Any:
        """Autograd sees only this rank's share of the sum. Inside an autograd function, grad mode is off."""
        if (
            op == dist.ReduceOp.SUM
            and torch.is_grad_enabled()
            and getattr(tensor, "grad_fn", None)
            and tensor.dim() > 1
        ):
            self._follow({tensor: True})
        return all_reduce(tensor, op, *a, **k)

    def _follow(self, tensors: dict[torch.Tensor, bool]) -> None:
        self.derived.update(tensors)
        if not self.active:
            self.active = True
            self.__enter__()

    def __torch_function__(
        self, func: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        sources = [self.derived[t] for t in _tensors((args, kwargs)) if t in self.derived] if self.derived else []
        if sources:
            # Detaching them, or computing targets from them under no_grad, says that no gradient is wanted.
            wanted = func in (torch.cat, torch.stack) or (torch.is_grad_enabled() and func is not torch.Tensor.detach)
            self.derived.update(dict.fromkeys(_tensors(result), wanted and any(sources)))
        return result

    def end_pass(self, losses: Sequence[Any]) -> str | None:
        """How the backward pass that has just run treated the gathered features in its loss, if there were any."""
        found = [self.derived[loss] for loss in _tensors(losses) if loss in self.derived]
        returned, self.returned = self.returned, False
        self.derived.clear()
        if not found:
            return None
        return "returned" if returned else "cut" if any(found) else "constant"
