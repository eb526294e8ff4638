// Backward passes that an optimizer step should have used and did not, or used and should not have.
import type { Backward } from "../../launch/events.ts";
import type { Finding } from "../../report/model.ts";
import { finding } from "../catalogue/index.ts";
import { erasedMicrobatch } from "../training/gradients.ts";
import { at, lineOf } from "../training/sites.ts";
import { backwardsOf, evidenceOf, microbatchesOf, type Step, wasCleared } from "../training/steps.ts";
import type { Factor } from "./audit.ts";
import { weigh } from "./weights.ts";

/** A pass over a batch that a kept pass repeats only explored, as sharpness-aware and adversarial training do. */
function lostPasses({ first }: Step): Backward[] {
  const kept = microbatchesOf(first);
  return backwardsOf(first).filter(
    (pass) => wasCleared(pass) && !(pass.batch && kept.some((b) => b.batch === pass.batch)),
  );
}

const losing = (steps: Step[]): Step[] => steps.filter((step) => lostPasses(step).length > 0);

const sharesLine = (pass: Backward, others: Backward[]): boolean =>
  others.some((other) => lineOf(other.site) === lineOf(pass.site));

/** Whether the only passes lost are those after an epoch's last full window, which is `drop_last` by another name. */
export function losesOnlyEpochEnds(steps: Step[]): boolean {
  const epochOf = (step?: Step) => step?.first.script?.epoch?.number ?? Number.NaN;
  const isEnd = (step: Step): boolean =>
    epochOf(step) > epochOf(steps.findLast(({ number }) => number < step.number)) &&
    lostPasses(step).length < microbatchesOf(step.first).length;
  const erasing = losing(steps);
  return erasing.length > 0 && erasing.every(isEnd);
}

/** A pass whose gradient is cleared may be a warm-up or a measurement, unless it looks like the step's others. */
export function judgeErased(steps: Step[], factor: Factor, target: number): Finding | undefined {
  const erasing = losesOnlyEpochEnds(steps) ? [] : losing(steps);
  const later = erasing.find(({ number }) => number > 1);
  const warmsUp = !later && steps.some(({ number }) => number > 1);
  for (const step of warmsUp ? [] : erasing) {
    const kept = microbatchesOf(step.first);
    const rightWith = (passes: typeof backwardsOf) => weigh(step, factor(step), target, passes)?.right;
    const completes = !rightWith(microbatchesOf) && rightWith(backwardsOf);
    if (kept.length === 0 || completes || lostPasses(step).some((pass) => sharesLine(pass, kept))) {
      return erasedMicrobatch(step);
    }
  }
  const message = "A backward pass's gradient is cleared unused, which may be deliberate.";
  return later && finding("undecidable", message, { step: later.number, ...at(lostPasses(later)[0]?.site) });
}

/** As in GradCache: the loss's own pass stops at the model's outputs, and later ones hand its gradient on. */
export function judgeCached(steps: Step[]): Finding | undefined {
  const lossPass = ({ first }: Step) => backwardsOf(first).find(({ empty, terms }) => empty && terms.length > 0);
  const handsOn = ({ terms }: Backward): boolean => terms.every(({ reduction }) => reduction !== "mean");
  const step = steps.find((one) => lossPass(one) && microbatchesOf(one.first).every(handsOn));
  if (!step) return undefined;
  const message =
    "The loss's gradient is cached and handed to the model by later backward passes, which hides its scale.";
  const remedy = "Write a case, whose reference computes the loss in one piece.";
  return finding("undecidable", message, { ...evidenceOf(step), ...at(lossPass(step)?.site), remedy });
}

/** As when a GAN's discriminator steps on what the generator's loss left in its gradient. */
export function judgeLeftOver(steps: Step[]): Finding | undefined {
  const leftOver = ({ first }: Step): Backward | undefined => {
    const fresh = microbatchesOf(first).filter(({ spent }) => !spent);
    return microbatchesOf(first).find((pass) => pass.spent && fresh.length > 0 && !sharesLine(pass, fresh));
  };
  const step = steps.find(leftOver);
  if (!step) return undefined;
  const message = `Step ${step.number} adds its gradient to what another optimizer's backward pass (${lineOf(leftOver(step)?.site)}) left in the same tensors`;
  const remedy = "Call each optimizer's zero_grad() just before its own backward pass.";
  // A sum that is meant is there from the first step.
  return step.number > 1
    ? finding("stale_gradient", `${message}.`, { ...evidenceOf(step), remedy })
    : finding("undecidable", `${message}, which may be deliberate.`, {
        ...evidenceOf(step),
        remedy: `${remedy} If the sum is meant, write a case.`,
      });
}

/** A trial pass ahead of the training loop, such as one that tests memory, whose gradient is never cleared. */
export function judgeDryRun(steps: Step[]): Finding | undefined {
  const [step] = steps;
  if (step?.number !== 1 || steps.length < 3) return undefined;
  const passes = steps.flatMap(({ first }) => microbatchesOf(first));
  const training = passes.filter(({ fed }) => fed);
  const dry = microbatchesOf(step.first).filter((pass) => !pass.fed && !pass.spent && !sharesLine(pass, training));
  const restTrain = dry.length + training.length === passes.length && training.length >= steps.length;
  if (dry.length === 0 || !restTrain) return undefined;
  const message = `Step 1 adds its gradient to what a backward pass before the first batch (${lineOf(dry[0]?.site)}) left.`;
  const remedy = "Call zero_grad() after that trial pass.";
  return finding("stale_gradient", message, { ...evidenceOf(step), ...at(dry[0]?.site), remedy });
}
