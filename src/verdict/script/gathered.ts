// Losses over features gathered from every rank. A plain all_gather or all_reduce carries no gradient back.

import { near } from "../../numbers.ts";
import type { Finding } from "../../report/model.ts";
import { listed, times } from "../../words.ts";
import { finding } from "../catalogue/index.ts";
import { at } from "../training/sites.ts";
import { evidenceOf, microbatchesOf, type Step } from "../training/steps.ts";
import { groupTerms, sameOnEveryRank } from "../training/terms.ts";
import { same, weigh } from "./weights.ts";

export const gathers = ({ first }: Step, ...kinds: string[]): boolean =>
  microbatchesOf(first).some(({ gathered }) => gathered && kinds.includes(gathered));

/** Every rank computes the whole batch's loss, and gets the gradient of its own samples alone. Their sum is right. */
export function splitsOneLoss(step: Step): boolean {
  return gathers(step, "cut", "constant") && groupTerms(step.ranks.map(microbatchesOf)).every(sameOnEveryRank);
}

/** Tensors that act after the gather already have the whole batch's gradient on every rank. */
function overcounted(step: Step): Finding | undefined {
  const tensors = Object.entries(step.first.script?.localNorms ?? {})
    .filter(
      ([name, norm]) => norm > 0 && step.ranks.every(({ script }) => near(script?.localNorms[name] ?? 0, norm, 1e-6)),
    )
    .map(([name]) => name);
  if (tensors.length === 0) return undefined;
  const message = `The gradient of ${listed(tensors)} is ${times(step.ranks.length)} the right one: every rank applies it to all the gathered features, and the loss is multiplied by the rank count.`;
  const remedy = "Gather with a collective that carries gradients, and do not multiply the loss by the rank count.";
  return finding("gradient_scale", message, { ...evidenceOf(step, tensors), remedy });
}

export function judgeGathered(step: Step, factor: number, target: number): Finding | undefined {
  const weighed = weigh(step, factor, target);
  const evidence = { ...evidenceOf(step), ...at(weighed?.main.term.site) };
  const cut = "The loss uses features that were gathered or summed across ranks without their gradient";
  if (!splitsOneLoss(step)) {
    const message = `${cut}, so no rank learns how its samples affect the other ranks' losses.`;
    return gathers(step, "cut") ? finding("cross_sample_loss", message, evidence) : undefined;
  }
  // A bare sum weighs 1 with or without that factor.
  const term = weighed?.main.term;
  const timesRanks = term?.reduction === "sum" && same(factor * Math.abs(term.coefficient), target * step.ranks.length);
  if (!weighed?.right || timesRanks) return overcounted(step);
  const message = `${cut}, so the mean over ranks is ${times(1 / step.ranks.length)} the whole batch's gradient.`;
  return finding("cross_sample_loss", message, evidence);
}
