"""Every private torch API that the worker calls, with the reason for each. Tested on the oldest and newest torch.

The guard, which works without torch, only names those that open files, in its table of libraries.
"""

import functools
import importlib
import math
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NoReturn

import torch
import torch.utils._device
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.data.dataloader import _BaseDataLoaderIter

from .imports import rebind
from .patching import Wrapper, wraps

# Batches nest tuples, dicts and registered containers, and torch has no public way to walk them.
__all__ = ["tree_leaves", "tree_map_only"]

# What `torch.compile` imports only at its first call.
COMPILING_MODULES = ("torch._functorch.aot_autograd", "torch._inductor.pattern_matcher", "torch._inductor.debug")


@contextmanager
def unobserved() -> Iterator[None]:
    """For our own tensor work: no substitution applies to it, and no graph is built."""
    with torch._C.DisableTorchFunction(), torch.no_grad():
        yield


def import_for_backward() -> None:
    """The first backward pass imports this, and each rank would then hold a copy."""
    importlib.import_module("torch.nested._internal.nested_tensor")


def import_compiler() -> None:
    importlib.import_module("torch._dynamo")


def stand_in_for_compiler(on_need: Callable[[], NoReturn]) -> None:
    """Process groups, DDP and optimizers spend a second importing `torch._dynamo`, only to tell it what to skip.

    Those calls are answered as it would answer them with nothing compiled. Any other use calls `on_need`.
    """

    def other(name: str) -> Any:
        # Code that walks sys.modules asks for dunders, and the flight recorder asks if there is any compiled code.
        if name == "codecache" or (name.startswith("__") and name != "__path__"):
            raise AttributeError(name)
        on_need()

    def module(name: str, **known: Any) -> ModuleType:
        made = ModuleType(name)
        vars(made).update(known, __getattr__=other)
        return made

    def disable(fn: Any = None, *_: Any, **__: Any) -> Any:
        return on_need() if fn is None else fn

    if "torch._dynamo" not in sys.modules:
        utils = module("torch._dynamo.utils", get_optimize_ddp_mode=lambda: "ddp_optimizer")
        rules = module("torch._dynamo.trace_rules", clear_lru_cache=lambda: None)
        stand_in = module("torch._dynamo", disable=disable, graph_break=lambda: None, utils=utils, trace_rules=rules)
        sys.modules["torch._dynamo"] = vars(torch)["_dynamo"] = stand_in
        vars(torch).setdefault("_inductor", module("torch._inductor"))


def wrap_engine(wrapper: Wrapper) -> None:
    """Every backward pass, however it was spelled, ends in this call, with its starting gradients made."""
    wraps("_engine_run_backward", torch.autograd)(wrapper)


def flight_record(backend: str) -> list[dict[str, Any]]:
    """The only list of collectives that includes those which DDP issues from C++. Each backend has its own."""
    c10d: Any = torch._C._distributed_c10d
    if backend == "gloo":
        return [pickle.loads(c10d._dump_fr_trace())]
    dumps = [c10d._dump_nccl_trace()] if hasattr(c10d, "_dump_nccl_trace") else []
    # The implementation that is torch 2.16's default records under a name of its own.
    if hasattr(c10d, "ProcessGroupNCCL2"):
        dumps.append(c10d._dump_fr_trace(backend="nccl2"))
    return [pickle.loads(dump) for dump in dumps]


def wrap_group_creation(wrapper: Wrapper) -> None:
    """Every way to make a process group ends in this call, which returns the group and its store."""
    wraps("_new_process_group_helper", torch.distributed.distributed_c10d)(wrapper)


def group_members() -> dict[str, list[int]]:
    """The flight record names process groups, and nothing public finds a group by its name."""
    world = torch.distributed.distributed_c10d._world
    return {name: sorted(world.pg_group_ranks.get(group, ())) for group, name in list(world.pg_names.items())}


def allow_sync_batch_norm_on_cpu() -> None:
    """This method does nothing but refuse SyncBatchNorm on a CPU."""
    wraps("_passing_sync_batchnorm_handle", DistributedDataParallel)(lambda *_: None)


def map_default_device(place: Callable[[Any], Any]) -> None:
    """`with torch.device(...)` and `set_default_device` act below any mode of ours."""
    wraps("__init__", torch.utils._device.DeviceContext)(lambda init, self, device: init(self, place(device)))


def get_cuda_architectures() -> str:
    """Such as "sm_80 sm_90". Unlike `torch.cuda.get_arch_list`, this works where the driver is too old."""
    return torch._C._cuda_getArchFlags() or ""


def wrap_cuda_initialization(wrapper: Wrapper) -> None:
    """The first use of a GPU ends in this call, which also creates `torch.cuda.default_generators`."""
    wraps("_cuda_init", torch._C)(wrapper)


def map_device_indices(map_index: Callable[[int], int]) -> None:
    """Every function of `torch.cuda` and `torch.accelerator`, and DDP, gets its device's index from one of these."""
    replaced = []
    for name in ("torch._utils", "torch.cuda._utils", "torch.accelerator._utils"):
        module = importlib.import_module(name)
        original = module._get_device_index
        wraps("_get_device_index", module)(lambda get_index, *args, **kwargs: map_index(get_index(*args, **kwargs)))
        replaced.append((original, module._get_device_index))
    rebind(replaced)
    wraps("_accelerator_exchangeDevice", torch._C)(lambda exchange, index: exchange(map_index(index)))

    def map_group_device(find_device: Wrapper, options: Any) -> Any:
        device = find_device(options)
        if device is not None:
            device = torch.device("cuda", map_index(device.index))
            if options.process_group is not None:
                options.process_group.bound_device_id = device
        return device

    # torch 2.16's NCCL process group derives its device from LOCAL_RANK.
    if hasattr(torch.distributed.distributed_c10d, "_nccl2_device"):
        wraps("_nccl2_device", torch.distributed.distributed_c10d)(map_group_device)


