// A script that finds a checkpoint resumes from it, and then skips the code that a fresh run would execute.
import { dirname, relative, resolve } from "node:path";
import type { Measurements } from "../../launch/measurements.ts";
import type { Settings } from "../../launch/probe.ts";
import { statusOf } from "../../report/model.ts";
import { listed } from "../../words.ts";
import type { Probing, Verdict } from "../training/probing.ts";

/** Hiding one checkpoint can make the script resume from another. */
const MAX_ATTEMPTS = 4;

type Judge = (settings: Settings) => Probing<Verdict>;

/** A checkpoint that the command names is loaded on purpose. */
function listLeftovers({ loadedCheckpoints, probe }: Measurements): string[] {
  const named = probe.args.map((word) => resolve(probe.workingDirectory, word.replace(/^[^=]*=/, "")));
  return [...new Set(loadedCheckpoints)].filter((path) => !named.includes(path));
}

/** Undefined if the script does not train without those files, as when they hold pretrained weights. */
function* judgeFreshStart(settings: Settings, resumed: Measurements, judge: Judge): Probing<Verdict | undefined> {
  const holdsProject = (path: string): boolean => /^(\.\.\/?)*$/.test(relative(resumed.probe.workingDirectory, path));
  const listDirectories = (paths: string[]): string[] => paths.map(dirname).filter((path) => !holdsProject(path));
  const files = listLeftovers(resumed);
  let hiddenPaths = files;
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const verdict = yield* judge({ ...settings, hiddenPaths });
    const others = listLeftovers(verdict.run);
    if (others.length === 0 && verdict.run.ranks.some(({ start }) => start)) return verdict;
    // A script may recognise a checkpoint by its directory, and then fail to load the missing file.
    const widened = new Set([...hiddenPaths, ...others, ...listDirectories([...files, ...others])]);
    if (widened.size === hiddenPaths.length) break;
    hiddenPaths = [...widened];
  }
  return undefined;
}

/** Runs `judge`, and runs it again without the checkpoints that the script found by itself. */
export function* judgeWithoutLeftovers(settings: Settings, judge: Judge): Probing<Verdict> {
  const resumed = yield* judge(settings);
  const leftovers = listLeftovers(resumed.run);
  if (leftovers.length === 0 || statusOf(resumed.findings) === "fail") return resumed;
  const fresh = yield* judgeFreshStart(settings, resumed.run, judge);
  const loaded = `The script loads ${listed(leftovers)}`;
  if (!fresh) {
    const note = `${loaded}, and does not train without that, so a start from scratch was not checked.`;
    return { ...resumed, notes: [note, ...resumed.notes] };
  }
  // A script whose checkpoint ends its training takes no step, and proves nothing.
  const isFreshDecisive = statusOf(fresh.findings) !== "pass" || resumed.run.comparisons.length === 0;
  const verdict = isFreshDecisive ? fresh : resumed;
  const note = isFreshDecisive
    ? `${loaded}. This result is from a start without that.`
    : `${loaded}. A start without that was checked too.`;
  return { ...verdict, notes: [note, ...verdict.notes] };
}
