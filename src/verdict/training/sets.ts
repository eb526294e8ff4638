// Faults that come from the order of a Python set, which differs from process to process.
import { anyoneSaw, type Measurements } from "../../launch/measurements.ts";
import type { Settings } from "../../launch/probe.ts";
import { type Finding, statusOf } from "../../report/model.ts";
import { listed } from "../../words.ts";
import type { Probing, Verdict } from "./probing.ts";
import { at, lineOf } from "./sites.ts";

const linesOf = ({ setOrders }: Measurements): string[] => [...new Set(setOrders.map(lineOf))];

/** In brackets. No line is known in compiled code or in a loader's workers. */
export const setLines = (run: Measurements): string => (run.setOrders.length > 0 ? ` (${listed(linesOf(run))})` : "");

const passes = ({ findings }: Verdict): boolean => statusOf(findings) === "pass";
const ranOutOfTime = ({ findings }: Verdict): boolean => findings.some(({ cause }) => cause === "timeout");

function blamed(found: Finding, run: Measurements): Finding {
  return {
    ...found,
    message: `${found.message} This goes away when all ranks take a set in one order${setLines(run)}.`,
    remedy: "Go through sorted(...) of that set: each Python process orders a set of strings in its own way.",
    // Of several sets, the probes do not show which is at fault.
    ...(linesOf(run).length === 1 ? at(run.setOrders[0]) : {}),
  };
}

/** Runs `judge`, and points at a set if its order alone keeps the subject from passing. */
export function* blameSets(settings: Settings, judge: (settings: Settings) => Probing<Verdict>): Probing<Verdict> {
  const verdict = yield* judge(settings);
  if (passes(verdict) || ranOutOfTime(verdict) || !anyoneSaw(verdict.run, "sets_rewritten")) return verdict;
  const asWritten = yield* judge({ ...settings, sets: "as_written" });
  if (!passes(asWritten)) return ranOutOfTime(asWritten) ? verdict : asWritten;
  // Two files may rely on one order within a process, which rewriting only one of them breaks.
  const confirmed = yield* judge({ ...settings, sets: "apart_in_every_file" });
  if (passes(confirmed)) return confirmed;
  return { ...verdict, findings: verdict.findings.map((found, index) => (index ? found : blamed(found, verdict.run))) };
}
