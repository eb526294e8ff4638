// Everything that one probe has reported, arranged by process.
import type {
  Collectives,
  Comparison,
  CudaBuild,
  Epoch,
  Event,
  Exit,
  Indices,
  Loader,
  Raised,
  RankStep,
  Site,
  Summaries,
  TimedStep,
} from "./events.ts";
import type { Probe } from "./probe.ts";

export interface ProcessRecord {
  /** Substitutions that took effect, and traits of the code. */
  seen: Set<string>;
  done: boolean;
  error?: Raised;
  exit?: Exit;
  log: string;
}

export interface RankRecord extends ProcessRecord {
  rank: number;
  start?: Summaries;
  steps: RankStep[];
  timings: TimedStep[];
  collectives?: Collectives;
  /** Its reports that found it blocked in one place, since any rank last moved. */
  blockedFor: number;
  loader?: Loader;
  seeksEpoch?: boolean;
}

export interface Measurements {
  probe: Probe;
  ranks: RankRecord[];
  reference: ProcessRecord;
  comparisons: Comparison[];
  batch?: { size: number; stated: boolean };
  indices?: Indices;
  /** The script starts this many processes itself, which is not the number of ranks. */
  spawns?: number;
  /** Undefined unless the script was let run on to its next epoch. */
  nextEpoch?: Epoch | null | "awaited";
  /** What stopped it from getting there. */
  errorBeforeEpoch?: Raised;
  /** Each rank's collectives on the way there, which show only whether it can still arrive. */
  seekingRanks: RankRecord[];
  /** It was still on its way when `timeout` was exceeded. */
  timedOutBeforeEpoch?: true;
  /** Existing files that the script loaded weights from before it trained. */
  loadedCheckpoints: string[];
  needsCompiler?: true;
  /** Where a rank went through a set in another order than rank 0. */
  setOrders: Site[];
  /** The repository's files that the subject imports. */
  sources: string[];
  /** Null if torch is built without CUDA, and for a probe on the CPU. */
  cudaBuild?: CudaBuild | null;
}

export function emptyMeasurements(probe: Probe): Measurements {
  const blank = (): ProcessRecord => ({ seen: new Set(), done: false, log: "" });
  const createRanks = () =>
    Array.from({ length: probe.ranks }, (_, rank) => ({ ...blank(), rank, steps: [], timings: [], blockedFor: 0 }));
  return {
    probe,
    ranks: createRanks(),
    seekingRanks: createRanks(),
    reference: blank(),
    comparisons: [],
    setOrders: [],
    sources: [],
    loadedCheckpoints: [],
  };
}

function recordOnRank(ranks: RankRecord[], rank: RankRecord, event: Event): void {
  if (event.type === "start") rank.start = event.weights;
  if (event.type === "step") rank.steps.push(event);
  if (event.type === "timings") rank.timings.push(...event.steps);
  if (event.type === "loader") rank.loader = event;
  if (event.type === "done") rank.seeksEpoch = event.seeksEpoch;
  if (event.type === "collectives") {
    const unmoved = JSON.stringify(event) === JSON.stringify(rank.collectives);
    if (event.blocked && unmoved) rank.blockedFor += 1;
    else for (const peer of ranks) peer.blockedFor = 0;
    rank.collectives = event;
  }
}

export function record(measurements: Measurements, source: number | "reference", event: Event): void {
  const rank = source === "reference" ? undefined : measurements.ranks[source];
  const process = rank ?? measurements.reference;
  for (const name of event.seen ?? []) process.seen.add(name);
  const sought = source === 0 && (measurements.nextEpoch ?? "awaited") === "awaited";
  if (event.type === "next_epoch" && sought) measurements.nextEpoch = event.epoch;
  if (process.done) {
    // What a script does while it runs on to its next epoch is not under test.
    if (event.type === "error" && measurements.nextEpoch === "awaited") measurements.errorBeforeEpoch = event;
    if (event.type === "error" || event.type === "exited") stopSeekingEpoch(measurements);
    if (event.type !== "collectives") return;
    const seeking = rank?.seeksEpoch && measurements.seekingRanks[rank.rank];
    if (seeking) recordOnRank(measurements.seekingRanks, Object.assign(seeking, { seen: rank.seen }), event);
    if (seeking || !event.finished) return;
  }
  if (rank) recordOnRank(measurements.ranks, rank, event);
  if (event.type === "comparison") measurements.comparisons.push(event);
  if (event.type === "batch") measurements.batch = event;
  if (event.type === "indices") measurements.indices = event;
  if (event.type === "spawn") measurements.spawns = event.processes;
  if (event.type === "set_order") measurements.setOrders.push(event.site);
  if (event.type === "checkpoint_loaded") measurements.loadedCheckpoints.push(event.path);
  if (event.type === "needs_compiler") measurements.needsCompiler = true;
  if (event.type === "error") process.error = event;
  if (event.type === "exited") process.exit = event;
  if (event.type === "done") process.done = true;
  if (event.type === "done" && event.seeksEpoch && source === 0) measurements.nextEpoch = "awaited";
}

export function stopSeekingEpoch(measurements: Measurements): void {
  if (measurements.nextEpoch === "awaited") measurements.nextEpoch = undefined;
}

export const hasFailed = (process: ProcessRecord): boolean => Boolean(process.error ?? process.exit);

export const hasEnded = (process: ProcessRecord): boolean => process.done || hasFailed(process);

export const ranksSaw = ({ ranks }: Measurements, name: string): boolean => ranks.some(({ seen }) => seen.has(name));

export const anyoneSaw = (measurements: Measurements, name: string): boolean =>
  ranksSaw(measurements, name) || measurements.reference.seen.has(name);
