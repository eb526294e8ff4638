import { Command, CommanderError, Option } from "commander";
import manifest from "../../package.json" with { type: "json" };
import type { RawOptions } from "../config/config.ts";
import { type OptionKey, optionName, optionsFor } from "../config/options.ts";
import { joinWords } from "../config/shell.ts";
import { UsageError } from "../errors.ts";

export type Invocation =
  | { name: "check"; options: RawOptions }
  | { name: "doctor"; options: RawOptions; log?: string }
  | { name: "init"; gpuRunner?: string; useCase?: boolean };

const LISTS: OptionKey[] = ["case", "accept", "requirements"];
const DOCTOR_OPTIONS: OptionKey[] = [
  ...(["ranks", "device", "backend", "requireGpu", "python", "torchVersion", "requirements"] as const),
  ...(["workingDirectory", "launcher", "timeout", "report", "results"] as const),
];

const HINTS: Record<string, string> = {
  "check commander.unknownOption": "A script and its own arguments go after --, as in: check -- train.py --lr 0.1",
  "doctor commander.excessArguments": "A log goes after --log.",
};

function addOptions(command: Command, keys?: OptionKey[]): Command {
  for (const [key, option] of optionsFor("cli").filter(([key]) => keys?.includes(key) ?? true)) {
    // A switch that is on by default is of use only with a value.
    const argument = option.argument ?? (option.default === "true" ? "BOOLEAN" : undefined);
    const fallback = option.otherwise ?? (argument && option.default);
    const flag = new Option(
      `--${optionName(key)}${argument ? ` <${argument}>` : ""}`,
      `${option.help}${fallback ? ` (default: ${fallback})` : ""}`,
    );
    if (LISTS.includes(key)) flag.argParser((value: string, earlier?: string) => `${earlier ?? ""}\n${value}`);
    command.addOption(flag);
  }
  return command;
}

/** A switch may be given a value, as its input is, but must not swallow the case file after it. */
function takeSwitches(args: string[]): { rest: string[]; switches: RawOptions } {
  const keys = optionsFor("cli").flatMap(([key, { argument }]) => (argument ? [] : [key]));
  const switches: RawOptions = {};
  const rest: string[] = [];
  for (let index = 0; index < args.length; index++) {
    const [name, value] = (args[index] ?? "").split("=");
    const key = keys.find((candidate) => name === `--${optionName(candidate)}`);
    if (key) switches[key] = value ?? (/^(true|false)$/i.test(args[index + 1] ?? "") ? args[++index] : "true");
    else rest.push(args[index] ?? "");
  }
  return { rest, switches };
}

/** A single word may be a whole command that was pasted inside quotes. */
function joinCommand(words: string[]): string {
  const [word = ""] = words;
  return words.length === 1 && /\.(py|sh)\s|^\S+\s+-m\s|^(python|torchrun|bash)\S*\s/.test(word)
    ? word
    : joinWords(words);
}

/** Undefined once help or the version has been printed. */
export function parseArguments(argv: string[]): Invocation | undefined {
  const split = argv.includes("--") ? argv.indexOf("--") : argv.length;
  const { rest, switches } = takeSwitches(argv.slice(0, split));
  const script = argv.slice(split + 1);
  let invocation: Invocation | undefined;
  const program = new Command("ddp-regression")
    .description(manifest.description)
    .version(manifest.version)
    .exitOverride()
    .configureOutput({ outputError: () => {} });

  addOptions(program.command("check"))
    .description("check cases and a script on N ranks")
    .usage("[CASE.py ...] [options] [-- SCRIPT.py ARGS ...]")
    .argument("[cases...]")
    .action((cases: string[], options: RawOptions) => {
      if (split < argv.length && (options.script !== undefined) === script.length > 0) {
        throw new UsageError("Give one script: after --, or with --script.");
      }
      const subjects = { case: [options.case, ...cases].join("\n"), script: options.script ?? joinCommand(script) };
      invocation = { name: "check", options: { ...options, ...switches, ...subjects } };
    });
  addOptions(program.command("doctor"), DOCTOR_OPTIONS)
    .description("examine this machine, or explain a failed job's log")
    .option("--log <FILE>", "Log to explain")
    .action(({ log, ...options }: RawOptions & { log?: string }) => {
      invocation = { name: "doctor", options: { ...options, ...switches }, log };
    });
  program
    .command("init")
    .description("write a workflow that checks this repository's training script")
    .option("--gpu-runner <LABEL>", "Add a GPU job on runners with this label")
    .option("--case", "Write a case to fill in, and check that in place of a script")
    .action(({ gpuRunner, case: useCase }: { gpuRunner?: string; case?: boolean }) => {
      invocation = { name: "init", gpuRunner, useCase };
    });

  try {
    program.parse(rest, { from: "user" });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode === 0) return undefined;
    if (error.code === "commander.help") throw new UsageError("Name a command: check, doctor or init.");
    const message = error.message.replace(/^error: /, "").replaceAll("\n", " ");
    const hint = message.includes("Did you mean") ? undefined : HINTS[`${rest[0]} ${error.code}`];
    throw new UsageError(hint ? `${message.replace(/\.$/, "")}. ${hint}` : message);
  }
  return invocation;
}
