"""The one TorchFunctionMode through which the user's tensor operations pass."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .. import private
from ..patching import Wrapper
from ..probe import Probe
from ..process.events import seen
from ..record.terms import tag_scalar
from .devices import Devices
from .products import widen_products

# Gets the function and its arguments, and stands in for the call.
Rule = Callable[..., Any]

NARROW = (torch.float16, torch.bfloat16)
CASTS = {torch.Tensor.half: torch.float16, torch.Tensor.bfloat16: torch.bfloat16, torch.Tensor.float: torch.float32}


class Substitutions(TorchFunctionMode):
    def __init__(self, probe: Probe, devices: Devices, rules: dict[Any, Rule]) -> None:
        super().__init__()
        self.devices = devices
        self.precision: torch.dtype | None = getattr(torch, probe.precision, None)
        self.rules = {**rules, **devices.rules(), torch.Tensor.to: self._to}

    def activate(self) -> None:
        self.__enter__()

        def run_backward(run: Wrapper, *args: Any, **kwargs: Any) -> Any:
            # A mode is off inside the call that it handles, but checkpointing and hooks run user code in backward.
            with self:
                return run(*args, **kwargs)

        private.wrap_engine(run_backward)

    def _widen(self, dtype: Any) -> Any:
        if dtype in NARROW:
            seen.add("reduced_precision")
            return self.precision or dtype
        # The default type turns float64 once model and batch are built, so that both keep their float32 values.
        if dtype is torch.float32 and self.precision is torch.float64:
            return torch.get_default_dtype()
        return dtype

    def _to(self, to: Wrapper, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        mapped = [self._widen(arg) if isinstance(arg, torch.dtype) else arg for arg in args]
        if mapped:
            mapped[0] = self.devices.place(mapped[0])
        return to(tensor, *mapped, **kwargs)

    def __torch_function__(
        self, func: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if "device" in kwargs:
            kwargs["device"] = self.devices.place(kwargs["device"])
        if "dtype" in kwargs and func is not torch.Tensor.view:
            kwargs["dtype"] = self._widen(kwargs["dtype"])
        if kwargs.get("pin_memory") and self.devices.on_cpu:
            kwargs["pin_memory"] = False
        if func in CASTS:
            cast = args[0].to
            return cast(self._widen(CASTS[func]), **kwargs)
        if func in self.rules:
            return self.rules[func](func, *args, **kwargs)
        result = func(*args, **kwargs)
        if isinstance(result, torch.Tensor) and not torch.compiler.is_compiling():
            tag_scalar(result, args)
            if self.devices.on_cpu and result.dtype in NARROW:
                widen_products(result.dtype)
        return result
