"""Computes each operator on CUDA tensors with its CPU kernel, on the same memory, and checks devices as CUDA does."""

import torch
from torch._subclasses import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

CPU = torch.device("cpu")
# These launch no kernel, so torch's own CUDA implementation works.
METADATA_OPERATORS = {
    *("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "set_", "resize_", "_pin_memory"),
    *("detach", "detach_", "lift_fresh", "_unsafe_view", "_reshape_alias", "record_stream", "_local_scalar_dense"),
    *("t_", "transpose_", "squeeze_", "unsqueeze_", "as_strided_", "is_same_size", "_has_same_storage_numel"),
}
# These accept tensors on several devices, and put their result on the first one's.
CROSS_DEVICE_OPERATORS = {"copy_", "_to_copy", "index", "index_put", "index_put_", "_index_put_impl_"}
PRODUCTS = {"mm", "addmm", "bmm"}


def view_on_cpu(tensor):
    if tensor.numel() == 0:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=CPU)
    storage = tensor.untyped_storage()
    host = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), CPU, storage.nbytes())
    view = torch.empty(0, dtype=tensor.dtype, device=CPU)
    return view.set_(host, tensor.storage_offset(), tensor.shape, tensor.stride())


def round_to_tf32(tensor):
    return ((tensor.contiguous().view(torch.int32) + (1 << 12)) >> 13 << 13).view(torch.float32)


def find_result_device(name, tensors, requested):
    if requested is not None or name in CROSS_DEVICE_OPERATORS:
        return requested or tensors[0].device
    devices = {tensor.device for tensor in tensors if tensor.is_cuda or tensor.dim() > 0}
    if len(devices) > 1 and not name.startswith("_foreach"):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got {sorted(map(str, devices))}")
    return next(device for device in devices if device.type == "cuda")


def compute_on_cpu(operator, name, device, args, kwargs):
    originals = {}

    def move_argument(value):
        if isinstance(value, torch.Tensor):
            view = view_on_cpu(value) if value.is_cuda else value
            originals[id(view)] = (view, value)
            return view
        return CPU if isinstance(value, torch.device) else None if isinstance(value, torch.Generator) else value

    def move_result(value):
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) in originals:
            result = originals[id(value)][1]
            if result.shape == value.shape:
                return result
            result.resize_(value.shape)
        elif device.type == "cuda":
            result = torch.empty_like(value, device=device)
        else:
            return value
        view_on_cpu(result).copy_(value)
        return result

    args, kwargs = tree_map(move_argument, (list(args), kwargs))
    if name in PRODUCTS and args[-1].dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32":
        args[-2:] = map(round_to_tf32, args[-2:])
    return tree_map(move_result, operator(*args, **kwargs))


class CpuKernels(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operator.__name__.split(".")[0]
        if not set(types) <= {torch.Tensor, torch.nn.Parameter}:
            return operator(*args, **kwargs) if name == "detach" or FakeTensor in types else NotImplemented
        with torch._C.DisableTorchFunction():
            if name == "is_pinned":
                return True
            if name == "_local_scalar_dense" and not isinstance(args[0], torch.Tensor):
                return args[0]
            tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
            requested = kwargs.get("device")
            uses_cuda = any(tensor.is_cuda for tensor in tensors) or (requested and requested.type == "cuda")
            if not uses_cuda or operator.namespace != "aten" or operator.is_view or name in METADATA_OPERATORS:
                return operator(*args, **kwargs)
            return compute_on_cpu(operator, name, find_result_device(name, tensors, requested), args, kwargs)


def activate():
    # These choose operators that have no CPU kernel.
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch._C._push_on_torch_dispatch_stack(CpuKernels())
