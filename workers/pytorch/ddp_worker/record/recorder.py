"""Records what a rank does between optimizer steps. `Update` in src/launch/events.ts documents each fact."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from .. import private
from ..frames import current_site
from ..patching import Wrapper, wraps
from ..probe import Probe
from ..process.events import seen
from .hooks import around_backward, around_update, held_by, watch_clipping
from .ledger import Backward, Entry, local_print
from .names import refuse_too_many
from .tensors import is_sharded, whole
from .terms import watch_terms


class Recorder:
    """Subclasses say which parameters there are, and what to do around an optimizer step."""

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.parameters: dict[str, torch.Tensor] = {}
        self.names: dict[int, str] = {}
        self.entries: dict[int, Entry] = {}
        self.modules: list[torch.nn.Module] = []
        self.wrappers: list[DistributedDataParallel] = []
        self.hooked: dict[int, torch.Tensor] = {}
        self.backwards: list[Backward] = []
        self.running: Backward | None = None
        self.clips: list[dict[str, Any]] = []
        self.loss_scale = 1.0
        self.update_count = 0
        around_backward(self._backward, probe.backward_scale)
        around_update(self._update, self.after_update)
        self._watch_helpers()

    def before_backward(self) -> None: ...

    def after_backward(self, backward: Backward, losses: Sequence[Any]) -> None: ...

    def on_update(self, optimizer: Optimizer, facts: dict[str, Any]) -> None:
        raise NotImplementedError

    def after_update(self, optimizer: Optimizer) -> None: ...

    def follow(self, parameters: dict[str, torch.Tensor]) -> None:
        refuse_too_many(len(parameters))
        self.parameters = parameters
        self.names = {id(parameter): name for name, parameter in parameters.items()}
        for parameter in parameters.values():
            self.entries.setdefault(id(parameter), Entry(parameter, keeps_local=self.probe.kind == "script"))
            if parameter.dtype in (torch.float16, torch.bfloat16):
                seen.add("reduced_precision")
            if parameter.is_cuda:
                seen.add("cuda_parameters")
            if is_sharded(parameter):
                seen.add("sharded")

    def names_of(self, parameters: Iterable[torch.Tensor]) -> list[str]:
        return [self.names[id(parameter)] for parameter in parameters if id(parameter) in self.names]

    def gradient(self, name: str, optimizer: Optimizer) -> torch.Tensor | None:
        """What `optimizer` is about to apply. A fused one is handed the loss scale, and divides by it itself."""
        gradient, scale = self.parameters[name].grad, getattr(optimizer, "grad_scale", None)
        if gradient is None:
            return None
        return whole(gradient) if scale is None else whole(gradient) / scale

    def _hook(self, parameter: torch.Tensor, receiver: torch.Tensor) -> None:
        entry = self.entries.get(id(parameter))
        if entry and receiver.requires_grad and id(receiver) not in self.hooked:
            self.hooked[id(receiver)] = receiver
            receiver.register_hook(
                lambda value: entry.add(value, self.running) if self.running and value is not None else None
            )

    @contextmanager
    def _backward(self, losses: Sequence[Any]) -> Iterator[None]:
        with private.unobserved():
            self.before_backward()
            for entry in self.entries.values():
                entry.note_cleared()
                self._hook(entry.parameter, entry.parameter)
            for module in self.modules:
                for parameter, twin in private.unsharded_parameters(module):
                    self._hook(parameter, twin)
            facts = {
                "site": current_site(),
                "terms": watch_terms(losses, self.loss_scale * self.probe.backward_scale),
                "deferred": any(not wrapper.require_forward_param_sync for wrapper in self.wrappers),
            }
        self.running = backward = Backward(facts, self.loss_scale)
        self.backwards.append(backward)
        try:
            yield
        finally:
            self.running = None
        with private.unobserved():
            for entry in self.entries.values():
                entry.note_filled()
            self.after_backward(backward, losses)

    def _unused(self) -> list[str]:
        strict = [ddp for ddp in self.wrappers if not (ddp.find_unused_parameters or ddp.static_graph)]
        unused = []
        for ddp in strict:
            entries = [self.entries[id(p)] for p in ddp.parameters() if p.requires_grad and id(p) in self.entries]
            if any(entry.backwards for entry in entries):
                unused += [entry.parameter for entry in entries if not entry.reached and not entry.stale]
        return self.names_of(unused)

    def _update(self, optimizer: Optimizer, skipped: bool = False) -> None:
        with private.unobserved():
            self.update_count += 1
            members = [self.entries[id(p)] for p in held_by(optimizer) if id(p) in self.entries]
            for entry in members:
                entry.note_cleared()
            kept = {backward for entry in members for backward in entry.backwards}
            held = kept | {backward for entry in self.entries.values() for backward in entry.backwards}
            listed = [b for b in self.backwards if b in kept or not (b.used or b in held)]
            facts = {
                "site": current_site(),
                "skipped": skipped or bool(getattr(optimizer, "found_inf", False)),
                "learningRates": [float(group.get("lr") or 0) for group in optimizer.param_groups],
                "lossScale": self.loss_scale,
                "backwards": [
                    {**b.facts, "erased": b not in kept, "spent": b.used, "empty": not b.reached} for b in listed
                ],
                "localPrint": local_print(listed),
                "stale": self.names_of(entry.parameter for entry in members if entry.stale and entry.backwards),
                "unused": self._unused(),
                "clips": self._clips_of(members),
            }
            self.on_update(optimizer, facts)
            for entry in members:
                entry.note_used()
            waiting = {backward for entry in self.entries.values() for backward in entry.backwards}
            self.backwards = [backward for backward in self.backwards if backward in waiting]

    def _clips_of(self, members: list[Entry]) -> list[dict[str, Any]]:
        made = [(number, passes < len(entry.backwards)) for entry in members for number, passes in entry.clips.items()]
        early = {number for number, followed in made if followed}
        return [{**self.clips[number], "final": number not in early} for number in sorted(dict(made))]

    def _watch_helpers(self) -> None:
        @wraps("__init__", DistributedDataParallel)
        def _(init: Wrapper, ddp: DistributedDataParallel, *args: Any, **kwargs: Any) -> None:
            init(ddp, *args, **kwargs)
            self.wrappers.append(ddp)
            seen.add("ddp")

        @wraps("scale", torch.amp.GradScaler)
        def _(scale: Wrapper, scaler: torch.amp.GradScaler, outputs: Any) -> Any:
            scaled = scale(scaler, outputs)
            self.loss_scale = scaler.get_scale()
            return scaled

        @wraps("step", torch.amp.GradScaler)
        @torch.compiler.disable
        def _(step: Wrapper, scaler: Any, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
            count = self.update_count
            result = step(scaler, optimizer, *args, **kwargs)
            if self.update_count == count and scaler.is_enabled():
                self._update(optimizer, skipped=True)
                self.after_update(optimizer)
            return result

        watch_clipping(self._note_clip)

    def _note_clip(self, tensors: list[torch.Tensor], limit: float, total: torch.Tensor) -> None:
        # An infinite limit is the usual way to log the norm.
        if limit == math.inf:
            return
        with private.unobserved():
            facts = {"site": current_site(), "limit": float(limit), "norm": float(whole(total))}
        for entry in (self.entries[id(tensor)] for tensor in tensors if id(tensor) in self.entries):
            entry.clips[len(self.clips)] = len(entry.backwards)
        self.clips.append({**facts, "tensors": self.names_of(tensors)})
