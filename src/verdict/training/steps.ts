// A probe's measurements, arranged by step.
import type { Backward, Comparison, RankStep, Summaries, Update } from "../../launch/events.ts";
import type { Measurements } from "../../launch/measurements.ts";
import type { Finding } from "../../report/model.ts";
import { at } from "./sites.ts";
import type { Distances } from "./tolerance.ts";

export interface Step {
  number: number;
  ranks: RankStep[];
  /** Rank 0's. */
  first: RankStep;
  comparison: Comparison;
  /** Rank 0's gradient against the reference's. */
  gradients: Distances;
}

/** The steps that every rank took and the reference compared. */
export function stepsOf({ ranks, comparisons }: Measurements): Step[] {
  return comparisons.flatMap((comparison, index) => {
    const taken = ranks.flatMap(({ steps }) => steps[index] ?? []);
    const [first] = taken;
    if (!first || taken.length < ranks.length) return [];
    return [{ number: first.step, ranks: taken, first, comparison, gradients: comparison.ranks[0]?.gradients ?? {} }];
  });
}

export const wasSkipped = ({ updates }: RankStep): boolean => updates.some(({ skipped }) => skipped);

/** The steps in which an optimizer applied a gradient. */
export function appliedSteps(measurements: Measurements): Step[] {
  return stepsOf(measurements).filter(({ first }) => first.updates.length > 0 && !wasSkipped(first));
}

/** The backward passes behind a step's first update. With several optimizers, later updates repeat them. */
export const backwardsOf = ({ updates }: RankStep): Backward[] => updates[0]?.backwards ?? [];

export const microbatchesOf = (step: RankStep): Backward[] => backwardsOf(step).filter(({ erased }) => !erased);

export const wasCleared = ({ erased, empty }: Backward): boolean => Boolean(erased && !empty);

export const clipsOf = ({ ranks }: Step): Update["clips"] =>
  ranks.flatMap(({ updates }) => updates.flatMap(({ clips }) => clips));

/** Ranks whose tensors are not bit for bit rank 0's, and those tensors. */
export function disagreement(byRank: Summaries[]): { ranks: number[]; tensors: string[] } {
  const [first = {}] = byRank;
  const differing = byRank.map((own) =>
    Object.keys({ ...first, ...own }).filter(
      // An absent gradient and a zero one are the same.
      (name) => own[name]?.digest !== first[name]?.digest && (own[name]?.norm ?? 0) + (first[name]?.norm ?? 0) !== 0,
    ),
  );
  const ranks = differing.flatMap((names, rank) => (names.length > 0 ? [rank] : []));
  return { ranks, tensors: [...new Set(differing.flat())] };
}

/** The usual evidence of a gradient finding: every rank, this step, and the last backward call. */
export function evidenceOf(step: Step, tensors?: string[]): Partial<Finding> {
  const site = backwardsOf(step.first).at(-1)?.site ?? step.first.updates[0]?.site;
  return { ranks: step.ranks.map((_, rank) => rank), step: step.number, tensors, ...at(site) };
}
