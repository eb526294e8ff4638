// Explains a native run that did not finish: which stage broke, on which rank, and whether that is a reason to skip.
import { constants } from "node:os";
import { ofType } from "../../launch/messages.ts";
import {
  NATIVE_STAGES,
  type Native,
  type NativeMessage,
  type NativeRequest,
  type NativeStage,
} from "../../launch/native-messages.ts";
import type { Finding } from "../../report/model.ts";
import { onRanks } from "../../words.ts";
import { type Cause, finding } from "../catalogue/index.ts";
import { type NativeSkip, skipFor } from "./skips.ts";
import { STAGE_NAMES } from "./stages.ts";

const REFERENCE = -1;
const STARTING: NativeStage[] = ["rendezvous", "send_receive"];
const GPU_TAKEN = /CUDA_ERROR_(DEVICE_UNAVAILABLE|OUT_OF_MEMORY)/;
const PEER_LOST = /remote process exited/;
const DRIVER_TOO_OLD = /driver version is insufficient|CUDA_ERROR_UNSUPPORTED_PTX_VERSION/;

export interface Breakdown {
  stage: NativeStage;
  finding: Finding;
}

function causeOfError(stage: NativeStage, onGpus: boolean): Cause {
  if (stage === "device") return onGpus ? "gpu_unusable" : "native_crashed";
  return stage === "step" || stage === "compare" ? "native_crashed" : "communication_failed";
}

function describeDeath({ code, signal }: Native<"exited">): string {
  if (signal === undefined) return `exited with code ${code}`;
  const name = Object.entries(constants.signals).find(([, number]) => number === signal)?.[0];
  return `was killed by ${name ?? `signal ${signal}`}`;
}

/** A rank that gives up makes its peers fail too, and they may notice before it does. */
function findRootError(failures: Native<"failed">[]): Native<"failed"> | undefined {
  if (failures.some(({ first, timedOut }) => first && timedOut)) return undefined;
  const errors = failures.filter(({ timedOut }) => !timedOut).sort((a, b) => Number(b.first) - Number(a.first));
  return errors.find(({ error }) => !PEER_LOST.test(error)) ?? errors[0];
}

/** A death outranks an error, since it causes errors on other ranks. */
export function findBreakdown(request: NativeRequest, messages: NativeMessage[]): Breakdown | undefined {
  const reached = new Map(ofType(messages, "entered").map(({ rank, stage }) => [rank, stage]));
  const stageOf = (rank: number): NativeStage => reached.get(rank) ?? (rank === REFERENCE ? "step" : "device");
  const exits = ofType(messages, "exited");
  const failures = ofType(messages, "failed");
  const blame = (cause: Cause, rank: number, what: string, why = ""): Breakdown => {
    const who = rank === REFERENCE ? "The reference" : `Rank ${rank}`;
    const message = `${who} of the native check ${what} in ${STAGE_NAMES[stageOf(rank)]}. ${why}`.trim();
    const detail = exits.find((exit) => exit.rank === rank)?.log.trim() || undefined;
    const ranks = rank === REFERENCE ? undefined : [rank];
    return { stage: stageOf(rank), finding: finding(cause, message, { ranks, detail }) };
  };

  const death = exits.find(
    ({ rank, code, killed }) => code !== 0 && !killed && !failures.some((failure) => failure.rank === rank),
  );
  if (death) return blame("native_crashed", death.rank, describeDeath(death));
  const error = findRootError(failures);
  if (error) return blame(causeOfError(stageOf(error.rank), request.gpuCount > 0), error.rank, "failed", error.error);

  const everyone = Array.from({ length: request.ranks }, (_, rank) => rank);
  const stage = NATIVE_STAGES.find((candidate) => everyone.some((rank) => stageOf(rank) === candidate));
  if (stage === undefined || stage === "done") return undefined;
  // Ranks that were only waiting gave up by themselves; one that had to be killed was stuck outside any wait.
  const stuck = everyone.filter((rank) => exits.some((exit) => exit.rank === rank && exit.killed));
  const behind = everyone.filter((rank) => stageOf(rank) === stage);
  const ranks = behind.some((rank) => stuck.includes(rank)) ? behind.filter((rank) => stuck.includes(rank)) : behind;
  const seconds = stage === "step" || stage === "compare" ? request.timeoutSeconds : request.startSeconds;
  const message = `The native check was still in ${STAGE_NAMES[stage]} on ${onRanks(ranks)} after ${seconds} s.`;
  const detail = exits.find((exit) => exit.rank === ranks[0])?.log.trim() || undefined;
  return { stage, finding: finding("native_timeout", message, { ranks, detail }) };
}

/** Some breakdowns only show that the check cannot run here, and are no fault of the runner. */
export function skipInstead(request: NativeRequest, { stage, finding }: Breakdown): NativeSkip | undefined {
  if (request.gpuCount === 0) return undefined;
  const { cause, message, detail } = finding;
  if (DRIVER_TOO_OLD.test(`${message}\n${detail}`)) return skipFor("driver_too_old", message);
  if (stage === "nccl" && cause === "communication_failed") return skipFor("no_nccl", message);
  // NCCL connects each algorithm on its first use, so an error in any collective can be a failure to connect.
  const cannotConnect = STARTING.includes(stage) || cause === "communication_failed";
  const cannotStart = cannotConnect || (stage === "device" && GPU_TAKEN.test(message));
  return request.gpuCount < request.ranks && cannotStart ? skipFor("too_few_gpus", message) : undefined;
}
