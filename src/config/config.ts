import { statSync } from "node:fs";
import { resolve } from "node:path";
import { UsageError } from "../errors.ts";
import { registerCommandSecrets } from "../report/secrets.ts";
import { findCases } from "./cases.ts";
import { MAX_RANKS, OPTIONS, type Option, type OptionKey, type Options, optionName } from "./options.ts";
import { parseScript, type Script } from "./script.ts";

/** Options as typed. Blank text means "not given", as it does for an action's input. */
export type RawOptions = Partial<Record<OptionKey, string>>;

export interface Config extends Omit<Options, "case" | "script"> {
  /** Absolute. */
  workingDirectory: string;
  /** Existing files, relative to the working directory. */
  cases: string[];
  script?: Script;
  /** What the user gave, for the command that repeats a check. */
  given: RawOptions;
}

function parseOption(key: string, option: Option, typed: string | undefined): unknown {
  const value = typed ?? option.default;
  if (value === undefined) return undefined;
  const parsed = option.value.safeParse(value);
  if (parsed.success) return parsed.data;
  throw new UsageError(`${optionName(key)} ${parsed.error.issues[0]?.message}, not ${JSON.stringify(value)}.`);
}

function givenOptions(raw: RawOptions): RawOptions {
  return Object.fromEntries(
    Object.entries(raw)
      .map(([key, value]) => [key, value?.trim()])
      .filter(([, value]) => value),
  );
}

/** Parses every option without touching the disk. */
export function parseOptions(raw: RawOptions): Options {
  const given = givenOptions(raw);
  return Object.fromEntries(
    Object.entries(OPTIONS).map(([key, option]) => [key, parseOption(key, option, given[key as OptionKey])]),
  ) as Options;
}

/** Everything but `script`, which `loadConfig` adds. */
export function parseConfig(raw: RawOptions): Config {
  const { case: cases, script: _, ...options } = parseOptions(raw);
  const workingDirectory = resolve(options.workingDirectory);
  if (!statSync(workingDirectory, { throwIfNoEntry: false })?.isDirectory()) {
    throw new UsageError(`working-directory ${options.workingDirectory} is not a folder.`);
  }
  if (options.device === "cpu" && options.requireGpu) {
    throw new UsageError("require-gpu cannot be met with device cpu. Drop one of them.");
  }
  if (options.device === "cpu" && options.backend === "nccl") {
    throw new UsageError("backend nccl needs GPUs, but device is cpu. Drop one of them.");
  }
  return {
    ...options,
    workingDirectory,
    cases: findCases(cases, workingDirectory),
    given: givenOptions(raw),
  };
}

export async function loadConfig(raw: RawOptions): Promise<Config> {
  for (const command of [raw.script, raw.launcher]) registerCommandSecrets(command ?? "");
  const config = parseConfig(raw);
  if (config.given.script === undefined) return config;
  const script = await parseScript(config.given.script, config.workingDirectory);
  if (config.ranks === undefined && (script.ranks ?? 0) > MAX_RANKS) {
    throw new UsageError(
      `script asks for ${script.ranks} processes, and the limit is ${MAX_RANKS}. Set \`ranks\` to fewer.`,
    );
  }
  return { ...config, script };
}
