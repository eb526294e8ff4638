// Reads the runner's INPUT_* variables directly, so that Python starts before @actions/core has loaded.
import type { RawOptions } from "../config/config.ts";
import { optionName, optionsFor } from "../config/options.ts";
import { UsageError } from "../errors.ts";

/** The inputs that are not options. `context` is the expression that gives the default. */
export const OWN_INPUTS = {
  token: { context: "github.token", help: "Token for listing the changed files and for the comment" },
  "comment-key": {
    context: "toJSON(matrix)",
    help: "Tells this run's comment from those of the job's other matrix legs",
  },
};

export const OUTPUTS = {
  status: "pass, skipped, fail, inconclusive or error",
  "skip-reason": "Why the run was skipped, such as no_training_changes; empty unless the status is skipped",
  report: "Path of the JSON report",
  results: "Path of the results folder, for actions/upload-artifact",
};

const inputs = new Map<string, string>();

/** Moves the action's inputs out of the environment, so that no child gets them. Other INPUT_ variables are the job's. */
export function takeInputs(): void {
  for (const name of [...optionsFor("action").map(([key]) => optionName(key)), ...Object.keys(OWN_INPUTS)]) {
    const variable = `INPUT_${name.toUpperCase()}`;
    inputs.set(name, process.env[variable]?.trim() ?? "");
    delete process.env[variable];
  }
}

export const readInput = (name: string): string => inputs.get(name) ?? "";

/** The runner fills in defaults. Those are left out, so that the command that repeats a check stays short. */
export function readOptions(): RawOptions {
  const read = optionsFor("action").map(([key, option]) => ({ key, option, value: readInput(optionName(key)) }));
  return Object.fromEntries(read.flatMap(({ key, option, value }) => (value === option.default ? [] : [[key, value]])));
}

const stem = (name: string): string => name.replace(/[-_]|s$/g, "");

/**
 * The runner only warns of an unknown input, and a misspelt `require-gpu` would pass untested. Only near misses are
 * refused, because a job's own variables, such as INPUT_PATH, look the same as inputs.
 */
export function refuseMisspeltInputs(): void {
  const known = optionsFor("action").map(([key]) => optionName(key));
  const given = Object.keys(process.env).flatMap((name) => /^input_(?!path$)(.+)/.exec(name.toLowerCase())?.[1] ?? []);
  for (const name of given.filter((candidate) => !known.includes(candidate))) {
    const meant = known.find((candidate) => stem(candidate) === stem(name));
    if (meant) throw new UsageError(`There is no input ${name}. Did you mean ${meant}?`);
  }
}
