// One case or script check: runs the probes that its verdict asks for.
import { realpathSync } from "node:fs";
import type { Config } from "../config/config.ts";
import { RunnerError } from "../errors.ts";
import type { Host } from "../host.ts";
import { measure } from "../launch/measure.ts";
import { hasFailed, type Measurements } from "../launch/measurements.ts";
import type { Probe, Settings } from "../launch/probe.ts";
import type { Worker } from "../launch/worker.ts";
import { findFallback } from "../plan/fallback.ts";
import { findGpuRequirement, type Placement } from "../plan/plan.ts";
import { firstProbe, type Subject } from "../plan/subjects.ts";
import type { Attachment, Check } from "../report/model.ts";
import { judgeWithoutLeftovers } from "../verdict/script/checkpoints.ts";
import { judgeScript } from "../verdict/script/judge.ts";
import { assess } from "../verdict/training/assess.ts";
import { judgeCase } from "../verdict/training/case.ts";
import { toCheck } from "../verdict/training/check.ts";
import type { Explain } from "../verdict/training/crashes.ts";
import { findHang } from "../verdict/training/hangs.ts";
import { blameSets } from "../verdict/training/sets.ts";

export interface Checked {
  check: Check;
  logs: Attachment[];
  /** The profile's, as JSON. */
  trace?: string;
}

function logsOf({ ranks, reference }: Measurements): Attachment[] {
  const logs = ranks.map(({ rank, log }) => ({ name: `rank-${rank}.log`, content: log }));
  return [...logs, { name: "reference.log", content: reference.log }];
}

export async function checkTraining(
  subject: Subject,
  config: Config,
  place: (ranks?: number) => Placement,
  worker: Worker,
  host: Host,
): Promise<Checked> {
  const first = firstProbe(subject, config, place());
  const budget = { milliseconds: 1000 * config.timeout };
  // The catalogue of log signatures is large, and only a crash needs it.
  let explain: Explain = () => undefined;
  const assessRun = (run: Measurements) => assess(run, explain);
  const judge = (settings: Settings) =>
    blameSets(settings, (own) =>
      first.kind === "case" ? judgeCase(own, config.accept, assessRun) : judgeScript(own, config, assessRun),
    );
  const judging = judgeWithoutLeftovers(first, judge);
  let next = judging.next();
  for (let count = 1; !next.done; count++) {
    const settings: Settings = next.value;
    const { rankEnv, gpuCount } = place(settings.ranks);
    const probe: Probe = { ...first, ...settings, rankEnv, gpuCount };
    host.progress(`Checking ${subject.label} on ${probe.ranks} ranks${count > 1 ? ` (probe ${count})` : ""}`);
    const run = await measure(worker, probe, budget, (soFar) => findHang(soFar) !== undefined);
    const fallback = findFallback(run, place(settings.ranks));
    if (fallback) {
      const requirement = fallback.apply(place()).device === "cpu" && findGpuRequirement(config);
      if (requirement)
        throw new RunnerError("gpu_required", `${fallback.reason} A GPU is needed, since ${requirement}.`);
      return checkTraining(subject, config, (ranks) => fallback.apply(place(ranks)), worker, host);
    }
    host.sources?.(run.sources);
    if ([...run.ranks, run.reference].some(hasFailed))
      explain = (await import("../verdict/log/explain.ts")).explainText;
    next = judging.next(run);
  }
  const { run } = next.value;
  const seconds = config.timeout - budget.milliseconds / 1000;
  const verdict = { ...next.value, notes: [...next.value.notes, ...subject.notes] };
  const check = { ...toCheck(verdict, place(run.probe.ranks), realpathSync(config.workingDirectory)), seconds };
  if (config.profile === undefined) return { check, logs: logsOf(run) };
  host.progress(`Profiling ${subject.label}`);
  const { addProfile } = await import("./profile.ts");
  return addProfile({ check, logs: logsOf(run) }, { ...run.probe, steps: config.profile }, worker, budget);
}
