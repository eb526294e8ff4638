"""Watches a script's outermost module calls: they show what its models are, and which samples it trains on."""

from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from .. import private
from ..frames import current_site
from ..patching import Wrapper, wraps
from ..process import events
from ..record.names import plain_names
from ..record.recorder import Recorder
from .inputs import describe_inputs
from .loaders import Loaders


class Forwards:
    def __init__(self, recorder: Recorder, loaders: Loaders) -> None:
        self.recorder, self.loaders = recorder, loaders
        self.watching = True
        self.in_call = False
        # Inputs of the call under way, for a backward pass that starts inside it.
        self.current: dict[str, Any] | None = None
        # Since the last backward pass: the models called, whether one was under `no_sync`, and the inputs it reached.
        self.called: set[str] = set()
        self.deferred = False
        self.reached: dict[int, dict[str, Any]] = {}
        wraps("__call__", torch.nn.Module)(self._call)

        @wraps("forward", DistributedDataParallel)
        def _(forward: Wrapper, ddp: DistributedDataParallel, /, *args: Any, **kwargs: Any) -> Any:
            self.deferred |= torch.is_grad_enabled() and not ddp.require_backward_grad_sync
            return forward(ddp, *args, **kwargs)

    def _call(self, call: Wrapper, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if self.in_call or self.recorder.running or not self.watching or not events.in_own_process():
            return call(module, *args, **kwargs)
        self.current = inputs = self._note_call(module, (args, kwargs))
        self.in_call = True
        try:
            outputs = call(module, *args, **kwargs)
        finally:
            self.in_call, self.current = False, None
        if inputs:
            self._await_backward(outputs, inputs)
        return outputs

    def _note_call(self, module: torch.nn.Module, arguments: Any) -> dict[str, Any] | None:
        trains = torch.is_grad_enabled()
        with private.unobserved():
            trainable = any(parameter.requires_grad for parameter in module.parameters())
            # A GAN's generator counts while it is frozen too: it tells a critic's two losses from two microbatches.
            if (trains and trainable) or (module.training and next(module.parameters(), None) is not None):
                self.called.add(type(getattr(module, "module", module)).__name__)
            if not trainable:
                return None
            self.loaders.inferring = not trains
            if not trains:
                # A teacher, or a generator that makes samples, runs without gradients on training batches too.
                if not module.training and not self._is_helper(module):
                    self.loaders.note_evaluation()
                return None
            self.add_model(module)
            described = describe_inputs(arguments)
            return described and {**described, "site": current_site()}

    def _is_helper(self, module: torch.nn.Module) -> bool:
        wrapped = {id(parameter) for ddp in self.recorder.wrappers for parameter in ddp.parameters()}
        return bool(wrapped) and id(next(module.parameters())) not in wrapped

    def _await_backward(self, outputs: Any, inputs: dict[str, Any]) -> None:
        """A forward pass counts as training only once a backward pass reaches it."""

        def reach(_: Any = None) -> None:
            self.reached[id(inputs)] = inputs

        with private.unobserved():
            tensors = [leaf for leaf in private.tree_leaves(outputs) if isinstance(leaf, torch.Tensor)]
            for tensor in tensors:
                if tensor.grad_fn:
                    tensor.grad_fn.register_prehook(reach)
        if not tensors:
            reach()

    def add_model(self, module: torch.nn.Module) -> None:
        known = self.recorder.modules
        if not any(module is part for model in known for part in model.modules()):
            parts = set(module.modules())
            known[:] = [*(model for model in known if model not in parts), module]

    def named_parameters(self) -> list[tuple[str, torch.Tensor]]:
        models = self.recorder.modules
        twins = {id(twin): own for model in models for own, twin in private.unsharded_parameters(model)}
        named = []
        for index, model in enumerate(models):
            prefix = f"{type(getattr(model, 'module', model)).__name__}[{index}]." if index else ""
            named += [(name, twins.get(id(p), p)) for name, p in plain_names(model.named_parameters(), prefix).items()]
        return named

    def end_pass(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """What led up to the backward pass that has just run, and the inputs that it trained on."""
        inputs = [*self.reached.values(), *([self.current] if self.current else [])]
        facts = {
            "models": sorted(self.called),
            "deferred": self.deferred,
            "batch": sum({described["digest"] for described in inputs}) or None,
        }
        self.called, self.reached = set(), {}
        # Lightning's manual optimisation runs several backward passes inside one call.
        self.deferred &= self.in_call
        return facts, inputs
