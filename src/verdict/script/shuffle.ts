// Whether a script's samples come in a new order in its second epoch.
import type { Epoch } from "../../launch/events.ts";
import type { Measurements } from "../../launch/measurements.ts";
import type { Finding } from "../../report/model.ts";
import { finding } from "../catalogue/index.ts";
import type { Probing } from "../training/probing.ts";
import { at } from "../training/sites.ts";
import { ENOUGH_SAMPLES, epochsOf, inputsOf, SHORT_EPOCH } from "./draws.ts";

function firstTwoEpochs({ ranks, nextEpoch }: Measurements): Epoch[] {
  return [...epochsOf(ranks[0]), ...(nextEpoch && nextEpoch !== "awaited" ? [nextEpoch] : [])].slice(0, 2);
}

/** `itertools.cycle` and `list` keep the first epoch's batches, so the loader is never asked for a second. */
function replaysBatches({ ranks: [rank] }: Measurements): boolean {
  const [epoch, second] = epochsOf(rank);
  if (!rank || !epoch?.batches || second) return false;
  const digests = inputsOf(rank).map(({ digest }) => digest);
  const [first, later] = [digests.slice(0, epoch.batches), digests.slice(epoch.batches)];
  const repeated = later.length > 1 && later.every((digest, index) => digest === digests[index]);
  return repeated && epoch.batches > 2 && new Set(first).size === epoch.batches && epoch.exhausted;
}

function frozenShuffle(run: Measurements): Finding | undefined {
  const [first, second] = firstTwoEpochs(run);
  const enough = (run.indices?.drawn[0] ?? 0) >= ENOUGH_SAMPLES;
  if (!first || first.order === null || !(first.shuffles || second?.shuffles) || !enough) return undefined;
  if (replaysBatches(run)) {
    const message = "After the first epoch its batches are replayed in the same order, so nothing is shuffled again.";
    const remedy = "Loop over the loader anew for each epoch, after set_epoch. itertools.cycle keeps the first pass.";
    return finding("shuffle_frozen", message, { ...at(first.site), remedy });
  }
  const message = "The second epoch draws its shuffled samples in exactly the first one's order.";
  return first.order === second?.order ? finding("shuffle_frozen", message, at(first.site)) : undefined;
}

/** A script that counts its steps takes a loader cut short for no epoch, so only a whole one shows a fault. */
export function* judgeShuffle(run: Measurements): Probing<{ frozen?: Finding; compared: boolean }> {
  const [first, second] = firstTwoEpochs(run);
  const frozen = frozenShuffle(run);
  if (!first || !second) return { frozen, compared: false };
  if (!frozen || !second.counted) return { frozen, compared: first.order !== null && second.order !== null };
  const batchesPerStep = Math.max(1, Math.floor(first.fetched / run.probe.steps));
  const length = Math.ceil((first.batches ?? Number.POSITIVE_INFINITY) / batchesPerStep);
  const longer = length <= SHORT_EPOCH ? yield { ...run.probe, steps: length + 1 } : undefined;
  return longer && epochsOf(longer.ranks[0]).length > 1
    ? { frozen: frozenShuffle(longer), compared: true }
    : { compared: false };
}
