import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { RunnerError } from "../errors.ts";
import { findOnPath } from "../files.ts";
import type { Host } from "../host.ts";
import { type Build, requireDriverFits, sourcesOf } from "./builds.ts";
import { redact } from "./indexes.ts";
import { pythonIn } from "./interpreters.ts";
import { readConfinedPipSettings } from "./pip-settings.ts";
import { copyProject, pointAtCheckouts } from "./projects.ts";
import type { Recipe } from "./recipe.ts";

// Settings that would send packages to the user's environment, count its packages as installed, or wait for a password.
const CONFINED = { PIP_USER: "0", PIP_TARGET: "", PIP_PREFIX: "", PIP_ROOT: "", PYTHONPATH: "", PIP_NO_INPUT: "1" };

/** Commands that give the end of their output if they fail. */
function installerFor(environment: string, scratch: string, recipe: Recipe, host: Host) {
  // uv does not read pip's settings, so it would bypass an index that only they name.
  const uv = recipe.settings.pip.length > 0 && recipe.settings.uv.length === 0 ? undefined : findOnPath("uv");
  const python = pythonIn(environment);
  const run = async (command: string, args: string[], env = {}): Promise<string | undefined> => {
    try {
      await host.setUp(command, args, {
        cwd: recipe.workingDirectory,
        env: { ...CONFINED, ...env },
        signal: host.signal,
      });
      return undefined;
    } catch (error) {
      host.signal.throwIfAborted();
      return redact((error as Error).message);
    }
  };
  return {
    name: uv ? ("uv" as const) : ("pip" as const),
    create: () =>
      uv
        ? run(uv, ["venv", "--no-project", "--python", recipe.python, environment])
        : run(recipe.python, ["-I", "-m", "venv", environment]),
    async add(args: string[], index?: string) {
      const env = { TMPDIR: scratch, ...(index && { PIP_EXTRA_INDEX_URL: index, UV_EXTRA_INDEX_URL: index }) };
      if (!uv) {
        const settings = await readConfinedPipSettings(python, recipe.workingDirectory);
        return run(python, ["-I", "-m", "pip", "install", "--progress-bar=off", ...args], { ...settings, ...env });
      }
      // pip's rule for two indexes: ours are both public, and a requirements file is written for pip.
      const hasExtraIndex = index || recipe.requirements.lines.some((line) => line.startsWith("--extra-index-url"));
      const strategy = hasExtraIndex ? ["--index-strategy=unsafe-best-match"] : [];
      return run(uv, ["pip", "install", "--python", python, "--compile-bytecode", ...strategy, ...args], env);
    },
  };
}

/** Lines may hold credentials, so they reach the installer in a file that is removed, never as arguments. */
function listArguments(kind: "requirement" | "constraint", lines: string[], file: string): string[] {
  writeFileSync(file, lines.join("\n"));
  // uv splits a --constraint at spaces, but not a line of a requirements file that names one.
  writeFileSync(`${file}.in`, `--${kind} ${file.replace(/.*\//, "")}`);
  return lines.length > 0 ? ["--requirement", `${file}.in`] : [];
}

/** Creates `environment` and installs the recipe there. */
export async function install(environment: string, recipe: Recipe, build: Build, host: Host): Promise<void> {
  const { lines, constraints, projects } = recipe.requirements;
  const scratch = join(environment, "scratch");
  const installer = installerFor(environment, scratch, recipe, host);
  host.progress(`Installing ${recipe.torch} with ${installer.name} into ${environment}; later runs reuse it`);
  let failure = await installer.create();
  if (failure !== undefined) {
    throw new RunnerError("venv_failed", `${recipe.python} could not create a virtual environment.`, failure);
  }
  const installFailed = (what: string) => new RunnerError("install_failed", `${what} could not be installed.`, failure);

  mkdirSync(scratch, { mode: 0o700 });
  const limits = listArguments("constraint", constraints, join(scratch, "constraints.txt"));
  let listed = listArguments("requirement", lines, join(scratch, "requirements.txt"));
  // Hashes on one requirement are demanded of all in the same command. So these go first, and then only hold their place.
  if (lines.some((line) => line.includes("--hash"))) {
    failure = await installer.add([...listed, ...limits]);
    if (failure !== undefined) throw installFailed("The requirements");
    const pins = lines.map((line) => line.replace(/\s*--hash[=\s]+\S+|^--require-hashes/g, ""));
    listed = listArguments("requirement", pins, join(scratch, "pins.txt"));
  }
  const copies = [];
  for (const project of projects) copies.push(await copyProject(project, environment));
  const wanted = [...listed, ...limits, ...copies.flatMap(({ requirement }) => ["--editable", requirement])];
  const settings = [...recipe.settings[installer.name], ...lines.filter((line) => /^(-i|--[\w-]*index)/.test(line))];
  const ownIndex = settings.some((setting) => !/^\s*find.links/i.test(setting));

  for await (const { bound, index } of sourcesOf(build, ownIndex, host.signal)) {
    if (build === "cpu" && !index && !ownIndex && process.platform === "linux") {
      host.progress("PyTorch's CPU wheels are out of reach. The default index's bring CUDA, and take about 6 GB");
    }
    failure = await installer.add([bound ? `${recipe.torch},${bound}` : recipe.torch, "numpy", ...wanted], index);
    if (failure === undefined) break;
  }
  if (failure !== undefined) {
    const fit = build.startsWith("cuda12") ? " for CUDA 12, whose builds need Python 3.14 or earlier," : "";
    throw installFailed(`${recipe.torch}${fit}${wanted.length > 0 ? " and the requirements" : ""}`);
  }
  rmSync(scratch, { recursive: true });
  requireDriverFits(environment, build);
  const copied = copies.flatMap((copy) => copy.copied);
  if (copies.length > 0) pointAtCheckouts(environment, copied);
}
