// The cases and the script to check, the first probe of each, and the command that repeats it.
import { relative } from "node:path";
import type { Config } from "../config/config.ts";
import { type OptionKey, optionName } from "../config/options.ts";
import type { Script } from "../config/script.ts";
import { joinWords, splitLines } from "../config/shell.ts";
import type { Probe } from "../launch/probe.ts";
import type { Check } from "../report/model.ts";
import { parameterTolerances } from "../verdict/training/tolerance.ts";
import { listed } from "../words.ts";
import type { Placement } from "./plan.ts";

type Invocation = Pick<Probe, "target" | "module" | "args" | "env" | "launcher" | "workingDirectory" | "fileChanges">;

export interface Subject {
  kind: Probe["kind"];
  invocation: Invocation;
  label: string;
  /** How the command line names it. */
  words: string[];
  notes: string[];
}

const DEFAULT_STEPS = { case: 3, script: 8 };
const SAMPLES_PER_RANK = 4;

function describeCase(file: string, workingDirectory: string): Subject {
  const invocation: Invocation = {
    target: file,
    module: false,
    args: [],
    env: {},
    launcher: "torchrun",
    workingDirectory,
    fileChanges: [],
  };
  return { kind: "case", invocation, label: file, words: [file], notes: [] };
}

/** An expanded command may hold the values of variables, so reports show it as it was typed. */
function describeScript(script: Script, typed: string): Subject {
  const { target, module, args, env, launcher, workingDirectory, fileChanges, isPlain, skippedPrograms } = script;
  const program = [...(module ? ["-m"] : []), target];
  const notes = [
    !isPlain && `The command starts ${joinWords(program)}. Its shell code was interpreted, and ran no program.`,
    skippedPrograms.length > 0 && `These were taken to succeed without output: ${listed(skippedPrograms, 10)}.`,
  ];
  return {
    kind: "script",
    invocation: { target, module, args, env, launcher, workingDirectory, fileChanges },
    label: isPlain ? joinWords([...program, ...args]) : splitLines(typed).join(" ").replace(/\s+/g, " ").trim(),
    words: isPlain ? ["--", ...script.words] : ["--script", typed],
    notes: notes.filter((note) => note !== false),
  };
}

export function subjectsOf({ cases, script, given, workingDirectory }: Config): Subject[] {
  const subjects = cases.map((file) => describeCase(file, workingDirectory));
  return script ? [...subjects, describeScript(script, given.script ?? "")] : subjects;
}

export function firstProbe({ kind, invocation }: Subject, config: Config, placement: Placement): Probe {
  const { device, backend, gpuCount, rankEnv } = placement;
  // On GPUs, the placement has already applied the command's choice of devices, if they exist.
  const { CUDA_VISIBLE_DEVICES: _, ...otherVariables } = invocation.env;
  return {
    kind,
    ...invocation,
    env: device === "cuda" ? otherVariables : invocation.env,
    requireIsolation: config.requireIsolation,
    writableHosts: config.writableHosts,
    hiddenPaths: [],
    defaultDevice: false,
    device,
    backend,
    gpuCount,
    referenceOnCpu: placement.referenceOnCpu ?? false,
    rankEnv,
    ranks: rankEnv.length,
    steps: config.steps ?? DEFAULT_STEPS[kind],
    tolerances: parameterTolerances(config),
    batchSize: config.batchSize ?? null,
    defaultBatchSize: SAMPLES_PER_RANK * rankEnv.length,
    seed: config.seed,
    precision: "as_written",
    perSampleNorm: false,
    backwardScale: 1,
    pretendCuda: true,
    sets: "apart",
    // A script's compiling is turned off through the compiler itself.
    compiler: kind === "script",
    everyRank: false,
    spawns: false,
    reference: "whole",
    referenceScale: 1,
  };
}

/** The options that decide a verdict. Where the interpreter and the reports are is the machine's own affair. */
const REPEATED: OptionKey[] = [
  ...(["device", "backend", "steps", "batchSize", "seed", "rtol", "atol", "accept", "lossWeight"] as const),
  ...(["nativeWidth", "nativeDepth", "torchVersion", "timeout", "writableHosts"] as const),
];

export function reproduceCommand(config: Config, check: Check, subject?: Subject): string {
  const folder = relative(process.cwd(), config.workingDirectory);
  const values: [string, string | undefined][] = [
    ["ranks", check.ranks?.toString()],
    ...REPEATED.map((key): [string, string | undefined] => [key, config.given[key]?.replace(/\s*\n\s*/g, ",")]),
    ["requirements", config.requirements.join(",")],
    ["workingDirectory", folder],
  ];
  const flags = values.flatMap(([key, value]) => (value ? [`--${optionName(key)}`, value] : []));
  return joinWords([
    "ddp-regression",
    "check",
    ...flags,
    ...(check.kind === "native" && config.requireGpu ? ["--require-gpu"] : []),
    ...(subject?.words ?? []),
  ]);
}
