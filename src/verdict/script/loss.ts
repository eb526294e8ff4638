// Audits a script's loss: does every item count equally, and does each step's loss weigh 1 in all?
import { type Measurements, ranksSaw } from "../../launch/measurements.ts";
import type { Finding } from "../../report/model.ts";
import { figure, listed } from "../../words.ts";
import { finding } from "../catalogue/index.ts";
import type { Probing } from "../training/probing.ts";
import { lineOf } from "../training/sites.ts";
import { appliedSteps, evidenceOf, type Step } from "../training/steps.ts";
import { unevenItemWeights } from "../training/terms.ts";
import type { Audit, Factor } from "./audit.ts";
import { gathers, judgeGathered, splitsOneLoss } from "./gathered.ts";
import { judgeCached, judgeDryRun, judgeErased, judgeLeftOver, losesOnlyEpochEnds } from "./passes.ts";
import { judgeScale } from "./scale.ts";
import { type Weighed, weigh } from "./weights.ts";

function weightNote({ terms }: Weighed): string {
  const weights = terms.map(
    ({ group, weight }) => `${figure(weight)} (${group.term.name} at ${lineOf(group.term.site) || "a library's line"})`,
  );
  const counted = [...new Set(weights)].map((text) => {
    const uses = weights.filter((other) => other === text).length;
    return uses > 1 ? `${uses} of ${text}` : text;
  });
  return `Total weight of each loss term: ${listed(counted, 6)}.`;
}

function lossNotes(weighed: Weighed[]): string[] {
  const groups = weighed.flatMap(({ terms }) => terms.map(({ group }) => group));
  const opaque = groups.some(({ term }) => term.reduction === "other");
  const varied = groups.some(({ uses }) => new Set(uses.map(({ counts }) => counts[0])).size > 1);
  const constant = weighed.some(({ step }) => gathers(step, "constant") && !splitsOneLoss(step));
  return [
    // One for each optimizer that has a loss of its own.
    ...new Set(weighed.filter(({ step }) => step.number === 1).map(weightNote)),
    opaque && "A loss term is neither a mean nor a sum, so the weighting of its items was not checked.",
    !varied && !opaque && "Every microbatch held equally many items, so weighting by item count went untested.",
    losesOnlyEpochEnds(weighed.map(({ step }) => step)) &&
      "Microbatches after an epoch's last full window are cleared unused; that was taken as drop_last is.",
    constant && "The loss uses gathered features that were detached first; that was taken to be deliberate.",
    "Not checked: whether the loss, optimizer and schedule are the ones you intend, or whether the loss couples samples within a rank, as a contrastive one may. A case checks these.",
  ].filter((note) => note !== false);
}

/** A user of the Trainer may have written no loss at all, so the usual remedy leads nowhere. */
function withTrainerRemedy(found: Finding | undefined, run: Measurements): Finding | undefined {
  if (found?.cause !== "gradient_scale" || !ranksSaw(run, "trainer_leaves_division")) return found;
  const remedy =
    "The Trainer sees **kwargs in this model's forward, and leaves it to the loss to divide by num_items_in_batch. Divide a summed loss by that, or set `model.accepts_loss_kwargs = False` before creating the Trainer.";
  return { ...found, remedy: `${remedy} In a loss of your own: ${found.remedy}` };
}

/** `stated` is the `loss-weight` option. */
export function* auditLoss(run: Measurements, factor: Factor, stated?: number): Probing<Audit> {
  const steps = appliedSteps(run);
  const target = stated ?? 1;
  const misused =
    judgeErased(steps, factor, target) ?? judgeLeftOver(steps) ?? judgeDryRun(steps) ?? judgeCached(steps);
  if (misused) return { findings: [misused], notes: ["The loss's scale and weighting were not checked."] };
  const weighStep = (step: Step): Weighed | undefined => {
    const plain = weigh(step, factor(step), target);
    return splitsOneLoss(step) && !plain?.right ? weigh(step, factor(step) / step.ranks.length, target) : plain;
  };
  const weighed = steps.flatMap((step) => weighStep(step) ?? []);
  if (weighed.length === 0) {
    const message = "The backward pass does not start from a scalar loss, so its scale could not be checked.";
    return { findings: [finding("undecidable", message, steps[0] && evidenceOf(steps[0]))], notes: [] };
  }
  const findings = [
    withTrainerRemedy(yield* judgeScale(weighed, run, stated), run),
    steps.flatMap((step) => judgeGathered(step, factor(step), target) ?? [])[0],
    steps.flatMap((step) => unevenItemWeights(step) ?? [])[0],
  ];
  return { findings: findings.filter((found) => found !== undefined), notes: lossNotes(weighed) };
}
