// Where ranks run instead, once a probe has shown that they cannot use the machine's GPUs.
import type { CudaBuild } from "../launch/events.ts";
import type { Measurements } from "../launch/measurements.ts";
import type { Gpu } from "../launch/native-messages.ts";
import type { Machine } from "../provision/gpus.ts";
import { cudaVersion } from "../words.ts";
import { type Placement, placeOnCpu } from "./plan.ts";

const GPU_OCCUPIED = /CUDA-capable device.{0,12} busy or unavailable/;

/** Machine code runs on later minor versions of its own major version, and PTX on any later GPU. */
function hasKernels({ architectures }: CudaBuild, gpu: Gpu): boolean {
  const capability = Math.round(10 * gpu.computeCapability);
  return architectures.some((name) => {
    const target = Number(/\d+/.exec(name)?.[0]);
    const isSameMajor = Math.floor(target / 10) === Math.floor(capability / 10);
    return target <= capability && (isSameMajor || name.startsWith("compute"));
  });
}

/** Why this build of torch cannot use this machine's GPUs, if it cannot. */
export function findBuildConflict(build: CudaBuild | null, machine: Machine): string | undefined {
  if (!build) return "This torch is built without CUDA.";
  const { driverCudaVersion: driver = Number.POSITIVE_INFINITY, gpus } = machine;
  if (Number.parseInt(build.version, 10) > driver / 1000) {
    return `This torch is built for CUDA ${build.version}, and the driver supports ${cudaVersion(driver)}.`;
  }
  const unsupported = gpus.find((gpu) => build.architectures.length > 0 && !hasKernels(build, gpu));
  return unsupported && `This torch has no kernels for the ${unsupported.name}.`;
}

export interface Fallback {
  reason: string;
  apply(placement: Placement): Placement;
}

function fallBackToCpu(reason: string): Fallback {
  return {
    reason,
    apply({ rankEnv }) {
      const { notes, ...placement } = placeOnCpu(rankEnv.length);
      return { ...placement, rankEnv, notes: [reason, ...notes] };
    },
  };
}

function moveReferenceToCpu(): Fallback {
  const reason = "The GPU admits one process only, so the reference ran on the CPU.";
  return {
    reason,
    apply: (placement) => ({ ...placement, referenceOnCpu: true, notes: [...placement.notes, reason] }),
  };
}

/** A GPU's compute mode does not decide this: under MPS, processes share a GPU that is in exclusive mode. */
export function findFallback(run: Measurements, placement: Placement): Fallback | undefined {
  if (!placement.machine) return undefined;
  const conflict = findBuildConflict(run.cudaBuild ?? null, placement.machine);
  if (conflict) return fallBackToCpu(conflict);
  const isOccupied = [...run.ranks, run.reference].some(({ error }) => GPU_OCCUPIED.test(error?.message ?? ""));
  if (!isOccupied) return undefined;
  if (run.probe.kind === "case" && !placement.referenceOnCpu) return moveReferenceToCpu();
  const isShared = placement.gpuCount < run.probe.ranks;
  return isShared ? fallBackToCpu("The GPU admits one process only, so the ranks cannot share it.") : undefined;
}
