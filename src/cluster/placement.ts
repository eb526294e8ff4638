// Where a launcher's ranks run: on the machines and GPUs that it gave them.
import type { Config } from "../config/config.ts";
import { RunnerError } from "../errors.ts";
import { type Placement, placeOnCpu } from "../plan/plan.ts";
import type { Machine } from "../provision/gpus.ts";
import { plural } from "../words.ts";

export interface Seat {
  name: string;
  /** Equal for ranks on one machine. */
  address: string;
  machine: Machine;
  /** Its CUDA_VISIBLE_DEVICES. */
  visible?: string;
}

/** torchrun's variables for the machine, whichever launcher started the ranks. */
function machineVariables(seats: Seat[]): Record<string, string>[] {
  const machines = [...new Set(seats.map(({ address }) => address))];
  return seats.map((seat) => {
    const neighbours = seats.filter(({ address }) => address === seat.address);
    return {
      LOCAL_RANK: `${neighbours.indexOf(seat)}`,
      LOCAL_WORLD_SIZE: `${neighbours.length}`,
      GROUP_RANK: `${machines.indexOf(seat.address)}`,
      GROUP_WORLD_SIZE: `${machines.length}`,
    };
  });
}

export function placeSeats(config: Pick<Config, "backend">, launcher: string, seats: Seat[]): Placement {
  const rankEnv = machineVariables(seats);
  const started = `${launcher} started ${seats.length} ranks on ${plural(Number(rankEnv[0]?.GROUP_WORLD_SIZE), "machine")}.`;
  const bare = seats.filter(({ machine }) => machine.gpus.length === 0);
  if (bare.length === seats.length) {
    const placement = placeOnCpu(seats.length);
    return { ...placement, rankEnv, notes: [started, ...placement.notes] };
  }
  if (bare[0]) throw new RunnerError("environment_mismatch", `Other ranks have a GPU, but ${bare[0].name} has none.`);
  const gpus = seats.map(({ address, visible, machine }, rank) => {
    const index = Number(rankEnv[rank]?.LOCAL_RANK) % machine.gpus.length;
    return { id: `${address} ${visible?.split(",")[index] ?? index}`, name: machine.gpus[index]?.name };
  });
  const distinct = new Set(gpus.map(({ id }) => id)).size;
  const backend = config.backend === "auto" ? (distinct < seats.length ? "gloo" : "nccl") : config.backend;
  const sharing = distinct < seats.length ? "Ranks seem to share GPUs. " : "";
  return {
    device: "cuda",
    backend,
    gpuCount: seats[0]?.machine.gpus.length ?? 0,
    machine: seats[0]?.machine,
    rankEnv,
    label: `${backend === "nccl" ? seats.length : distinct} × ${[...new Set(gpus.map(({ name }) => name))].join(", ")}`,
    notes: [started, ...(backend === "gloo" ? [`${sharing}CUDA tensors went over Gloo, so NCCL went untested.`] : [])],
  };
}
