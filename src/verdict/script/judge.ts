// The verdict on a script. Its reference is the mean of the gradients that the ranks computed by themselves, which
// checks everything after the backward pass; the loss and the data are audited beside it.
import type { Config } from "../../config/config.ts";
import { UsageError } from "../../errors.ts";
import { type Measurements, ranksSaw } from "../../launch/measurements.ts";
import type { Settings } from "../../launch/probe.ts";
import type { Finding } from "../../report/model.ts";
import { plural } from "../../words.ts";
import { finding } from "../catalogue/index.ts";
import type { Assessment } from "../training/assess.ts";
import type { Assess, Probing, Verdict } from "../training/probing.ts";
import { shardsAlike, zeroGradient } from "../training/proof.ts";
import { batchStatistics, settle } from "../training/settle.ts";
import { appliedSteps } from "../training/steps.ts";
import { auditData, unevenBatches } from "./data.ts";
import { expectAsWritten } from "./expected.ts";
import { auditIdleTensors, nothingTrained, unequalStepCounts } from "./idle.ts";
import { auditLoss } from "./loss.ts";
import { judgeReduction } from "./reduction.ts";
import { blameStandIn, uncheckedCudaPath } from "./stand-ins.ts";

type Choices = Pick<Config, "accept" | "lossWeight" | "ranks">;

const EFFECTS = ["fail", "error", "inconclusive", "accepted", "warning"];

const byEffect = (findings: Finding[]): Finding[] =>
  findings.toSorted((a, b) => EFFECTS.indexOf(a.effect) - EFFECTS.indexOf(b.effect));

const waive = (findings: Finding[], accept: string[]): Finding[] =>
  findings.map((found) => (accept.includes(found.cause) ? { ...found, effect: "accepted" } : found));

/** Why no audit can be made of this probe. */
function obstacles({ fault }: Assessment, raw: Measurements, { accept }: Choices): Finding[] {
  if (ranksSaw(raw, "flat_sharding")) {
    const message =
      "DeepSpeed and FullyShardedDataParallel flatten the parameters, which a script check cannot follow.";
    return [finding("undecidable", message, { remedy: "Check the script with DDP or with fully_shard." })];
  }
  if (fault?.kind === "process") {
    const causes = fault.finding.cause === "collective_mismatch" ? waive(unevenBatches(raw), accept) : [];
    return byEffect([...causes, blameStandIn(fault.finding, raw) ?? fault.finding]);
  }
  const idle = fault?.kind === "overflow" ? undefined : nothingTrained(raw);
  return idle ? [...unequalStepCounts(raw), idle] : [];
}

function* audit(main: Assessment, raw: Measurements, choices: Choices, assess: Assess): Probing<Verdict> {
  const reduction = yield* judgeReduction(main, raw, assess);
  const zero = zeroGradient(appliedSteps(raw), 1e-12);
  const blind = zero || appliedSteps(raw).length === 0;
  const loss = blind ? { findings: [], notes: [] } : yield* auditLoss(raw, reduction.factor, choices.lossWeight);
  const data = yield* auditData(raw);
  const idle = auditIdleTensors(raw);
  // Passes that were lost or left over also distort what the data checks see.
  const misused = loss.findings.filter(({ cause }) => cause === "gradient_incomplete" || cause === "stale_gradient");
  // A gradient that is edited after the backward pass may be given other weights than the loss's.
  const edited = reduction.findings.some(({ cause }) => cause === "undecidable");
  const audited = [...misused, ...data.findings, ...unequalStepCounts(raw), ...(edited ? [] : loss.findings)];
  // A fault in the reduction ends the comparison of later steps, so it cannot be accepted.
  const waived = waive([...new Set(audited)], choices.accept);
  const findings = [...idle.findings, ...reduction.findings, ...waived, ...batchStatistics(raw)];
  const failed = findings.some(({ effect }) => effect === "fail");
  const unproven = failed ? undefined : (zero ?? shardsAlike(appliedSteps(raw)));
  const notes = [loss, data, reduction, idle].flatMap((part) => part.notes);
  return { findings: unproven ? [unproven, ...findings] : findings, run: reduction.run, notes };
}

function spawningSettings(settings: Settings, processes: number, choices: Choices): Settings {
  if (processes === settings.ranks || (choices.ranks === undefined && processes > 1 && !settings.spawns)) {
    return { ...settings, ranks: processes, spawns: true };
  }
  throw new UsageError(
    `The script starts ${plural(processes, "process")} itself, but the check has ${settings.ranks} ranks. Make them agree.`,
  );
}

export function* judgeScript(settings: Settings, choices: Choices, assess: Assess): Probing<Verdict> {
  const probes: (Assessment & { raw: Measurements })[] = [];
  // Folded gradients are small, so every rank's is compared at once.
  const main = yield* settle({ ...settings, everyRank: true }, (raw) => {
    const assessment = raw.spawns === undefined ? assess(expectAsWritten(raw, () => 1)) : { run: raw };
    probes.push({ ...assessment, raw });
    return assessment;
  });
  const raw = probes.find(({ run }) => run === main.run)?.raw ?? main.run;
  if (raw.spawns !== undefined)
    return yield* judgeScript(spawningSettings(settings, raw.spawns, choices), choices, assess);
  const stopped = obstacles(main, raw, choices);
  if (stopped.length > 0) return { findings: stopped, run: raw, notes: [] };
  const verdict = yield* audit(main, raw, choices, assess);
  const [first] = probes;
  const crashed = first?.fault?.kind === "process" ? uncheckedCudaPath(first.fault.finding, first.raw) : [];
  return { ...verdict, findings: byEffect([...verdict.findings, ...crashed]) };
}
