// Interprets shell code to learn which commands it would start. No program runs, and no file or network is touched.
import { basename } from "node:path";
import { Bash, type CommandContext, defineCommand, type ExecResult, getCommandNames } from "just-bash/browser";
import { UsageError } from "../../errors.ts";
import { childEnvironment } from "../../launch/environment.ts";
import { findProgram } from "../commands.ts";
import type { Evaluation } from "../script.ts";
import { ASSIGNMENT, joinWords } from "../shell.ts";
import { ARGUMENTS_COMMAND, RECORD_COMMAND, ShellFileSystem } from "./file-system.ts";
import { joinContinuedLines } from "./lines.ts";

const SHELL_VARIABLES = ["PWD", "OLDPWD", "SHLVL", "_"];
const SUCCESS: ExecResult = { stdout: "", stderr: "", exitCode: 0 };
/** A launch script that waits for a service would loop for ever, since nothing runs. */
const LIMITS = { maxLoopIterations: 1000, maxCommandCount: 20_000 };

/** `command -v` finds only the programs that have been defined. `env` replaces the interpreter's, which exports nothing. */
const INITIAL_PROGRAMS = ["env", "python", "python3", "torchrun", "accelerate", "deepspeed", "uv", "conda"];

/** Recovers the arguments after the ninth from `$@`, which joins them with spaces. */
async function printArguments(_: string[], { env }: CommandContext): Promise<ExecResult> {
  const args = Array.from({ length: Number(env.get("#") ?? 0) }, (_, index) => env.get(`${index + 1}`) ?? "");
  const joined = env.get("@") ?? "";
  if (args.length <= 9 || args.join(" ") === joined) return { ...SUCCESS, stdout: joinWords(args) };
  const first = args.slice(0, 9);
  const recovered = [...first, ...joined.slice(first.join(" ").length + 1).split(" ")];
  if (recovered.length === args.length) return { ...SUCCESS, stdout: joinWords(recovered) };
  const stderr = `${env.get("0")} gets an argument with a space after its ninth. Start it by name, or with bash or python.`;
  return { stdout: "", stderr, exitCode: 2 };
}

export async function evaluateShell(code: string, workingDirectory: string): Promise<Evaluation> {
  if (code.includes("\0")) throw new UsageError("script cannot be read: it holds a null character.");
  const defineProgram = (name: string) => defineCommand(name, (args, context) => record([name, ...args], context));
  const builtInNames: string[] = [...getCommandNames(), RECORD_COMMAND, ARGUMENTS_COMMAND];
  const files = new ShellFileSystem((name) => {
    if (builtInNames.includes(name)) return;
    shell.registerCommand(defineProgram(name));
  });
  // The interpreter keeps its commands in /usr/bin.
  const inherited = childEnvironment({ PATH: `${process.env.PATH}:/usr/bin` });
  const commands: Evaluation["commands"] = [];
  /** The launchers around the shell script that is being interpreted, as in `srun bash job.sh`. */
  const outerWords: string[][] = [];

  function listChangedVariables({ exportedEnv = {} }: CommandContext): Record<string, string> {
    const isChanged = (name: string, value: string) => value !== inherited[name] && !SHELL_VARIABLES.includes(name);
    return Object.fromEntries(Object.entries(exportedEnv).filter(([name, value]) => isChanged(name, value)));
  }

  async function record(words: string[], context: CommandContext): Promise<ExecResult> {
    const command = { words, workingDirectory: context.cwd, env: listChangedVariables(context) };
    const program = findProgram(command);
    if (program?.kind !== "shell" || !context.exec) {
      commands.push({ ...command, words: [...outerWords.flat(), ...words], fileChanges: [...files.changes] });
      return SUCCESS;
    }
    const isShell = /^\w*sh$/.test(basename(program.target));
    outerWords.push(words.slice(0, program.index));
    try {
      const exports = words.slice(0, program.index).filter((word) => ASSIGNMENT.test(word));
      const start = joinWords(["bash", ...words.slice(program.index + (isShell ? 1 : 0))]);
      const inner = exports.length > 0 ? `export ${joinWords(exports)}; ${start}` : start;
      return await context.exec(inner, { cwd: context.cwd, env: context.exportedEnv });
    } finally {
      outerWords.pop();
    }
  }

  const shell: Bash = new Bash({
    fs: files.interface,
    cwd: workingDirectory,
    env: inherited,
    customCommands: [
      defineCommand(RECORD_COMMAND, record),
      defineCommand(ARGUMENTS_COMMAND, printArguments),
      ...INITIAL_PROGRAMS.map(defineProgram),
    ],
    executionLimits: LIMITS,
    sleep: async () => {},
    defenseInDepth: false,
  });
  // As in a workflow's `run`, an error ends the code. Every assignment is exported, and an unset variable is an error.
  const { exitCode, stderr } = await shell.exec(`set -aeu\n${joinContinuedLines(code, workingDirectory)}`, {
    rawScript: true,
  });
  const failure = exitCode === 0 ? undefined : stderr.trim().split("\n").at(-1) || `it exits with code ${exitCode}.`;
  return { commands, inputFiles: [...files.inputFiles], failure };
}
