// The profile of a subject that has passed: one more probe, which only times. Nothing here can change the verdict.
import { RunnerError, UsageError } from "../errors.ts";
import { type Budget, measure } from "../launch/measure.ts";
import { hasEnded, hasFailed, type Measurements } from "../launch/measurements.ts";
import type { Probe } from "../launch/probe.ts";
import type { Worker } from "../launch/worker.ts";
import type { Attachment } from "../report/model.ts";
import { renderTrace } from "../report/trace.ts";
import { judgeTimings, type Profiled } from "../verdict/stragglers/judge.ts";
import { findProcessFault } from "../verdict/training/crashes.ts";
import type { Checked } from "./training.ts";

interface Timed extends Profiled {
  trace?: string;
  /** The ranks' output, if one of them failed. */
  logs: Attachment[];
}

function whyShort(run: Measurements, steps: number): string[] {
  const progress = `after ${steps} of ${run.probe.steps} steps`;
  if (run.ranks.some(hasFailed)) {
    const fault = findProcessFault(run, () => undefined);
    return [`The profile failed ${progress}, which does not change the verdict. ${fault?.message}`];
  }
  if (steps === run.probe.steps) return [];
  if (run.ranks.every(hasEnded)) return [`The profile ended with the script's training, ${progress}.`];
  return [`The profile ran out of time ${progress}, which does not change the verdict. Raise \`timeout\` for more.`];
}

function judgeProfile(run: Measurements): Timed {
  const steps = Math.min(...run.ranks.map(({ timings }) => timings.length));
  const timings = run.ranks.map((rank) => rank.timings.slice(0, steps));
  const { findings, notes, profile } = judgeTimings(timings);
  const trace =
    profile &&
    renderTrace(
      timings,
      profile.spikes.map(({ step }) => step),
    );
  const cut =
    trace && trace.steps < steps ? [`The trace holds ${trace.steps} steps: the first, and those that spike.`] : [];
  const logs = run.ranks.some(hasFailed) ? run.ranks : [];
  return {
    findings,
    notes: [...whyShort(run, steps), ...notes, ...cut],
    profile,
    trace: trace?.json,
    logs: logs.map(({ rank, log }) => ({ name: `profile-rank-${rank}.log`, content: log })),
  };
}

async function timeSteps(passed: Probe, worker: Worker, budget: Budget): Promise<Timed> {
  // What the verdict changed only to make a comparison exact is undone.
  const probe: Probe = { ...passed, timed: true, precision: "as_written", perSampleNorm: false, backwardScale: 1 };
  try {
    return judgeProfile(await measure(worker, probe, budget, () => false));
  } catch (error) {
    if (!(error instanceof RunnerError || error instanceof UsageError)) throw error;
    return {
      findings: [],
      notes: [`The profile failed, which does not change the verdict. ${error.message}`],
      logs: [],
    };
  }
}

/** `probe` is the one that the verdict rests on, with the number of steps to time. */
export async function addProfile(
  { check, logs }: Checked,
  probe: Probe,
  worker: Worker,
  budget: Budget,
): Promise<Checked> {
  const before = budget.milliseconds;
  const timed: Timed =
    check.status === "pass"
      ? await timeSteps(probe, worker, budget)
      : { findings: [], notes: ["No profile was taken, since the check did not pass."], logs: [] };
  const profiled = {
    ...check,
    findings: [...check.findings, ...timed.findings],
    notes: [...(check.notes ?? []), ...timed.notes],
    seconds: (check.seconds ?? 0) + (before - budget.milliseconds) / 1000,
    profile: timed.profile,
  };
  return { check: profiled, logs: [...logs, ...timed.logs], trace: timed.trace };
}