def wrap_precision_setters(wrapper: Wrapper) -> None:
    """Every public way to allow TF32 or bfloat16 in float32 products ends in one of these. The value comes last."""
    for name in ("_set_cublas_allow_tf32", "_set_float32_matmul_precision", "_set_fp32_precision_setter"):
        if hasattr(torch._C, name):
            wraps(name, torch._C)(wrapper)


def get_premul_factor(operation: Any) -> Any:
    """Nothing public returns the factor of a `PREMUL_SUM`."""
    return operation.__getstate__()[1]


def map_default_mesh(device: str) -> None:
    """`fully_shard` without a mesh asks which accelerator torch was built for, not which is present."""
    wraps("_get_accelerator", torch._C)(lambda _: torch.device(device))


@functools.cache
def slow_types() -> tuple[torch.dtype, ...]:
    """The half-precision types that this CPU has no instructions for. Nothing public tells."""
    supported = {torch.float16: "_is_mkldnn_fp16_supported", torch.bfloat16: "_is_mkldnn_bf16_supported"}
    return tuple(dtype for dtype, name in supported.items() if not getattr(torch.ops.mkldnn, name, bool)())


def wrap_products(wrapper: Wrapper) -> object:
    """Wraps every matrix product and convolution, forward and backward, while the result is kept.

    They pass through this dispatch key after autocast, autograd and tensor subclasses, so none of those sees a change.
    """
    library = torch.library.Library("aten", "IMPL")

    def run(operator: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
        product = functools.partial(operator.redispatch, keys.remove(torch._C.DispatchKey.BackendSelect))
        with unobserved():
            return wrapper(product, *args, **kwargs)

    for name in ("mm", "addmm", "bmm", "baddbmm", "convolution", "convolution_backward"):
        kernel = functools.partial(run, getattr(torch.ops.aten, name).default)
        library.impl(name, kernel, "BackendSelect", with_keyset=True)
    return library


def unsharded_parameters(module: torch.nn.Module) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """FSDP2 computes gradients on a gathered twin of each parameter. Yields (parameter, twin)."""
    fsdp = sys.modules.get("torch.distributed.fsdp")
    if fsdp is None:
        return
    for child in module.modules():
        if isinstance(child, fsdp.FSDPModule):
            state = child._get_fsdp_state()
            groups = state._fsdp_param_groups if hasattr(state, "_fsdp_param_groups") else [state._fsdp_param_group]
            for held in (held for group in groups if group for held in group.fsdp_params):
                yield held.sharded_param, getattr(held, "_unsharded_param", held.sharded_param)


def output_size(node: Any, index: int) -> int:
    """Element count of what an autograd node's forward produced, which tells a loss from what it reduces."""
    return math.prod(node._input_metadata[index].shape)


def output_rows(node: Any, index: int) -> int:
    return int(next(iter(node._input_metadata[index].shape), 1))


def saved(node: Any, name: str) -> Any:
    """What an autograd node saved for backward, such as a loss's reduction; None if it has no such thing."""
    try:
        return getattr(node, f"_saved_{name}", None)
    except RuntimeError:  # Already freed: backward itself is about to say so.
        return None


def wrap_loader_next(wrapper: Wrapper) -> None:
    """Frameworks wrap DataLoader in many ways, but every batch comes out of this iterator."""
    wraps("__next__", _BaseDataLoaderIter)(wrapper)


def wrap_loader_epoch(begin: Callable[[Any, Any, Any, Iterator[Any]], Iterator[Any]]) -> None:
    """Lets `begin(iterator, dataset, sampler, indices)` read an epoch's indices without loading any sample."""

    @wraps("_next_index", _BaseDataLoaderIter)
    def _(next_index: Wrapper, self: Any) -> Any:
        if self._sampler_iter is not getattr(self, "_ddp_regression_indices", None):
            indices = begin(self, self._dataset, self._index_sampler, self._sampler_iter)
            self._sampler_iter = self._ddp_regression_indices = indices
        return next_index(self)


def in_backward() -> bool:
    """Whether this thread is running a backward pass, which for a GPU is not the thread that started it."""
    return torch._C._current_graph_task_id() != -1


@contextmanager
def when_gradients_are_computed(losses: Any, call: Callable[[], None]) -> Iterator[None]:
    """DDP waits for its all-reduces in a final callback of the engine. This queues `call` ahead of that one."""

    def queue(_: object) -> None:
        torch.autograd.Variable._execution_engine.queue_callback(call)

    with unobserved():
        nodes = [loss.grad_fn if isinstance(loss, torch.Tensor) else loss.node for loss in losses]
    handles = [node.register_prehook(queue) for node in nodes if node]
    try:
        yield
    finally:
        for handle in handles:
            handle.remove()


def wrap_buffer_broadcast(wrapper: Wrapper) -> None:
    """DDP sends its buffers before a forward pass, and waits for that in C++."""
    wraps("_broadcast_coalesced", torch.distributed)(wrapper)
