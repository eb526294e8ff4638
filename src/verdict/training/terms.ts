// The terms of a loss, followed across the microbatches and ranks of one step.
import type { Backward, Term } from "../../launch/events.ts";
import { near, sum } from "../../numbers.ts";
import type { Finding } from "../../report/model.ts";
import { figure, times } from "../../words.ts";
import { finding } from "../catalogue/index.ts";
import { at, lineOf } from "./sites.ts";
import { evidenceOf, microbatchesOf, type Step } from "./steps.ts";

export interface TermGroup {
  /** Its first use. */
  term: Term;
  uses: Term[];
  ranks: number;
  /** A loop computes it several times for one backward pass, perhaps once for each sample. */
  looped: boolean;
}

/**
 * A term is known by its line and, in a script, by that of its backward call. Code with a `no_sync` branch has one term
 * on two lines, which is known by its place in the loss and by the models that led to it.
 */
export function groupTerms(byRank: Backward[][]): TermGroup[] {
  const passes = byRank.flat();
  const branches = passes.some(({ deferred }) => deferred);
  const linesOf = ({ site, terms }: Backward): string => [site, ...terms.map((term) => term.site)].map(lineOf).join();
  // Passes on the same lines are alike, though the first may follow further models, as it does after a rollout.
  const modelsOn = new Map(passes.map((pass) => [linesOf(pass), pass.models]));
  const groups = new Map<string, TermGroup>();
  for (const pass of passes) {
    const { terms, site } = pass;
    const models = modelsOn.get(linesOf(pass));
    const counted = terms.filter(({ coefficient }) => coefficient !== 0);
    const identity = (term: Term): string =>
      `${term.name} ${branches ? models : `${lineOf(term.site)} ${models && lineOf(site)}`}`;
    counted.forEach((term, index) => {
      const key = `${identity(term)} ${counted.slice(0, index).filter((other) => identity(other) === identity(term)).length}`;
      const twins = counted.filter((other) => other.name === term.name && lineOf(other.site) === lineOf(term.site));
      const group = groups.get(key) ?? { term, uses: [], ranks: byRank.length, looped: twins.length > 1 };
      group.uses.push(term);
      groups.set(key, group);
    });
  }
  return [...groups.values()];
}

/** It depends on no rank's own samples: it is a penalty on the weights, or a loss over gathered features. */
export function sameOnEveryRank({ uses, ranks }: TermGroup): boolean {
  const each = uses.length / ranks;
  return ranks > 1 && uses.every(({ value }, index) => value && near(value, uses[index % each]?.value ?? 0, 1e-6));
}

/** The term's weight in the averaged gradient: 1 for a right mean. A sum's depends on which count is its items'. */
export function totalWeight({ uses, ranks }: TermGroup, count = 0): number {
  return sum(uses.map((use) => use.coefficient * (use.reduction === "sum" ? (use.counts[count] ?? 1) : 1))) / ranks;
}

/** What one item of each use counts for. */
function itemWeights({ uses }: TermGroup): number[] {
  return uses
    .filter(({ reduction, counts }) => reduction !== "other" && counts[0] !== 0)
    .map(({ reduction, coefficient, counts }) => Math.abs(coefficient) / (reduction === "mean" ? (counts[0] ?? 1) : 1));
}

/** Wide enough for a coefficient that passed through bfloat16. */
const SAME_WEIGHT = 1.008;

export function unevenItemWeights(step: Step): Finding | undefined {
  for (const group of groupTerms(step.ranks.map(microbatchesOf))) {
    const weights = itemWeights(group);
    const spread = Math.max(...weights) / Math.min(...weights);
    if (group.looped || !(spread > SAME_WEIGHT)) continue;
    const counts = group.uses.map((use) => use.counts[0] ?? 0);
    const message = `Some items of the loss count ${times(spread)} as much as others: ranks and microbatches hold ${figure(Math.min(...counts))} to ${figure(Math.max(...counts))} items each, and are averaged as equals.`;
    return finding("sample_weighting", message, { ...evidenceOf(step), ...at(group.term.site) });
  }
  return undefined;
}
