// Where ranks run, given the options and the machine.
import type { Config } from "../config/config.ts";
import type { Machine } from "../provision/gpus.ts";
import type { Check } from "../report/model.ts";
import { plural, tally } from "../words.ts";

export interface Placement {
  device: "cuda" | "cpu";
  backend: "nccl" | "gloo";
  /** Rank r takes GPU r mod gpuCount. */
  gpuCount: number;
  /** The machine whose GPUs these are; under a launcher, rank 0's. */
  machine?: Machine;
  referenceOnCpu?: boolean;
  /** Extra variables for each rank. */
  rankEnv: Record<string, string>[];
  /** Such as "2 × NVIDIA T4" or "CPU". */
  label: string;
  notes: string[];
}

type Choices = Pick<Config, "ranks" | "script" | "device" | "backend">;

/** The setting that makes it an error not to run on a GPU, if there is one. */
export function findGpuRequirement(config: Pick<Config, "requireGpu" | "device" | "backend">): string | undefined {
  if (config.requireGpu) return "require-gpu is set";
  if (config.device === "cuda") return "device is cuda";
  return config.backend === "nccl" ? "backend is nccl" : undefined;
}

export function rankCount(config: Pick<Config, "ranks" | "script">, machine: Machine): number {
  return config.ranks ?? config.script?.ranks ?? Math.max(2, machine.gpus.length);
}

// NCCL refuses two ranks with the same host and GPU, so each rank poses as a host, and they talk over loopback.
function sharedGpuVariables(rank: number): Record<string, string> {
  return {
    NCCL_HOSTID: `ddp-regression-rank-${rank}`,
    NCCL_SOCKET_IFNAME: "lo",
    NCCL_NET: "Socket",
    NCCL_IB_DISABLE: "1",
    NCCL_NVLS_ENABLE: "0",
    NCCL_MNNVL_ENABLE: "0",
    NCCL_RAS_ENABLE: "0",
  };
}

export function placeOnGpus(ranks: number, machine: Machine, backend: Placement["backend"]): Placement {
  const names = machine.gpus.slice(0, ranks).map(({ name }) => name);
  const shared = names.length < ranks;
  const sharing = `${ranks} ranks shared ${plural(names.length, "GPU")}`;
  const notes = {
    nccl: shared ? [`${sharing}, with NCCL over loopback sockets. This says nothing about NVLink or bandwidth.`] : [],
    gloo: [`${shared ? `${sharing}. ` : ""}CUDA tensors went over Gloo, so NCCL went untested.`],
  };
  return {
    device: "cuda",
    backend,
    gpuCount: names.length,
    machine,
    rankEnv: Array.from({ length: ranks }, (_, rank) => ({
      ...(machine.visibleDevices && { CUDA_VISIBLE_DEVICES: machine.visibleDevices }),
      ...(shared && backend === "nccl" && sharedGpuVariables(rank)),
    })),
    label: tally(names),
    notes: notes[backend],
  };
}

export function placeOnCpu(
  ranks: number,
  note = "Ran on the CPU over Gloo, so CUDA and NCCL went untested.",
): Placement {
  const rankEnv = Array.from({ length: ranks }, () => ({}));
  return { device: "cpu", backend: "gloo", gpuCount: 0, rankEnv, label: "CPU", notes: [note] };
}

/** Places the ranks of cases and scripts. Unless `backend` insists, they share GPUs over NCCL only once that has passed. */
export function placeRanks(config: Choices, machine: Machine, native: Check): Placement {
  const ranks = rankCount(config, machine);
  if (config.device === "cpu" || machine.gpus.length === 0) return placeOnCpu(ranks);
  const ncclWorks = machine.gpus.length >= ranks || native.status === "pass";
  const backend = config.backend === "auto" ? (ncclWorks ? "nccl" : "gloo") : config.backend;
  // As under torchrun, the code also sees the GPUs that no rank takes.
  return { ...placeOnGpus(ranks, machine, backend), gpuCount: machine.gpus.length };
}
