"""What this torch is built for. `CudaBuild` in src/launch/events.ts documents each field."""

import functools
import os
from typing import Any

import torch

from .. import private


@functools.cache
def describe_cuda_build() -> dict[str, Any] | None:
    """A fork reads the architectures, since torch refuses CUDA to the later forks of a process that has read them."""
    if torch.version.cuda is None:
        return None
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.write(writer, private.get_cuda_architectures().encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(pid, 0)
    with open(reader) as pipe:
        return {"version": torch.version.cuda, "architectures": pipe.read().split()}
