// What the launcher in a pasted command would have told the script.
import { readFileSync } from "node:fs";
import { basename, resolve } from "node:path";
import { UsageError } from "../errors.ts";
import { ASSIGNMENT } from "./shell.ts";

/** Decides the arguments and variables by which a rank learns its number. */
export type Launcher = "torchrun" | "torch.distributed.launch" | "deepspeed" | "srun" | "mpirun";

interface LauncherSettings {
  env: Record<string, string>;
  ranks?: number;
  launcher: Launcher;
  /** Its argument parser removes a `--` that follows the script. */
  dropsSeparator: boolean;
}

const ARGPARSE_LAUNCHERS = /^(torchrun|accelerate|deepspeed|torch\.distributed\.\w+)$/;
const MPI_LAUNCHERS = /^(mpirun|mpiexec|ibrun)$/;
/** An inner launcher's count comes first, since the outer one then starts one process on each machine. */
const COUNT_FLAGS = ["nproc_per_node", "num_processes", "num_gpus", "devices", "ntasks_per_node", "ntasks", "np"];

// Settings that change what a script computes, and the variables that carry them.
const VARIABLES: Record<string, string> = {
  mixed_precision: "ACCELERATE_MIXED_PRECISION",
  gradient_accumulation_steps: "ACCELERATE_GRADIENT_ACCUMULATION_STEPS",
  precision: "LT_PRECISION",
};
const OTHER_ENGINE = /^(fsdp|deepspeed|megatron_lm)$/i;

type Flags = Map<string, string>;

function readFlags(words: string[]): Flags {
  const isCluster = words.some((word) => basename(word) === "srun" || MPI_LAUNCHERS.test(basename(word)));
  const flat = words
    .map((word) => (isCluster ? word.replace(/^-np?$/, "--np").replace(/^-n(\d+)$/, "--np=$1") : word))
    .flatMap((word) => (word.startsWith("--") ? word.split(/=(.*)/s, 2) : [word]));
  return new Map(
    flat.flatMap((word, index) =>
      word.startsWith("--") ? [[word.slice(2).replaceAll("-", "_"), flat[index + 1] ?? ""] as const] : [],
    ),
  );
}

/** The settings that matter are scalars at the top level of Accelerate's file. */
function readAccelerateConfig(file: string | undefined, cwd: string): Flags {
  if (file === undefined) return new Map();
  try {
    const lines = readFileSync(resolve(cwd, file), "utf8").matchAll(/^\uFEFF?(\w+):[ \t]*["']?(\w+)/gm);
    return new Map([...lines].map(([, name = "", value = ""]) => [name, value]));
  } catch {
    throw new UsageError(`The launcher's config file ${file} cannot be read in ${cwd}.`);
  }
}

function identifyLauncher(names: string[], flags: Flags): Launcher {
  if (names.includes("torch.distributed.launch") && !flags.has("use_env")) return "torch.distributed.launch";
  if (names.includes("deepspeed") && !flags.has("no_local_rank")) return "deepspeed";
  if (names.some((name) => ARGPARSE_LAUNCHERS.test(name) || name === "fabric")) return "torchrun";
  if (names.some((name) => MPI_LAUNCHERS.test(name))) return "mpirun";
  return names.includes("srun") ? "srun" : "torchrun";
}

/** `words` are those before the script. */
export function readLauncher(words: string[], cwd: string): LauncherSettings {
  const given = readFlags(words);
  const flags = new Map([...readAccelerateConfig(given.get("config_file"), cwd), ...given]);
  const engines = [flags.get("distributed_type") ?? "", ...[...given.keys()].map((name) => name.replace(/^use_/, ""))];
  const engine = engines.find((name) => OTHER_ENGINE.test(name));
  if (engine) {
    throw new UsageError(`script cannot be launched with ${engine}. Leave that setting out to check it with DDP.`);
  }
  const env = Object.entries(VARIABLES).flatMap(([flag, name]) => (flags.has(flag) ? [[name, flags.get(flag)]] : []));
  const assigned = words.flatMap((word) => (ASSIGNMENT.test(word) ? [word.split(/=(.*)/s, 2)] : []));
  const names = words.map((word) => basename(word));
  const ranks = Number(COUNT_FLAGS.map((name) => flags.get(name)).find((count) => count !== undefined));
  return {
    env: Object.fromEntries([...env, ...assigned]),
    ranks: Number.isInteger(ranks) && ranks >= 2 ? ranks : undefined,
    launcher: identifyLauncher(names, flags),
    dropsSeparator: names.some((name) => ARGPARSE_LAUNCHERS.test(name)),
  };
}
