// Reads a log piece by piece, and keeps only the first line of each kind, so that memory does not grow with the log.
import { stripVTControlCharacters } from "node:util";
import type { Cause } from "../catalogue/index.ts";
import { AnchorSearch } from "./search.ts";
import { ADVISORY, DIRECT, EXCEPTION, HARMLESS, INDIRECT, PEER_LOST, RELAYED, WAITING } from "./signatures.ts";

export interface Sighting {
  /** `advisory` is a known message that was printed as a warning; `exception` is one that the catalogue lacks. */
  kind: "direct" | "indirect" | "advisory" | "waiting" | "peer_lost" | "exception";
  cause?: Cause;
  line: number;
  text: string;
  /** The ranks that printed such a line, in the order seen. */
  ranks: Set<number>;
  repeats: number;
}

const either = (patterns: RegExp[]) => new RegExp(patterns.map(({ source }) => source).join("|"));

const keyOf = ({ kind, cause }: Pick<Sighting, "kind" | "cause">) => `${kind} ${cause}`;

const RULES = [
  ...Object.entries({ direct: DIRECT, indirect: INDIRECT, waiting: WAITING }).flatMap(([kind, signatures]) =>
    signatures.map(([cause, ...patterns]) => ({ kind: kind as Sighting["kind"], cause, pattern: either(patterns) })),
  ),
  { kind: "peer_lost" as const, cause: undefined, pattern: either(PEER_LOST) },
  { kind: "exception" as const, cause: undefined, pattern: EXCEPTION },
].map((rule, order) => ({ ...rule, order, key: keyOf(rule) }));
type Rule = (typeof RULES)[number];
const SEARCH = new AnchorSearch(RULES);

/** Prefixes of torch, torchrun --tee, mpirun --tag-output, mpiexec -prepend-rank and srun --label. */
const RANK = /\[[Rr]ank ?(\d{1,6})\]|\[default(\d{1,6})\]|^\[\d+,(\d{1,6})\]<std|^\[(\d{1,6})\] |^ *(\d{1,6}): /;
const FRAME = /File ".*", line \d+, in \S+\s*$/;
/** What a web page or a word processor leaves in place of a space. */
const OTHER_SPACES = /[\u00a0\u2000-\u200a\u202f\u205f\u3000]/g;
const LINE_END = /[\r\n]/;

/** How much of a line is read on either side of a match. */
const REACH = 1000;
/** Further lines of one kind would only add to its list of ranks. */
const MAX_REPEATS = 1000;

function countLines(text: string, end: number): number {
  let lines = 0;
  for (let at = text.indexOf("\n"); at >= 0 && at < end; at = text.indexOf("\n", at + 1)) lines++;
  return lines;
}

/** `candidates` are the rules whose anchors the line holds, in the order of RULES. */
function classify(
  line: string,
  getPrevious: () => string,
  candidates: Rule[],
): Pick<Sighting, "kind" | "cause"> | undefined {
  // The line after a frame is source code, which may quote an error that never happened.
  const quoted = !EXCEPTION.test(line) && FRAME.test(getPrevious());
  if (quoted || HARMLESS.test(line)) return undefined;
  const rule = candidates.find(({ pattern }) => pattern.test(line));
  if (!rule || (rule.kind === "exception" && RELAYED.test(line))) return undefined;
  const advisory = ADVISORY.test(line.slice(0, line.search(rule.pattern)));
  if (!advisory || rule.kind === "waiting" || rule.kind === "peer_lost") return { kind: rule.kind, cause: rule.cause };
  return rule.cause && { kind: "advisory", cause: rule.cause };
}

/** The rules of the hits around `hits[index]` that lie between two positions. */
function listRulesWithin(hits: { at: number; rule: Rule }[], index: number, start: number, end: number): Rule[] {
  let [first, last] = [index, index];
  while ((hits[first - 1]?.at ?? -1) >= start) first--;
  while ((hits[last + 1]?.at ?? end) < end) last++;
  return hits
    .slice(first, last + 1)
    .map(({ rule }) => rule)
    .sort((one, other) => one.order - other.order);
}

/** The position after the last line end before `end`, or `floor` if there is none. */
function findLineStart(text: string, end: number, floor: number): number {
  let start = end;
  while (start > floor && text[start - 1] !== "\n" && text[start - 1] !== "\r") start--;
  return start;
}

export class LogScanner {
  private readonly sightings = new Map<string, Sighting>();
  /** Text that is read but not yet passed: some context, then from `start` the part still to search. */
  private held = "";
  private start = 0;
  private linesPassed = 0;

  write(piece: string): void {
    // Testing for ASCII takes a fraction of the time of the replacement.
    const spaced = Buffer.byteLength(piece) === piece.length ? piece : piece.replace(OTHER_SPACES, " ");
    // Shared file systems leave runs of NUL in a log that several machines append to.
    const text = this.held + spaced.replaceAll("\0", "");
    this.held = text.includes("\x1b") ? stripVTControlCharacters(text) : text;
    this.search(this.held.length - 2 * REACH);
  }

  /** Everything seen, in the log's order. */
  end(): Sighting[] {
    this.search(this.held.length);
    return [...this.sightings.values()];
  }

  private search(limit: number): void {
    const text = this.held;
    const hits: { at: number; rule: Rule }[] = [];
    SEARCH.search(text, (at, rule) => hits.push({ at, rule }));
    for (const [index, { at, rule }] of hits.entries()) {
      if (at < this.start || at >= limit || (this.sightings.get(rule.key)?.repeats ?? 0) >= MAX_REPEATS) continue;
      this.start = this.note(text, at, (start, end) => listRulesWithin(hits, index, start, end));
    }
    this.start = Math.max(this.start, limit);
    const passed = Math.max(0, this.start - REACH);
    this.linesPassed += countLines(text, passed);
    this.held = text.slice(passed);
    this.start -= passed;
  }

  /** Records the line around a match, and returns where to search on from. */
  private note(text: string, at: number, listRules: (start: number, end: number) => Rule[]): number {
    const floor = Math.max(0, at - REACH);
    const start = findLineStart(text, at, floor);
    const window = text.slice(at, at + REACH);
    const rest = window.slice(0, LINE_END.exec(window)?.index);
    const line = text.slice(start, at + rest.length);
    let previousEnd = Math.max(floor, start - 1);
    while (text[start - 1] === "\n" && previousEnd > floor && text[previousEnd - 1] === "\r") previousEnd--;
    const getPrevious = () => text.slice(findLineStart(text, previousEnd, floor), previousEnd);
    const found = classify(line, getPrevious, listRules(start, at + rest.length));
    if (found) {
      const key = keyOf(found);
      const sighting = this.sightings.get(key) ?? {
        ...found,
        line: this.linesPassed + countLines(text, at) + 1,
        text: line.trim(),
        ranks: new Set<number>(),
        repeats: 0,
      };
      this.sightings.set(key, sighting);
      const rank = RANK.exec(line)?.slice(1).find(Boolean);
      sighting.repeats++;
      if (rank) sighting.ranks.add(Number(rank));
    }
    // Half of an overlong line's window is searched again, since a message may straddle its end.
    return at + (rest.length < REACH ? rest.length : REACH / 2);
  }
}
