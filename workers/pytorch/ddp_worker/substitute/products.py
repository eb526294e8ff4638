"""Multiplies half-precision tensors as a GPU does: sums in float32, and rounds the result once.

On a CPU without instructions for such a type, torch's own kernels take ten to twenty times as long.
"""

import functools
from typing import Any

import torch

from .. import private
from ..patching import Wrapper
from ..process.events import seen


def _in_float32(product: Wrapper, *args: Any, **kwargs: Any) -> Any:
    # Every product's operands come first. Mixed types are left to torch, which refuses them.
    first, *others = (arg for arg in args[:3] if isinstance(arg, torch.Tensor))
    narrow = first.dtype
    slow = narrow in private.slow_types() and all(other.dtype == narrow for other in others)
    if not slow or not all(operand.is_cpu and operand.layout == torch.strided for operand in (first, *others)):
        return product(*args, **kwargs)
    seen.add("products_widened")
    args, kwargs = private.tree_map_only(torch.Tensor, torch.Tensor.float, (args, kwargs))
    return private.tree_map_only(torch.Tensor, lambda result: result.to(narrow), product(*args, **kwargs))


@functools.cache
def _install() -> object:
    """Lasts while the cache keeps its result."""
    return private.wrap_products(_in_float32)


def widen_products(in_use: torch.dtype) -> None:
    """Every product then passes through Python, which code that uses no slow type is spared."""
    if in_use in private.slow_types():
        _install()
