import { totalmem } from "node:os";
import type { Config } from "../config/config.ts";
import type { Host } from "../host.ts";
import { runNative } from "../launch/native.ts";
import { findSkip, placeNative, planNative, refuseLargeModel, refuseUnfitModel } from "../plan/native.ts";
import { findGpuRequirement } from "../plan/plan.ts";
import type { Machine } from "../provision/gpus.ts";
import type { Check } from "../report/model.ts";
import { finding } from "../verdict/catalogue/index.ts";
import { judgeNative } from "../verdict/native/judge.ts";
import type { NativeSkip } from "../verdict/native/skips.ts";

function skipped(config: Config, { skipReason, skip }: NativeSkip): Check {
  const demand = findGpuRequirement(config);
  if (!demand) return { kind: "native", status: "skipped", skipReason, skip, findings: [] };
  const message = `The GPU check could not run, and ${demand}. ${skip.message}`;
  const findings = [finding("gpu_required", message, { remedy: skip.remedy })];
  return { kind: "native", status: "error", skipReason, skip, findings };
}

/** Do this runner's GPUs and NCCL compute a correct data-parallel step? `findNccl` gives the Python environment's. */
export async function checkNative(
  config: Config,
  machine: Machine,
  findNccl: () => Promise<string | undefined>,
  host: Pick<Host, "signal" | "progress">,
): Promise<Check> {
  refuseLargeModel(config);
  if (machine.driverError) {
    const findings = [finding("gpu_unusable", `The GPUs could not be listed. ${machine.driverError}`)];
    return { kind: "native", status: "error", findings };
  }
  const onGpus = config.device !== "cpu";
  const skip = onGpus ? findSkip(machine) : undefined;
  if (skip) return skipped(config, skip);

  const placement = placeNative(config, machine);
  const request = planNative(config, placement);
  refuseUnfitModel(config, request, machine, Math.min(totalmem(), process.constrainedMemory() || Infinity));
  // The library that the user's torch will load comes before the system's.
  const nccl = onGpus ? await findNccl() : undefined;
  if (nccl) request.nccl.unshift(nccl);
  host.progress(`Running the native step on ${request.ranks} ranks (${placement.label})`);
  const started = performance.now();
  const verdict = await judgeNative(request, await runNative(request, host.signal));
  if ("skip" in verdict) return skipped(config, verdict);
  return {
    kind: "native",
    ...verdict,
    device: placement.label,
    ranks: request.ranks,
    steps: 1,
    seconds: (performance.now() - started) / 1000,
    notes: placement.notes,
  };
}
