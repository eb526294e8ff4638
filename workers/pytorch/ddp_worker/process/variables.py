"""The environment variables that a launcher would give a rank."""

import os
import re
import sys

from ..probe import Probe
from ..substitute.gpus import VISIBLE_DEVICES

# By these, frameworks and scripts take a process for a rank of an MPI or Slurm job.
LAUNCHER_VARIABLES = re.compile(
    r"(OMPI|MV2)_COMM_WORLD_|PMI_(RANK|SIZE|LOCAL)|MPI_LOCAL|SLURM_(PROCID|LOCALID|NODEID|NTASKS)"
)


def _get_torchrun_variables(rank: int, ranks: int) -> dict[str, str]:
    return {
        **dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), str(rank)),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), str(ranks)),
        "GROUP_RANK": "0",
        "GROUP_WORLD_SIZE": "1",
        "ROLE_NAME": "default",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "29500",
        "TORCHELASTIC_RUN_ID": "ddp-regression",
        "TORCHELASTIC_RESTART_COUNT": "0",
        "TORCHELASTIC_MAX_RESTARTS": "0",
    }


def _get_slurm_variables(rank: int, ranks: int) -> dict[str, str]:
    return {
        **dict.fromkeys(("SLURM_PROCID", "SLURM_LOCALID"), str(rank)),
        **dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NTASKS_PER_NODE"), str(ranks)),
        **dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), "1"),
        **{name: os.environ.get(name, "localhost") for name in ("SLURM_NODELIST", "SLURM_JOB_NODELIST")},
        "SLURM_NODEID": "0",
        "SLURM_JOB_ID": os.environ.get("SLURM_JOB_ID", "1"),
    }


def _get_mpi_variables(rank: int, ranks: int) -> dict[str, str]:
    return {
        **dict.fromkeys(("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"), str(rank)),
        **dict.fromkeys(("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"), str(ranks)),
    }


def set_variables(probe: Probe, rank: int | None, is_launched: bool) -> None:
    """`is_launched` says that a real launcher started this rank's parent, whose variables then hold."""
    if rank is None or not is_launched:
        for name in list(filter(LAUNCHER_VARIABLES.match, os.environ)):
            del os.environ[name]
    for name in _get_torchrun_variables(0, 1):
        os.environ.pop(name, None)
    os.environ.update(probe.env)
    if rank is None:
        os.environ.update({name: value for name, value in probe.rank_env[0].items() if name == VISIBLE_DEVICES})
        return
    os.environ.update(_get_torchrun_variables(rank, probe.ranks))
    # A script that finds SLURM_JOB_ID goes on to read its task's variables.
    if not is_launched and (probe.launcher == "srun" or "SLURM_JOB_ID" in os.environ):
        os.environ.update(_get_slurm_variables(rank, probe.ranks))
    if not is_launched and probe.launcher == "mpirun":
        os.environ.update(_get_mpi_variables(rank, probe.ranks))
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    os.environ.update(*probe.rank_env[rank : rank + 1])
