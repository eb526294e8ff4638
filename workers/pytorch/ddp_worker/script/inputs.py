"""Digests of what a model is called with, which show ranks training on the same samples however they were loaded."""

import zlib
from typing import Any

import torch

from .. import private
from ..record.tensors import raw_bytes, whole

MOST_ROWS = 256
VALUES_PER_ROW = 4096


def describe_inputs(inputs: Any) -> dict[str, Any] | None:
    """None if the call takes no data, only what another model computed."""
    leaves = [
        leaf for leaf in private.tree_leaves(inputs) if type(leaf) is torch.Tensor and leaf.dim() and leaf.numel()
    ]
    data = [leaf for leaf in leaves if leaf.grad_fn is None and not leaf.is_nested and leaf.layout == torch.strided]
    if not data:
        return None
    rows = [0] * min(len(data[0]), MOST_ROWS)
    for tensor in (tensor for tensor in data if len(tensor) == len(data[0])):
        flat = tensor[: len(rows)].reshape(len(rows), -1)
        picked = whole(flat[:, :: 1 + flat.shape[1] // VALUES_PER_ROW]).cpu()
        memory, size = raw_bytes(picked), picked.nbytes // len(rows)
        rows = [zlib.crc32(memory[row * size : (row + 1) * size], start) for row, start in enumerate(rows)]
    return {"digest": zlib.crc32(repr(rows).encode()), "samples": len(data[0]), "rows": rows}
