"""One request to run a subject and measure it. `Probe` in src/launch/probe.ts documents each field."""

import re
from dataclasses import dataclass
from typing import Any, Literal, TypedDict


class FileChange(TypedDict):
    kind: Literal["file", "directory", "link", "removed"]
    path: str
    content: str


@dataclass(frozen=True)
class Probe:
    kind: Literal["case", "script"]
    target: str
    module: bool
    args: list[str]
    env: dict[str, str]
    device: Literal["cpu", "cuda"]
    backend: str
    gpu_count: int
    rank_env: list[dict[str, str]]
    ranks: int
    steps: int
    batch_size: int | None
    default_batch_size: int
    seed: int
    tolerances: dict[str, dict[str, float]]
    precision: Literal["as_written", "float32", "float64"]
    per_sample_norm: bool
    backward_scale: float
    pretend_cuda: bool
    sets: Literal["as_written", "alike", "apart", "apart_in_every_file"]
    compiler: bool
    every_rank: bool
    spawns: bool
    reference: Literal["whole", "reweighed", "per_shard"]
    reference_scale: float
    reference_on_cpu: bool
    default_device: bool
    require_isolation: bool
    writable_hosts: list[str]
    working_directory: str
    launcher: Literal["torchrun", "torch.distributed.launch", "deepspeed", "srun", "mpirun"]
    file_changes: list[FileChange]
    hidden_paths: list[str]
    timed: bool = False

    @staticmethod
    def parse(fields: dict[str, Any]) -> "Probe":
        return Probe(**{re.sub("[A-Z]", lambda m: "_" + m[0].lower(), key): value for key, value in fields.items()})
