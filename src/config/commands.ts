// Finds the program that a command starts, behind its launchers and wrappers.
import { closeSync, openSync, readSync } from "node:fs";
import { basename, resolve } from "node:path";
import { findOnPath, isFile } from "../files.ts";
import { ASSIGNMENT } from "./shell.ts";

export interface Command {
  words: string[];
  /** Absolute. */
  workingDirectory: string;
  /** The variables that differ from our own environment's. */
  env: Record<string, string>;
}

export interface Program {
  kind: "file" | "module" | "shell" | "unknown";
  target: string;
  /** Of its word in the command. */
  index: number;
}

/** Programs that take a Python file or `-m module`. */
const PYTHON_LAUNCHERS = /^(python[\d.]*|torchrun|accelerate|deepspeed|fabric|uv)$/;
/** Programs that run the command in their arguments. */
const WRAPPERS =
  /^(srun|sbatch|mpirun|mpiexec|ibrun|conda|mamba|micromamba|poetry|pdm|pixi|pipenv|hatch|env|nohup|time|timeout|nice|setsid|stdbuf|numactl|taskset)$/;
const LAUNCHER_MODULES =
  /^(torch\.distributed\.(run|launch)|accelerate\.commands\.launch|deepspeed\.launcher\.runner)$/;
/** Programs of a launch script that train nothing, although some are written in Python. */
const TOOLS =
  /^(pip[\d.]*|venv|wandb|tensorboard|hf|huggingface-cli|aws|gsutil|gcloud|module|nvidia-smi|scontrol|git|ulimit|umask|trap)$/;
const SHELLS = /^(ba|z|da)?sh$/;
/** The subcommands with which a launcher only manages an environment. */
const MANAGEMENT_COMMANDS = /^(activate|deactivate|install|create|sync|pip|add|shell|config|env)$/;

export const isLauncher = (word: string): boolean =>
  PYTHON_LAUNCHERS.test(basename(word)) || WRAPPERS.test(basename(word));

function readShebang(path: string): string {
  const descriptor = openSync(path, "r");
  try {
    const buffer = Buffer.alloc(512);
    const start = buffer.toString("utf8", 0, readSync(descriptor, buffer));
    // Installers start an entry point with `#!/bin/sh` and an `exec` line when its interpreter's path is long.
    return /^#!.*(\n'''exec.*)?/.exec(start)?.[0] ?? "";
  } finally {
    closeSync(descriptor);
  }
}

/** The language of a script, by its extension or else its first line. */
export function detectLanguage(path: string): "python" | "shell" | undefined {
  if (path.endsWith(".py")) return "python";
  if (/\.(sh|bash|sbatch|slurm)$/.test(path)) return "shell";
  const shebang = isFile(path) ? readShebang(path) : "";
  return /python/.test(shebang) ? "python" : /\b(ba|z|da)?sh\b/.test(shebang) ? "shell" : undefined;
}

/** The program that one word names, if it is a script. */
export function resolveWord(word: string, workingDirectory: string): Omit<Program, "index"> | undefined {
  if (word.startsWith("-") || ASSIGNMENT.test(word) || isLauncher(word) || TOOLS.test(basename(word))) return undefined;
  if (SHELLS.test(basename(word))) return { kind: "shell", target: word };
  const installed = word.includes("/") || isFile(resolve(workingDirectory, word)) ? undefined : findOnPath(word);
  const language = detectLanguage(installed ?? resolve(workingDirectory, word));
  if (language === "python") return { kind: "file", target: installed ?? word };
  return language === "shell" && !installed ? { kind: "shell", target: word } : undefined;
}

/** Undefined for a command that starts no program of the user's, such as `pip install` or `python -c`. */
export function findProgram({ words, workingDirectory }: Command): Program | undefined {
  const start = words.findIndex((word) => !ASSIGNMENT.test(word));
  const first = words[start];
  if (first === undefined) return undefined;
  if (!isLauncher(first) && !first.startsWith("-")) {
    const program = resolveWord(first, workingDirectory);
    const isOtherProgram = TOOLS.test(basename(first)) || findOnPath(first);
    return program ? { ...program, index: start } : isOtherProgram ? undefined : describeUnknown(words, start);
  }
  if (MANAGEMENT_COMMANDS.test(words[start + 1] ?? "") && !/^(env|nohup|time|srun)$/.test(first)) return undefined;
  let takesModule = first.startsWith("-");
  for (const [index, word] of words.entries().drop(start)) {
    const previous = words[index - 1];
    if (word === "-c" && previous !== undefined && /^python/.test(basename(previous))) return undefined;
    if (takesModule && (previous === "-m" || previous === "--module") && !LAUNCHER_MODULES.test(word)) {
      return TOOLS.test(word) ? undefined : { kind: "module", target: word, index };
    }
    takesModule ||= PYTHON_LAUNCHERS.test(basename(word));
    const program = resolveWord(word, workingDirectory);
    if (program) return { ...program, index };
  }
  const afterRun = words.findIndex((word, index) => words[index - 1] === "run" && !word.startsWith("-"));
  return afterRun > 0 && !isLauncher(words[afterRun] ?? "") ? describeUnknown(words, afterRun) : undefined;
}

function describeUnknown(words: string[], index: number): Program {
  const target = words[index] ?? "";
  return { kind: /[./]/.test(target) ? "file" : "unknown", target, index };
}
