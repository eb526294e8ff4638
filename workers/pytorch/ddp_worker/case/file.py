"""A case file, with the defaults for whatever it leaves out."""

import inspect
import sys
import types
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.optim.optimizer import register_optimizer_step_pre_hook

from .. import private
from ..probe import Probe
from ..process.stages import Refusal, stage
from ..record.names import refuse_too_many
from ..record.tensors import digest, whole
from ..seeds import seed_all
from ..sources import may_be_script
from ..substitute.set_lines import with_sets_arranged

Batch = tuple[Any, ...]

MODEL_SEED = 7
IF_SCRIPT = "A training script goes after --, or in the `script` input."
SIGNATURES = {
    "build_model": "build_model()",
    "build_batch": "build_batch(size)",
    "train_step": "train_step(model, *batch, optimizer)",
}
STEP_FUNCTIONS = ("train_step", "reference_loss", "reference_step")


def _seed(seed: int) -> None:
    seed_all(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)


def _refuse_training(*_: Any) -> NoReturn:
    raise Refusal(f"It trains as it is imported. {IF_SCRIPT}")


def _load(probe: Probe, doubtful: bool) -> types.ModuleType:
    path = Path(probe.target).absolute()
    module = types.ModuleType("ddp_regression_case")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.argv = [str(path)]
    try:
        with register_optimizer_step_pre_hook(_refuse_training) if doubtful else nullcontext():
            exec(with_sets_arranged(compile(path.read_bytes(), path, "exec"), probe), vars(module))
    except SystemExit as leaving:
        if not doubtful:
            raise
        raise Refusal(f"It exits with {leaving.code!r} as it is imported. {IF_SCRIPT}") from None
    return module


def map_tensors(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """As a pytree map, but also through mappings that are no dicts, such as a tokenizer's output."""
    plain = private.tree_map_only(Mapping, lambda mapping: map_tensors(change, dict(mapping)), value)
    return private.tree_map_only(torch.Tensor, change, plain)


def take(batch: Batch, rows: slice | list[int]) -> Batch:
    """Those samples of every tensor, and of every list that has an item for each sample."""
    size = next(len(leaf) for leaf in private.tree_leaves(batch) if isinstance(leaf, torch.Tensor) and leaf.dim())

    def pick(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value[rows].clone(memory_format=torch.contiguous_format) if value.dim() else value.clone()
        if isinstance(value, dict):
            return {key: pick(item) for key, item in value.items()}
        if isinstance(value, list) and len(value) == size:
            return value[rows] if isinstance(rows, slice) else [value[row] for row in rows]
        return private.tree_map_only(torch.Tensor, pick, value)

    return tuple(pick(part) for part in batch)


class Case:
    def __init__(self, probe: Probe, device: torch.device) -> None:
        self.probe, self.device = probe, device
        _seed(MODEL_SEED)
        doubtful = may_be_script(probe)
        with stage("import"):
            self.module: Any = _load(probe, doubtful)
        self.default_dtype = torch.get_default_dtype()
        for name, signature in SIGNATURES.items():
            if not self.has(name):
                raise Refusal(f"It defines no {signature}." + (f" {IF_SCRIPT}" if doubtful else ""))
        if not (self.has("reference_loss") or self.has("reference_step")):
            raise Refusal(
                "It defines neither reference_loss(model, *batch) nor reference_step(model, *batch, optimizer)."
            )
        self.stated_size = probe.batch_size or getattr(self.module, "BATCH_SIZE", None)
        self.size = probe.default_batch_size if self.stated_size is None else self.stated_size
        if type(self.size) is not int or self.size < probe.ranks:
            raise Refusal(f"Its batch size is {self.size!r}, and each of the {probe.ranks} ranks needs a sample.")

    def has(self, name: str) -> bool:
        return callable(getattr(self.module, name, None))

    def call(self, name: str, *args: Any) -> Any:
        function = getattr(self.module, name)
        try:
            inspect.signature(function).bind(*args)
        except TypeError as error:
            raise Refusal(f"Its {name} is called with {len(args)} positional arguments: {error}.") from None
        uses_default_device = self.probe.default_device and name in STEP_FUNCTIONS
        with stage(name), self.device if uses_default_device else nullcontext():
            return function(*args)

    def _cast(self, tensor: torch.Tensor) -> torch.Tensor:
        dtype = getattr(torch, self.probe.precision, tensor.dtype)
        widens = tensor.is_floating_point() and dtype.itemsize > tensor.dtype.itemsize
        return tensor.to(device=self.device, dtype=dtype if widens else tensor.dtype)

    def build_model(self) -> torch.nn.Module:
        _seed(MODEL_SEED)
        model = self.call("build_model")
        if not isinstance(model, torch.nn.Module):
            raise Refusal(f"Its build_model returns {type(model).__name__}, not a torch.nn.Module.")
        refuse_too_many(len(list(model.parameters())))
        tensors = [*model.parameters(), *model.buffers()]
        for tensor in tensors:
            if not tensor.is_meta:
                tensor.data = self._cast(tensor.data)
        # A module may override `to`, as Lightning's does to set its `device`.
        if self.device.type == "cuda" and not any(tensor.is_meta for tensor in tensors):
            model.to(self.device)
        return model

    def build_batch(self, step: int) -> Batch:
        _seed(1_000_003 * (self.probe.seed + 1) + step)
        torch.set_default_dtype(self.default_dtype)
        with torch.no_grad():
            built = self.call("build_batch", self.size)
        if self.probe.precision == "float64":
            torch.set_default_dtype(torch.float64)
        batch: Batch = map_tensors(self._cast, tuple(built) if isinstance(built, tuple | list) else (built,))
        if not any(isinstance(leaf, torch.Tensor) and leaf.dim() for leaf in private.tree_leaves(batch)):
            raise Refusal("Its build_batch returns no tensor of samples.")
        return batch

    def shard(self, batch: Batch, rank: int) -> Batch:
        if not self.has("shard"):
            return take(batch, slice(rank, None, self.probe.ranks))
        part = self.call("shard", batch, rank, self.probe.ranks)
        return tuple(part) if isinstance(part, tuple | list) else (part,)

    def distribute(self, model: torch.nn.Module) -> torch.nn.Module:
        wrap = DistributedDataParallel
        wrapped = self.call("distribute", model) if self.has("distribute") else wrap(model)
        if not isinstance(wrapped, torch.nn.Module):
            raise Refusal(f"Its distribute returns {type(wrapped).__name__}, not the model.")
        # A mesh of CPUs moves the parameters there, and the batch must follow.
        if all(parameter.device.type == "cpu" for parameter in wrapped.parameters()):
            self.device = torch.device("cpu")
        return wrapped

    def build_optimizer(self, model: torch.nn.Module, *builders: str) -> Any:
        name = next((name for name in builders if self.has(name)), None)
        return self.call(name, model) if name else torch.optim.SGD(model.parameters(), lr=0.1)


def batch_digest(batch: Batch) -> int:
    with private.unobserved():
        return sum(digest(whole(leaf)) for leaf in private.tree_leaves(batch) if isinstance(leaf, torch.Tensor))


def optimizers_in(built: Any) -> list[torch.optim.Optimizer]:
    """`build_optimizer` may return several, or one with its scheduler."""
    return [leaf for leaf in private.tree_leaves(built) if hasattr(leaf, "param_groups")]
