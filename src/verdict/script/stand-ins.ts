// Crashes that only the check's own stand-ins can have caused, which are not the script's fault.
import type { Measurements, RankRecord } from "../../launch/measurements.ts";
import type { Finding } from "../../report/model.ts";
import { finding } from "../catalogue/index.ts";

const NEEDS_GPU =
  /\bcuda|nvidia|nvml|nccl|triton|\bgpus?\b|non-CPU|'CPU' backend|\b(on|for) (the )?CPU|not implemented for '(Half|BFloat16)'|Gloo.* not support|'(types\.)?SimpleNamespace' object/i;
const ASSERTS_DEVICE = /^\s*assert .*(cuda|device|nccl)/m;
const LOADER_WORKER_EXITED = /DataLoader worker .* exited/;

const innermostFrame = (traceback: string): string => traceback.slice(traceback.lastIndexOf('  File "'));

function needsGpu({ error, log }: RankRecord): boolean {
  if (!error) return false;
  // A script that exits with a code, or its spawned loader worker, has printed its reason.
  const hasPrinted = /^SystemExit: \d+$/.test(error.message) || LOADER_WORKER_EXITED.test(error.message);
  const reason = hasPrinted ? log.slice(0, log.lastIndexOf(error.traceback.slice(0, 200))).slice(-300) : error.message;
  const mistyped = /^(Name|Key|Type|FileNotFound)Error/.test(error.message);
  return (!mistyped && NEEDS_GPU.test(reason ?? "")) || ASSERTS_DEVICE.test(innermostFrame(error.traceback));
}

function excuse(rank: RankRecord, run: Measurements): [string, string] | undefined {
  if (run.probe.device === "cpu" && needsGpu(rank)) {
    return ["The script needs a real GPU", "Run the check on a GPU runner, or give arguments that avoid this code."];
  }
  if (rank.seen.has("gpus_shared") && ASSERTS_DEVICE.test(innermostFrame(rank.error?.traceback ?? ""))) {
    return ["The script needs a GPU for each rank", "Use a runner with that many GPUs, or lower `ranks`."];
  }
  return undefined;
}

/** The finding to report in place of a crash's, if the crash is the check's own doing. */
export function blameStandIn(crash: Finding, run: Measurements): Finding | undefined {
  const rank = crash.cause === "undecidable" ? undefined : run.ranks[crash.ranks?.[0] ?? -1];
  const [reason, remedy] = (rank && excuse(rank, run)) ?? [];
  const { detail, location, ranks } = crash;
  return reason
    ? finding("undecidable", `${reason}. ${crash.message}`, { detail, location, ranks, remedy })
    : undefined;
}

/** The script passed when told that there is no CUDA, after crashing when told that there is. */
export function uncheckedCudaPath(crash: Finding, run: Measurements): Finding[] {
  if (crash.cause === "undecidable" || blameStandIn(crash, run)) return [];
  const message = `The script's CUDA path crashes on this CPU, for a reason that a GPU may share. ${crash.message}`;
  const remedy = "Fix the error, or run the check on a GPU runner. The script's CPU path was checked.";
  return [finding("undecidable", message, { detail: crash.detail, location: crash.location, remedy })];
}
