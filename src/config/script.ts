// Turns the `script` option into the one Python program to check.
import { resolve } from "node:path";
import { UsageError } from "../errors.ts";
import { isFile } from "../files.ts";
import { registerSecrets } from "../report/secrets.ts";
import { listed } from "../words.ts";
import { type Command, findProgram, type Program } from "./commands.ts";
import { type Launcher, readLauncher } from "./launchers.ts";
import { isPlainCommand, joinWords, splitWords } from "./shell.ts";

export type { Launcher };

/** What the shell code did to the file system before it started the program. `content` is a text or a link's target. */
export interface FileChange {
  kind: "file" | "directory" | "link" | "removed";
  path: string;
  content: string;
}

/** The commands that `script` would start, none of which has run. */
export interface Evaluation {
  commands: (Command & { fileChanges: FileChange[] })[];
  /** Absolute paths of the files that the shell code read, itself included. */
  inputFiles: string[];
  /** Why the shell code ended in an error, if it did. */
  failure?: string;
}

export interface Script {
  /** A file relative to `workingDirectory`, a module's name or a console entry point. */
  target: string;
  module: boolean;
  args: string[];
  /** The variables that the command sets. */
  env: Record<string, string>;
  /** The process count that a pasted launcher asked for. */
  ranks?: number;
  launcher: Launcher;
  /** Absolute. */
  workingDirectory: string;
  fileChanges: FileChange[];
  inputFiles: string[];
  /** The whole command after expansion, launcher included. */
  words: string[];
  /** Whether the option needed no expansion, so that `words` hold nothing but what was typed. */
  isPlain: boolean;
  /** The other programs that the shell code names, which do not run. */
  skippedPrograms: string[];
}

async function evaluate(text: string, workingDirectory: string): Promise<Evaluation & { isPlain: boolean }> {
  const command = isPlainCommand(text) && { words: splitWords(text, "script"), workingDirectory, env: {} };
  if (command && findProgram(command)?.kind !== "shell") {
    return { commands: [{ ...command, fileChanges: [] }], inputFiles: [], isPlain: true };
  }
  const { evaluateShell } = await import("./shell/evaluate.ts");
  return { ...(await evaluateShell(text, workingDirectory)), isPlain: false };
}

type Launch = Evaluation["commands"][number] & { program: Program };

function selectLaunch({ commands, failure }: Evaluation, text: string): Launch {
  if (failure !== undefined) throw new UsageError(`script cannot be evaluated: ${failure}`);
  const launches = commands.flatMap((command) => {
    const program = findProgram(command);
    return program ? [{ ...command, program }] : [];
  });
  // A command that is not installed here may be an entry point of the environment that `requirements` builds.
  const known = launches.filter(({ program }) => program.kind !== "unknown");
  const distinct = new Map((known.length > 0 ? known : launches).map((launch) => [joinWords(launch.words), launch]));
  const [launch, second] = distinct.values();
  if (!launch) throw new UsageError(`script names no Python file or -m module: ${text}`);
  if (!second) return launch;
  throw new UsageError(
    `script runs ${distinct.size} programs (${listed([...distinct.keys()])}), and a check takes one. Give each its own check or step. To continue one command on the next line, end the line with a backslash.`,
  );
}

export async function parseScript(text: string, baseDirectory: string): Promise<Script> {
  const evaluation = await evaluate(text, baseDirectory);
  for (const { words, env } of evaluation.commands) {
    registerSecrets([...Object.entries(env).map(([name, value]) => `${name}=${value}`), ...words]);
  }
  const launch = selectLaunch(evaluation, text);
  const { words, workingDirectory, fileChanges, program } = launch;
  const { kind, target, index } = program;
  const path = resolve(workingDirectory, target);
  if (kind === "file" && !isFile(path)) throw new UsageError(`There is no script ${target} in ${workingDirectory}.`);
  const { env, ranks, launcher, dropsSeparator } = readLauncher(words.slice(0, index), workingDirectory);
  const skipped = evaluation.commands.filter((command) => joinWords(command.words) !== joinWords(words));
  return {
    target,
    module: kind === "module",
    args: words.slice(index + (dropsSeparator && words[index + 1] === "--" ? 2 : 1)),
    env: { ...launch.env, ...env },
    ranks,
    launcher,
    workingDirectory,
    fileChanges,
    inputFiles: evaluation.inputFiles,
    words,
    isPlain: evaluation.isPlain,
    skippedPrograms: [...new Set(skipped.flatMap((command) => command.words.slice(0, 1)))],
  };
}
