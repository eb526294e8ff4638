"""Gives Gloo the forms of collective that only NCCL supports."""

import threading
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist

from .. import private
from ..patching import Wrapper, wraps

SUM = dist.ReduceOp.SUM

# The value of the future of a work for which Gloo has none.
_outputs: WeakKeyDictionary[Any, list[torch.Tensor]] = WeakKeyDictionary()


def _find_factor(op: Any, tensor: torch.Tensor, group: Any) -> Any:
    """The factor on each input that turns `op` into a sum, or None. Gloo in torch 2.8 sums when asked to average."""
    if not isinstance(tensor, torch.Tensor):  # torch reports it.
        return None
    if op == dist.ReduceOp.PREMUL_SUM:
        return private.get_premul_factor(op)
    return 1 / dist.get_world_size(group) if op == dist.ReduceOp.AVG and tensor.is_floating_point() else None


def _scale_in_place(op: Any, tensor: torch.Tensor, group: Any) -> Any:
    if (factor := _find_factor(op, tensor, group)) is None:
        return op
    tensor.detach().mul_(factor)
    return SUM


def _keep_output(work: Any, output: torch.Tensor) -> Any:
    if work is not None:
        _outputs[work] = [output]
    return work


def _is_uneven(tensors: Sequence[torch.Tensor]) -> bool:
    return len({tensor.shape for tensor in tensors}) > 1


def _all_reduce(reduce: Wrapper, tensor: Any, op: Any = SUM, group: Any = None, *args: Any, **kwargs: Any) -> Any:
    return reduce(tensor, _scale_in_place(op, tensor, group), group, *args, **kwargs)


def _reduce(reduce: Wrapper, tensor: Any, dst: Any = None, op: Any = SUM, group: Any = None, *a: Any, **k: Any) -> Any:
    return reduce(tensor, dst, _scale_in_place(op, tensor, group), group, *a, **k)


def _reduce_scatter_tensor(
    scatter: Wrapper, output: Any, input: Any, op: Any = SUM, group: Any = None, *args: Any, **kwargs: Any
) -> Any:
    if (factor := _find_factor(op, input, group)) is not None:
        input, op = input * factor, SUM
    return _keep_output(scatter(output, input, op, group, *args, **kwargs), output)


def _reduce_scatter(
    scatter: Wrapper, output: Any, input_list: Any, op: Any = SUM, group: Any = None, *args: Any, **kwargs: Any
) -> Any:
    """Gloo reduces each input by itself, so their sizes may differ."""
    if (factor := _find_factor(op, output, group)) is not None:
        input_list, op = [tensor * factor for tensor in input_list], SUM
    return _keep_output(scatter(output, input_list, op, group, *args, **kwargs), output)


def _all_gather(
    gather: Wrapper, tensor_list: Any, tensor: Any, group: Any = None, async_op: bool = False, **kwargs: Any
) -> Any:
    """NCCL gathers tensors of unequal sizes with one broadcast from each rank."""
    own_index = dist.get_rank(group)
    if own_index < 0 or not _is_uneven(tensor_list) or tensor_list[own_index].shape != tensor.shape:
        return gather(tensor_list, tensor, group, async_op, **kwargs)
    tensor_list[own_index].detach().copy_(tensor.detach())
    for index, output in enumerate(tensor_list):
        work: Any = dist.broadcast(output, group=group, group_src=index, async_op=True)
        work.wait()
    _outputs[work] = tensor_list
    return work if async_op else None


def _get_future(get_future: Wrapper, work: Any) -> Any:
    if work not in _outputs:
        return get_future(work)
    future: Any = torch.futures.Future()

    def complete() -> None:
        try:
            work.wait()
        except RuntimeError as error:
            future.set_exception(error)
        else:
            future.set_result(_outputs[work])

    threading.Thread(target=complete, daemon=True).start()
    return future


def _transfer(start: Wrapper, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    return _keep_output(start(tensor, *args, **kwargs), tensor)


def emulate_nccl() -> None:
    wraps("all_reduce", dist)(_all_reduce)
    wraps("reduce", dist)(_reduce)
    wraps("reduce_scatter", dist)(_reduce_scatter)
    wraps("all_gather", dist)(_all_gather)
    for name in vars(dist).keys() & {"reduce_scatter_tensor", "reduce_scatter_single"}:
        wraps(name, dist)(_reduce_scatter_tensor)
    # P2POp compares its function with the defining module's.
    for name in ("isend", "irecv"):
        wraps(name, dist, dist.distributed_c10d)(_transfer)
    wraps("get_future", dist.Work)(_get_future)
