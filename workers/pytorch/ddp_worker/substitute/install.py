from collections.abc import Callable

import torch

from ..patching import Wrapper, wraps
from ..probe import Probe
from ..process.events import seen
from .devices import Devices
from .frameworks import adapt_frameworks
from .groups import redirect_process_groups
from .mode import Substitutions
from .normalisation import batch_norm_rules, provide_sync_batch_norm
from .precision import adapt_mixed_precision
from .randomness import DROPOUT_RULES
from .sets import arrange_sets
from .start_method import fork_by_default


def _adapt_compile(probe: Probe) -> None:
    if probe.kind == "script":
        # A script's loss is read from its autograd graph, which compiling would fuse into one node.
        torch.compiler.set_stance("force_eager")

    @wraps("compile", torch)
    def _(compile: Wrapper, *args: object, **kwargs: object) -> object:
        if probe.kind == "script":
            seen.add("compile_off")
        elif probe.device == "cpu" and kwargs.get("backend", "inductor") == "inductor":
            # Generating CPU kernels takes a compiler and a minute, and says nothing about the GPU's.
            seen.add("compile_without_codegen")
            kwargs.update(backend="aot_eager", mode=None, options=None)
        return compile(*args, **kwargs)


def install_substitutions(probe: Probe, rank: int | None, open_store: Callable[[], torch.distributed.Store]) -> None:
    devices = Devices(probe, rank or 0)
    devices.install()
    redirect_process_groups(probe, rank, open_store, devices)
    adapt_mixed_precision(probe, is_reference=rank is None)
    provide_sync_batch_norm(probe)
    adapt_frameworks(probe, rank)
    _adapt_compile(probe)
    fork_by_default()
    arrange_sets(probe, rank)
    rules = batch_norm_rules(probe) | (DROPOUT_RULES if probe.kind == "case" else {})
    Substitutions(probe, devices, rules).activate()
