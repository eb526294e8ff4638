// Runs one probe until its outcome is known, and no longer.
import { RunnerError } from "../errors.ts";
import type { Message } from "./events.ts";
import { emptyMeasurements, hasEnded, hasFailed, type Measurements, record, stopSeekingEpoch } from "./measurements.ts";
import type { Probe } from "./probe.ts";
import type { Worker } from "./worker.ts";

/** The first error to arrive is often an innocent peer's. This also covers one report of every rank's collectives. */
const GRACE_MS = 350;
/** Importing libraries and stopping ranks are not the subject's doing, so they have a limit of their own. */
const WORKER_MS = 300_000;
/** Python's fault handler on a crash in our own read of torch's flight record, which torch does without a lock. */
const CRASH_IN_WATCH = /^Current thread .*\n +File ".*ddp_worker\/private\.py", line \d+ in flight_record$/m;

function within(message: Promise<Message>, milliseconds: number): Promise<Message | undefined> {
  let timer: NodeJS.Timeout;
  const late = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => resolve(undefined), milliseconds);
  });
  return Promise.race([message, late]).finally(() => clearTimeout(timer));
}

/** Skips to the worker's answer of this type. */
async function answer<Type extends Message["type"]>(worker: Worker, type: Type, first = worker.next()) {
  for (let next = first; ; next = worker.next()) {
    const message = await within(next, WORKER_MS);
    if (!message) throw new RunnerError("worker_lost", "The Python process that starts the ranks stopped answering.");
    if (message.type === type) return message as Extract<Message, { type: Type }>;
  }
}

/** How much longer the probe is worth waiting for, once that is bounded. */
function patience(measurements: Measurements): number {
  const { ranks, reference } = measurements;
  const ended = ranks.every(hasEnded);
  if (measurements.spawns !== undefined || measurements.needsCompiler) return 0;
  if (ranks.some(hasFailed)) return ended ? 0 : GRACE_MS;
  // With no reference to read them, ranks fail to send or wait for ever.
  if (reference.exit) return GRACE_MS;
  if (ended && (reference.done || reference.error) && measurements.nextEpoch !== "awaited") return 0;
  return Number.POSITIVE_INFINITY;
}

/** What remains of the check's time limit. Each probe takes its share off. */
export type Budget = { milliseconds: number };
type IsHung = (measurements: Measurements) => boolean;

async function attempt(worker: Worker, probe: Probe, budget: Budget, isHung: IsHung): Promise<Measurements> {
  const measurements = emptyMeasurements(probe);
  worker.send({ type: "start", probe });
  const { sources, cudaBuild } = await answer(worker, "started");
  Object.assign(measurements, { sources, cudaBuild });
  const limit = performance.now() + budget.milliseconds;
  let enough = Number.POSITIVE_INFINITY;
  let hung = Number.POSITIVE_INFINITY;
  const remaining = (): number => Math.min(limit, enough, hung) - performance.now();
  let next = worker.next();
  while (remaining() > 0) {
    const message = await within(next, remaining());
    if (!message) continue;
    next = worker.next();
    if (message.type === "event") record(measurements, message.source, message.event);
    enough = Math.min(enough, performance.now() + patience(measurements));
    if (message.type === "event" && message.event.type === "collectives") {
      const isStuck = isHung(measurements) || isHung({ ...measurements, ranks: measurements.seekingRanks });
      hung = isStuck ? Math.min(hung, performance.now() + GRACE_MS) : Number.POSITIVE_INFINITY;
    }
  }
  if (measurements.nextEpoch === "awaited" && performance.now() >= limit) measurements.timedOutBeforeEpoch = true;
  stopSeekingEpoch(measurements);
  budget.milliseconds = limit - performance.now();
  worker.send({ type: "stop" });
  const { logs } = await answer(worker, "stopped", next);
  for (const rank of measurements.ranks) rank.log = logs[rank.rank] ?? "";
  measurements.reference.log = logs.reference ?? "";
  return measurements.needsCompiler ? attempt(worker, { ...probe, compiler: true }, budget, isHung) : measurements;
}

/** A rank that dies in our watch of it says nothing about the subject, so the probe gets a second attempt. */
export async function measure(worker: Worker, probe: Probe, budget: Budget, isHung: IsHung): Promise<Measurements> {
  const { milliseconds } = budget;
  for (let again = false; ; again = true) {
    const measurements = await attempt(worker, probe, budget, isHung);
    const victim = measurements.ranks.find(({ log }) => CRASH_IN_WATCH.test(log));
    if (!victim) return measurements;
    if (again) throw new RunnerError("worker_lost", "torch crashed twice as its flight record was read.", victim.log);
    budget.milliseconds = milliseconds;
  }
}
