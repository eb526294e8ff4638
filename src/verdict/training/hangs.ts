// Names a hang from the ranks' records of their collectives. A rank that is only slow contradicts nothing.
import type { Call } from "../../launch/events.ts";
import { type Measurements, type RankRecord, ranksSaw } from "../../launch/measurements.ts";
import type { Finding } from "../../report/model.ts";
import { listed, plural } from "../../words.ts";
import { finding } from "../catalogue/index.ts";
import { at, lineOf } from "./sites.ts";

/** Reports, a quarter of a second apart, that must find every rank blocked before that is called a deadlock. */
const DEADLOCK_REPORTS = 4;
/** Other collectives, such as all-to-all, may differ in size from rank to rank. */
const SAME_SIZE = new Set(["all_reduce", "broadcast"]);

interface Made {
  rank: number;
  call: Call;
}

function describeCall({ operation, elements, site }: Call): string {
  const size = operation.includes("barrier") ? "" : ` of ${plural(elements, "value")}`;
  return `${operation}${size}${site ? ` (${lineOf(site)})` : ""}`;
}

function signature({ operation, elements, dtype }: Call): string {
  return SAME_SIZE.has(operation) ? `${operation} ${elements} ${dtype}` : operation;
}

/** Calls that must be one collective: the same place in the same group's sequence. */
function pairUp(ranks: RankRecord[]): Map<string, Made[]> {
  const slots = new Map<string, Made[]>();
  for (const { rank, collectives } of ranks) {
    for (const call of collectives?.calls ?? []) {
      // Disjoint groups may share a name.
      const key = `${call.group} ${collectives?.groups[call.group]?.[0]} ${call.sequence}`;
      slots.set(key, [...(slots.get(key) ?? []), { rank, call }]);
    }
  }
  return slots;
}

/** A stray collective may pair with another of its shape, so the ranks parted where their call sites first differ. */
function firstParting(ranks: RankRecord[], one: Made, other: Made): [Made, Made] {
  const [before, otherBefore] = [one, other].map(({ rank, call }) => {
    const { group, sequence } = call;
    const earlier = ranks[rank]?.collectives?.calls.find((c) => c.group === group && c.sequence === sequence - 1);
    return earlier && { rank, call: earlier };
  });
  const parted = before && otherBefore && lineOf(before.call.site) !== lineOf(otherBefore.call.site);
  return parted ? firstParting(ranks, before, otherBefore) : [one, other];
}

function disagreement(ranks: RankRecord[]): Finding | undefined {
  for (const made of pairUp(ranks).values()) {
    const [first] = made;
    const other = first && made.find(({ call }) => signature(call) !== signature(first.call));
    if (!first || !other) continue;
    // The odd one out goes first. Between equals it is the one that DDP did not make.
    const oddness = ({ call }: Made): number =>
      made.filter((peer) => signature(peer.call) === signature(call)).length + (call.explicit ? 0 : 0.5);
    const [odd, usual] = oddness(other) < oddness(first) ? [other, first] : [first, other];
    const [one, two] = firstParting(ranks, odd, usual);
    const types = one.call.dtype !== two.call.dtype && one.call.elements === two.call.elements;
    const message =
      `Rank ${one.rank} called ${describeCall(one.call)} where rank ${two.rank} called ${describeCall(two.call)}` +
      `${types ? `, with types ${one.call.dtype} and ${two.call.dtype}` : ""}.`;
    return finding("collective_mismatch", message, { ranks: [one.rank, two.rank], ...at(one.call.site) });
  }
  return undefined;
}

function neverJoined(ranks: RankRecord[]): Finding | undefined {
  const finished = ranks.filter(({ collectives }) => collectives?.finished);
  for (const { rank, collectives } of ranks) {
    for (const call of collectives?.calls.filter(({ pending }) => pending) ?? []) {
      const absent = finished.find((peer) => {
        const latest = peer.collectives?.calls.findLast(({ group }) => group === call.group);
        return collectives?.groups[call.group]?.includes(peer.rank) && latest && latest.sequence < call.sequence;
      });
      if (!absent) continue;
      const message = `Rank ${rank} waits in ${describeCall(call)}, which rank ${absent.rank} finished without calling.`;
      return finding("collective_mismatch", message, { ranks: [rank, absent.rank], ...at(call.site) });
    }
  }
  return undefined;
}

export const pendingCall = ({ collectives }: RankRecord): Call | undefined =>
  collectives?.calls.find(({ pending }) => pending);

export function whereabouts(rank: RankRecord): string {
  const call = pendingCall(rank);
  if (rank.done) return `rank ${rank.rank} has finished`;
  if (call) return `rank ${rank.rank} waits in ${describeCall(call)}`;
  const site = rank.collectives?.site;
  return `rank ${rank.rank} is ${site ? `at ${lineOf(site)}` : "starting"}`;
}

/** Every rank waits, and not for one and the same collective: sends and receives, or groups in different orders. */
function deadlock(run: Measurements): Finding | undefined {
  const { ranks } = run;
  const waiting = ranks.filter(({ collectives }) => !collectives?.finished);
  const stuck = waiting.length > 0 && waiting.every(({ blockedFor }) => blockedFor >= DEADLOCK_REPORTS);
  // A rank also idles while its GPU works, or while the process group forms.
  const usesGpu = ranksSaw(run, "nccl_group") || ranksSaw(run, "cuda_parameters");
  if (!stuck || usesGpu || !ranks.every(({ seen }) => seen.has("process_group"))) return undefined;
  const slots = ranks.map(pendingCall).map((call) => call && `${call.group} ${call.sequence}`);
  if (slots.every((slot) => slot !== undefined && slot === slots[0])) return undefined;
  const message = `The ranks wait for each other: ${listed(ranks.map(whereabouts))}.`;
  const evidence = { ranks: waiting.map(({ rank }) => rank), ...at(waiting[0]?.collectives?.site) };
  return finding("collective_mismatch", message, evidence);
}

export function findHang(measurements: Measurements): Finding | undefined {
  return disagreement(measurements.ranks) ?? neverJoined(measurements.ranks) ?? deadlock(measurements);
}
