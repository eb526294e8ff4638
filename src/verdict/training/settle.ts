// Takes away, one probe at a time, each thing that may make correct code differ from its reference.
import type { Raised } from "../../launch/events.ts";
import { anyoneSaw, hasFailed, type Measurements, ranksSaw } from "../../launch/measurements.ts";
import type { Settings } from "../../launch/probe.ts";
import type { Finding } from "../../report/model.ts";
import { finding } from "../catalogue/index.ts";
import { type Assessment, needsEveryRank } from "./assess.ts";
import type { Assess, Probing } from "./probing.ts";
import { clipsOf, type Step } from "./steps.ts";

export interface Settled extends Assessment {
  /** The probe in the code's own precision, if a wider one replaced it. */
  narrow?: Assessment;
}

/** An error below this may be a ReLU, a max-pool or a top-k that flipped on a rounding difference. */
const MARGINAL = { gradient: 0.03, update: 0.1 };
/** Far below any clipping threshold even under a loss scale, and a power of two, so that it rounds nothing. */
const TINY = 2 ** -30;
const DEVICE_MISMATCH = /on the same device/;

function* probe(settings: Settings, assess: Assess): Probing<Assessment> {
  const first = assess(yield settings);
  return needsEveryRank(first) ? assess(yield { ...settings, everyRank: true }) : first;
}

const mayBeNumerical = ({ fault }: Assessment): boolean =>
  ["gradient", "update", "overflow"].includes(fault?.kind ?? "");

/** A probe that we changed must not have its crash blamed on the code. */
function* changed(from: Assessment, change: Partial<Settings>, what: string, assess: Assess): Probing<Assessment> {
  const next = yield* probe({ ...from.run.probe, ...change }, assess);
  if (next.fault?.kind !== "process" || next.fault.finding.cause !== "rank_crashed") return next;
  const { message, detail, location } = next.fault.finding;
  const why = `The gradient differs from the reference, and the rerun ${what} that would tell why failed. ${message}`;
  const remedy = "Make the step work that way too, or check it in that form.";
  return {
    run: from.run,
    fault: { kind: "process", finding: finding("undecidable", why, { detail, location, remedy }) },
  };
}

function* withoutRounding(from: Assessment, assess: Assess): Probing<Assessment> {
  const { fault, run } = from;
  const marginal = (fault?.kind === "gradient" || fault?.kind === "update") && fault.error < MARGINAL[fault.kind];
  if (!marginal || run.probe.precision === "float64" || run.probe.kind === "script") return from;
  const wide = yield* probe({ ...run.probe, precision: "float64" }, assess);
  // Not all code runs in float64. A flip does not survive other data either.
  const again =
    wide.fault?.kind === "process" ? yield* probe({ ...run.probe, seed: run.probe.seed + 1 }, assess) : wide;
  const outOfTime = again.fault?.kind === "process" && again.fault.finding.cause === "timeout";
  return again.fault && !outOfTime ? from : again;
}

/** It is the check that moves a case to the GPU. The same error in the code that the case imports is that code's own. */
function assumesCpu({ probe, ranks, reference }: Measurements): boolean {
  const isInCase = (error?: Raised) =>
    DEVICE_MISMATCH.test(error?.message ?? "") && error?.site?.file.endsWith(probe.target);
  return probe.kind === "case" && !probe.defaultDevice && [...ranks, reference].some(({ error }) => isInCase(error));
}

export function* settle(settings: Settings, assess: Assess): Probing<Settled> {
  let now = yield* probe(settings, assess);
  let narrow: Assessment | undefined;
  if (assumesCpu(now.run)) now = yield* probe({ ...settings, defaultDevice: true }, assess);
  if (now.fault?.kind === "process" && now.run.ranks.some(hasFailed) && ranksSaw(now.run, "cuda_pretended")) {
    // The code's GPU path may need what no CPU has; it asked, so it has another.
    const honest = yield* probe({ ...settings, pretendCuda: false }, assess);
    if (honest.fault?.kind !== "process" && honest.run.comparisons.length > 0) now = honest;
  }
  if (mayBeNumerical(now) && now.run.probe.precision === "as_written" && anyoneSaw(now.run, "reduced_precision")) {
    narrow = now;
    now = yield* changed(now, { precision: "float32" }, "in float32", assess);
  }
  now = yield* withoutRounding(now, assess);
  const mixes = ranksSaw(now.run, "batch_norm") || ranksSaw(now.run, "sync_batch_norm");
  if (now.fault?.kind === "gradient" && mixes && now.run.probe.kind === "case" && !now.run.probe.perSampleNorm) {
    now = yield* changed(now, { perSampleNorm: true }, "without batch statistics", assess);
    now = yield* withoutRounding(now, assess);
  }
  return { ...now, narrow };
}

/** The step whose fault may be clipping's: a wrong gradient, or gradients that differ between ranks that clip. */
export function suspectOfClipping({ fault }: Assessment): Step | undefined {
  if (fault?.kind === "gradient") return fault.step;
  const unsynced = fault?.kind === "certain" && fault.finding.cause === "gradient_not_synced" ? fault.step : undefined;
  return unsynced && clipsOf(unsynced).length > 0 ? unsynced : undefined;
}

/** The same probe with gradients too small for any clipping to act, however it is written. */
export function unclipped({ probe }: Measurements): Settings {
  return { ...probe, backwardScale: TINY, precision: probe.precision === "float64" ? "float64" : "float32" };
}

export function batchStatistics(run: Measurements): Finding[] {
  const local = ranksSaw(run, "batch_norm");
  if (!(run.probe.kind === "case" ? run.probe.perSampleNorm : local)) return [];
  const over = local ? "each rank's own samples" : "each microbatch";
  const message = `BatchNorm takes its statistics over ${over}, so the gradient is not that of one large batch. Everything else was still checked.`;
  return [finding("batch_statistics", message)];
}
