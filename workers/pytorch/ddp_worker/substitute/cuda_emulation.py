"""Answers `torch.cuda` on a CPU, so that the user's code takes the path that it takes on GPUs."""

import sys
from collections import defaultdict
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import torch

from .. import private
from ..environment import override_variable
from ..frames import is_users
from ..patching import Wrapper, wraps
from ..probe import Probe
from ..process.events import seen
from .gpus import VISIBLE_DEVICES


class _Idle(nullcontext[None]):
    """A stream, an event or a device context on a machine with nothing to wait for."""

    def __getattr__(self, name: str) -> Any:
        # Timing code divides by elapsed times.
        return lambda *_, **__: 1.0


def _cuda_answers(ranks: int, rank: int) -> dict[str, Any]:
    memory = 16 << 30
    properties = SimpleNamespace(name="CPU", total_memory=memory, major=8, minor=0, multi_processor_count=1)
    return {
        **dict.fromkeys(("synchronize", "reset_peak_memory_stats", "set_rng_state", "init")),
        **dict.fromkeys(("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"), 0),
        **dict.fromkeys(("Stream", "Event", "stream", "current_stream", "device"), _Idle()),
        "device_count": ranks,
        "current_device": rank,
        "is_bf16_supported": True,
        "get_device_name": properties.name,
        "get_device_capability": (properties.major, properties.minor),
        "get_device_properties": properties,
        "get_rng_state": torch.get_rng_state(),
        "mem_get_info": (memory, memory),
        "memory_stats": defaultdict(int),
        "memory_summary": "",
        "utilization": 0,
    }


def _answer_users(owner: object, name: str, answer: Any, note: str) -> None:
    """Libraries still get the truth, so that they take their own CPU paths."""

    @wraps(name, owner)
    def _(original: Wrapper, *args: Any, **kwargs: Any) -> Any:
        if not is_users(sys._getframe(2).f_code.co_filename):
            return original(*args, **kwargs)
        seen.add(note)
        return answer


def _replace_class(name: str, answer: Any) -> None:
    """It stays a class, since libraries subclass it and test for it."""
    original = getattr(torch.cuda, name)
    setattr(torch.cuda, name, type(name, (original,), {"__new__": lambda *_, **__: answer}))


def emulate_cuda(probe: Probe, rank: int) -> None:
    override_variable(VISIBLE_DEVICES, lambda: "", export=True)
    private.map_default_mesh("cpu")
    for kind in ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Byte", "Bool"):
        setattr(torch.cuda, f"{kind}Tensor", getattr(torch, f"{kind}Tensor"))
    for name in ("range_push", "range_pop", "mark"):
        wraps(name, torch.cuda.nvtx)(lambda *_, **__: 0)
    if not probe.pretend_cuda:
        return
    for name, answer in _cuda_answers(probe.ranks, rank).items():
        if isinstance(getattr(torch.cuda, name), type):
            _replace_class(name, answer)
        else:
            _answer_users(torch.cuda, name, answer, "cuda_on_cpu")
    # A library that picks a GPU without asking whether there is one has no CPU path to take instead.
    wraps("set_device", torch.cuda)(lambda *_, **__: seen.add("cuda_on_cpu"))
    accelerator = {
        "device_count": probe.ranks,
        "current_accelerator": torch.device("cuda"),
        "current_device_index": rank,
        "set_device_index": None,
        "synchronize": None,
    }
    for name, answer in accelerator.items():
        _answer_users(torch.accelerator, name, answer, "cuda_on_cpu")
    for name in ("start", "stop"):
        _answer_users(torch.cuda.profiler, name, None, "cuda_on_cpu")
    for owner in (torch.cuda, torch.accelerator):
        _answer_users(owner, "is_available", True, "cuda_pretended")
