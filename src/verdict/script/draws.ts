// What each rank of a script drew from its data.
import type { Epoch } from "../../launch/events.ts";
import { type Measurements, type RankRecord, ranksSaw } from "../../launch/measurements.ts";
import { sum } from "../../numbers.ts";
import { at } from "../training/sites.ts";

/** Fewer samples than this can fall in the same order, or on two ranks, by chance. */
export const ENOUGH_SAMPLES = 8;
/** An epoch this short is trained through, to see what the ranks do at its end. */
export const SHORT_EPOCH = 40;

export function epochsOf(rank: RankRecord | undefined): Epoch[] {
  const epochs = (rank?.steps ?? []).flatMap(({ script }) => script?.epoch ?? []);
  return [...new Map(epochs.map((epoch) => [epoch.number, epoch])).values()];
}

export const inputsOf = ({ steps }: RankRecord) => steps.flatMap(({ script }) => script?.inputs ?? []);
export const loaderSite = (run: Measurements) =>
  at(epochsOf(run.ranks[0])[0]?.site ?? inputsOf(run.ranks[0] as RankRecord)[0]?.site);

const firstEpochInputs = ({ steps }: RankRecord) =>
  steps.flatMap(({ script }) => (script && (script.epoch?.number ?? 1) === 1 ? script.inputs : []));

/** Digests of the samples that the model trained on. */
export const firstEpochRows = (rank: RankRecord): number[] => firstEpochInputs(rank).flatMap(({ rows }) => rows);

/** Every rank loads the same batches, and the ranks' models between them get each loaded sample once. */
function slicesBatches({ ranks }: Measurements): boolean {
  const epochs = ranks.map((rank) => epochsOf(rank)[0]);
  const [{ fetched = 0, order = null } = {}, size = 0] = [epochs[0], ranks[0]?.loader?.batchSize];
  const trained = sum(ranks.flatMap(firstEpochInputs).map(({ samples }) => samples));
  // The last batch may be short, or fetched ahead.
  const once = trained > (fetched - 2) * size && trained <= fetched * size && fetched > 2;
  return once && epochs.every((epoch) => epoch?.order === order);
}

/** The first epoch's indices, if they mean the same samples on every rank, and each is meant to be drawn once. */
export function comparableIndices(run: Measurements) {
  if (ranksSaw(run, "repeated_samples") || slicesBatches(run)) return undefined;
  const { ranks, indices } = run;
  const [first] = ranks.map(({ loader }) => loader);
  const sameData = first && first.print !== null && ranks.every(({ loader }) => loader?.print === first.print);
  return sameData && indices ? { ...indices, loader: first } : undefined;
}
