// The one declaration behind the action's inputs, the command's flags and their docs.
import type * as z from "zod/mini";
import { ACCEPTABLE_CAUSES } from "../verdict/catalogue/training.ts";
import { choice, choices, flag, hosts, integer, patterns, positive, seconds, text, tolerance } from "./values.ts";

export interface Option {
  value: z.ZodMiniType;
  help: string;
  /** The value, as a user would type it, when the option is not given. */
  default?: string;
  /** What happens without the option, where no single value says it. */
  otherwise?: string;
  /** Placeholder in `--help`. An option without one is a switch. */
  argument?: string;
  only?: "action" | "cli";
}

export const MAX_RANKS = 256;

export const OPTIONS = {
  case: { value: text, default: "", argument: "FILES", help: "Case files or globs, by line or comma" },
  script: { value: text, argument: "COMMAND", help: "The command that starts an unmodified training script" },
  ranks: {
    value: integer(2, MAX_RANKS),
    otherwise: "the GPU count, at least 2",
    argument: "N",
    help: "Number of ranks",
  },
  device: { value: choice("auto", "cuda", "cpu"), default: "auto", argument: "DEVICE", help: "auto, cuda or cpu" },
  backend: {
    value: choice("auto", "nccl", "gloo"),
    default: "auto",
    argument: "BACKEND",
    help: "Backend for cases and scripts: auto, nccl or gloo",
  },
  steps: {
    value: integer(1, 1000),
    otherwise: "3 for a case, 8 for a script",
    argument: "N",
    help: "Optimizer steps to compare",
  },
  batchSize: {
    value: integer(2, 1_000_000),
    otherwise: "the case's BATCH_SIZE, else 4 × ranks",
    argument: "N",
    help: "Global batch of a case",
  },
  seed: { value: integer(0, 2 ** 31), default: "0", argument: "N", help: "Seed of a case's batches" },
  rtol: {
    value: tolerance,
    otherwise: "1e-5 for float32, wider for narrower types",
    argument: "X",
    help: "Relative tolerance on parameters",
  },
  atol: {
    value: tolerance,
    otherwise: "1e-6 for float32, wider for narrower types",
    argument: "X",
    help: "Absolute tolerance on parameters",
  },
  accept: {
    value: choices(ACCEPTABLE_CAUSES),
    default: "",
    argument: "CAUSES",
    help: "Causes to show without failing; everything else is still checked",
  },
  lossWeight: { value: positive, argument: "X", help: "A script's deliberate factor on its loss" },
  requireGpu: { value: flag, default: "false", help: "Make a skipped GPU check an error" },
  requireIsolation: {
    value: flag,
    default: "true",
    help: "false also runs where the kernel cannot protect your files from subprocesses and native code",
  },
  writableHosts: {
    value: hosts,
    default: "",
    argument: "HOSTS",
    help: "Servers, as host or host:port, that the checked code's HTTP writes may reach",
  },
  nativeWidth: { value: integer(1, 16_384), default: "8", argument: "N", help: "Hidden width of the native step" },
  nativeDepth: { value: integer(1, 256), default: "1", argument: "N", help: "Hidden layers of the native step" },
  profile: {
    value: integer(10, 100_000),
    argument: "STEPS",
    help: "Also time this many steps on each rank, and name stragglers",
  },
  python: { value: text, otherwise: "found, else provisioned", argument: "EXE", help: "Interpreter that has torch" },
  torchVersion: { value: text, argument: "VERSION", help: "Version of torch to check with, such as 2.8 or >=2.9" },
  requirements: {
    value: patterns,
    default: "",
    argument: "PATHS",
    help: "Requirements files or project folders to install, into an environment of our own",
  },
  workingDirectory: { value: text, default: ".", argument: "DIR", help: "Folder to run in; other paths start there" },
  launcher: { value: text, argument: "COMMAND", help: "torchrun, mpirun or srun command that starts the ranks" },
  timeout: {
    value: seconds,
    default: "180",
    argument: "SECONDS",
    help: "Limit for one check, in seconds or as 90s or 5m",
  },
  report: { value: text, argument: "FILE", help: "Where to write the JSON report" },
  results: {
    value: text,
    argument: "DIR",
    help: "Folder for the JSON, JUnit and Markdown reports and the ranks' logs",
  },
  enabled: { value: flag, default: "true", help: "false skips the run as `disabled`" },
  watch: { value: flag, default: "false", only: "cli", help: "Check again whenever the code changes" },
  paths: {
    value: patterns,
    default: "",
    only: "action",
    help: "Globs of the training code; a change that touches none is skipped as `no_training_changes`",
  },
  comment: {
    value: choice("auto", "always", "never"),
    default: "auto",
    only: "action",
    help: "Pull-request comment: auto (when there is something to fix or to clear), always or never",
  },
  cache: { value: flag, default: "true", only: "action", help: "Keep a provisioned environment in the Actions cache" },
} as const satisfies Record<string, Option>;

export type OptionKey = keyof typeof OPTIONS;

/** Every option, parsed. One without a default is undefined when not given. */
export type Options = {
  [Key in OptionKey]:
    | z.output<(typeof OPTIONS)[Key]["value"]>
    | ((typeof OPTIONS)[Key] extends { default: string } ? never : undefined);
};

/** The input's and the flag's name: `batchSize` is `batch-size`. */
export function optionName(key: string): string {
  return key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

export function optionsFor(side: "action" | "cli"): [OptionKey, Option][] {
  return (Object.entries(OPTIONS) as [OptionKey, Option][]).filter(([, option]) => (option.only ?? side) === side);
}
