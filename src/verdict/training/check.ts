// A verdict on a case or a script, as a check of the report.
import { isAbsolute, relative } from "node:path";
import { type Measurements, ranksSaw } from "../../launch/measurements.ts";
import type { Placement } from "../../plan/plan.ts";
import { type Check, type Finding, severity, statusOf, type TensorResult } from "../../report/model.ts";
import { substitutionNotes } from "./notes.ts";
import type { Verdict } from "./probing.ts";
import { appliedSteps } from "./steps.ts";
import { tensorResults } from "./updates.ts";

const WORST_TENSORS = 5;
const MOST_NAMES = 50;

/** Of the first step that went wrong, or of all if none did. Each tensor appears once. */
function worstTensors({ run, findings }: Verdict): TensorResult[] {
  const failed = findings.find(({ effect }) => effect === "fail");
  const results = appliedSteps(run)
    .filter(({ number }) => !failed || number === failed.step)
    .flatMap(tensorResults)
    .filter(({ quantity }) => run.probe.backwardScale === 1 || quantity === "gradient")
    .sort((a, b) => severity(b) - severity(a));
  // A fault in a script's loss or data leaves every tensor matching, and listing them would read as a pass.
  if (failed && results.every((result) => severity(result) <= 1)) return [];
  const worst = new Map<string, TensorResult>();
  for (const result of results) {
    if (worst.size < WORST_TENSORS && !worst.has(result.name)) worst.set(result.name, result);
  }
  return [...worst.values()];
}

/** A script chooses its own device and backend, whatever the placement offers. */
function describeExecution(run: Measurements, placement: Placement): Pick<Placement, "label" | "backend" | "notes"> {
  const hasTrained = run.ranks.some(({ start }) => start);
  if (placement.device === "cpu" || !hasTrained) return placement;
  if (!ranksSaw(run, "cuda_parameters")) {
    return { label: "CPU", backend: "gloo", notes: ["The code kept its model on the CPU, so no GPU was tested."] };
  }
  if (placement.backend === "gloo" || ranksSaw(run, "nccl_group")) return placement;
  return { label: placement.label, backend: "gloo", notes: ["The code created no NCCL group, so NCCL went untested."] };
}

/** `folder` is the working directory's real path, by which Python names the files in it. */
export function toCheck(verdict: Verdict, placement: Placement, folder: string): Check {
  const { run } = verdict;
  const execution = describeExecution(run, placement);
  const shorten = (text: string): string => text.replaceAll(`${folder}/`, "");
  const withRelativePaths = ({ location, tensors, detail, ...found }: Finding): Finding => ({
    ...found,
    message: shorten(found.message),
    detail: detail && shorten(detail),
    tensors: tensors?.slice(0, MOST_NAMES),
    location: location && isAbsolute(location.file) ? { ...location, file: relative(folder, location.file) } : location,
  });
  return {
    kind: run.probe.kind,
    status: statusOf(verdict.findings),
    findings: verdict.findings.map(withRelativePaths),
    device: execution.label,
    backend: execution.backend,
    ranks: run.probe.ranks,
    steps: new Set(appliedSteps(run).map(({ number }) => number)).size,
    batchSize: run.batch?.size,
    tensors: worstTensors(verdict),
    notes: [...verdict.notes, ...substitutionNotes(run), ...execution.notes].map(shorten),
  };
}
