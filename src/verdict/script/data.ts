// Audits how a script deals its samples out among the ranks.
import type { Indices } from "../../launch/events.ts";
import { hasFailed, type Measurements, ranksSaw } from "../../launch/measurements.ts";
import { sum } from "../../numbers.ts";
import type { Finding } from "../../report/model.ts";
import { listed, percent, plural } from "../../words.ts";
import { finding } from "../catalogue/index.ts";
import type { Probing } from "../training/probing.ts";
import { lineOf } from "../training/sites.ts";
import type { Audit } from "./audit.ts";
import { comparableIndices, epochsOf, inputsOf, loaderSite, SHORT_EPOCH } from "./draws.ts";
import { findOverlap } from "./overlap.ts";
import { judgeShuffle } from "./shuffle.ts";

const batchCounts = ({ ranks }: Measurements): number[] => ranks.flatMap((rank) => epochsOf(rank)[0]?.batches ?? []);

export function unevenBatches(run: Measurements): Finding[] {
  const counts = batchCounts(run);
  if (new Set(counts).size <= 1 || ranksSaw(run, "join")) return [];
  const message = `An epoch has ${listed(counts, 8)} batches on the ranks, so those with more are left waiting for the others.`;
  return [finding("uneven_batches", message, loaderSite(run))];
}

/** Whether the ranks went on to a second epoch, or to the script's end, in the same step. */
function turnTogether({ ranks, probe }: Measurements): boolean {
  const courses = ranks.map(({ steps }) => steps.map(({ script }) => script?.epoch?.number).join());
  const ended = (ranks[0]?.steps.at(-1)?.step ?? 0) < probe.steps;
  const sound = ranks.every((rank) => rank.done && !hasFailed(rank));
  return sound && new Set(courses).size === 1 && (ended || epochsOf(ranks[0]).length > 1);
}

/** Unequal loaders do no harm to a script that counts its steps, or that stops every rank at the shortest. */
function* confirmUneven(run: Measurements): Probing<Finding[]> {
  const found = unevenBatches(run);
  if (found.length === 0 || epochsOf(run.ranks[0])[0]?.onDemand || turnTogether(run)) return [];
  const steps = Math.max(...batchCounts(run)) + 1;
  const untried = steps > run.probe.steps && steps <= SHORT_EPOCH;
  return untried && turnTogether(yield { ...run.probe, steps }) ? [] : found;
}

/** For an epoch that is too long to read, the samplers' lengths bound the number of samples drawn. */
function countSamples({ ranks }: Measurements, indices: Indices): { available: number; drawn: number } {
  if (indices.available) return { available: indices.available, drawn: indices.together };
  const capacities = ranks.map(
    ({ loader }) => (loader?.batches ?? Number.POSITIVE_INFINITY) * (loader?.batchSize ?? 1),
  );
  return { available: ranks[0]?.loader?.size ?? 0, drawn: sum(capacities) };
}

function droppedSamples(run: Measurements): Finding | undefined {
  const indices = comparableIndices(run);
  const sizes = new Set(run.ranks.map(({ loader }) => loader?.size));
  const dealt = run.ranks.every(({ loader }) => loader?.dealt);
  if (!indices && dealt && sizes.size > 1) {
    const message = "Each rank has a data set of its own, and a DistributedSampler then takes only a share of it.";
    return finding("data_dropped", message, loaderSite(run));
  }
  // Without such a sampler, taking a part of the data set may be the split between training and validation.
  if (!indices || !dealt) return undefined;
  const { available, drawn } = countSamples(run, indices);
  const missing = available - drawn;
  // `drop_last` leaves out less than a batch on each rank.
  if (missing < run.ranks.length * indices.loader.batchSize) return undefined;
  const message = `${missing} of ${plural(available, "sample")} (${percent(missing / available)}) are drawn by no rank in an epoch.`;
  return finding("data_dropped", message, loaderSite(run));
}

/** How many data sets the ranks hold, among those that a sampler deals out as one. */
const dealtDataSets = ({ ranks }: Measurements): number =>
  new Set(ranks.flatMap(({ loader }) => (loader?.dealt && loader.print !== null ? [loader.print] : []))).size;

/** As when labels are numbered by `list(set(names))`. Data sets that differ for another reason may be meant to. */
function* unequalDataSets(run: Measurements): Probing<Finding[]> {
  if (!ranksSaw(run, "sets_apart") || dealtDataSets(run) < 2) return [];
  if (dealtDataSets(yield { ...run.probe, sets: "alike" }) !== 1) return [];
  return [finding("data_mismatch", "One index gives each rank another sample or label.")];
}

function coverage(run: Measurements, comparedOrders: boolean): string[] {
  const indices = comparableIndices(run);
  const counts = batchCounts(run);
  const onDemand = epochsOf(run.ranks[0])[0]?.onDemand;
  const checks: [string, boolean][] = [
    [
      indices ? "overlap over a whole epoch" : "overlap in the steps that ran",
      !ranksSaw(run, "tensor_parallel") && (run.ranks.every((rank) => inputsOf(rank).length > 0) || Boolean(indices)),
    ],
    ["samples never drawn", Boolean(indices?.loader.batches && indices.loader.dealt)],
    ["reshuffling", comparedOrders],
    ["equal batch counts", counts.length === run.ranks.length && (new Set(counts).size === 1 || !onDemand)],
  ];
  return [true, false].flatMap((made) => {
    const names = checks.filter(([, possible]) => possible === made).map(([name]) => name);
    return names.length > 0 ? [`Data checks ${made ? "made" : "that this run could not make"}: ${listed(names)}.`] : [];
  });
}

function whyNotMade(run: Measurements): string[] {
  const { message, site } = run.errorBeforeEpoch ?? {};
  return [
    ranksSaw(run, "repeated_samples") &&
      "The sampler repeats samples on purpose, so only ranks with wholly equal inputs would count as overlap.",
    message !== undefined &&
      `On the way to its next epoch, with its loaders cut short, the script raised ${message.split(":")[0]}${site ? ` (${lineOf(site)})` : ""}.`,
  ].filter((note) => note !== false);
}

function findEpochTimeout(run: Measurements): Finding | undefined {
  if (!run.timedOutBeforeEpoch) return undefined;
  const message = "The script exceeded `timeout` before it began its second epoch, so reshuffling was not checked.";
  return finding("undecidable", message, { remedy: "Raise `timeout`, or shorten the work between epochs." });
}

export function* auditData(run: Measurements): Probing<Audit> {
  const { frozen, compared } = yield* judgeShuffle(run);
  const found = [findOverlap(run), droppedSamples(run), frozen, findEpochTimeout(run)].filter(
    (one) => one !== undefined,
  );
  const findings = [...(yield* unequalDataSets(run)), ...found, ...(yield* confirmUneven(run))];
  return { findings, notes: [...coverage(run, compared), ...whyNotMade(run)] };
}
