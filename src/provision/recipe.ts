import { resolve } from "node:path";
import { execa } from "execa";
import type { Config } from "../config/config.ts";
import { UsageError } from "../errors.ts";
import { findOnPath, isFile } from "../files.ts";
import { childEnvironment } from "../launch/environment.ts";
import { type IndexSettings, readIndexSettings, redact } from "./indexes.ts";
import { userPythons } from "./interpreters.ts";
import { describeProject } from "./projects.ts";
import { digest, type Requirements, readRequirements } from "./requirements.ts";
import { formatClauses, OLDEST_TORCH, parseTorchVersion } from "./versions.ts";

/** What goes into an environment of our own, apart from the build of torch. */
export interface Recipe {
  /** Changes with anything that decides the environment's content. Credentials do not. */
  key: string;
  python: string;
  torch: string;
  requirements: Requirements;
  settings: IndexSettings;
  workingDirectory: string;
}

/** Raise this when environments made by an earlier release must not be reused. */
const LAYOUT = 1;

const IDENTIFY = `import os, sys, sysconfig
assert sys.version_info >= (3, 10)
print(os.path.realpath(sys._base_executable), sys.version, sysconfig.get_platform(), sep="\\n")`;

async function findBasePython(config: Config) {
  const versioned = config.python
    ? []
    : [15, 14, 13, 12, 11, 10].flatMap((minor) => findOnPath(`python3.${minor}`) ?? []);
  const options = { cwd: config.workingDirectory, env: childEnvironment(), extendEnv: false, reject: false };
  for (const candidate of [...userPythons(config), ...versioned]) {
    const { failed, stdout } = await execa(candidate, ["-I", "-c", IDENTIFY], { ...options, timeout: 20_000 });
    if (!failed && stdout) return { python: stdout.replace(/\n.*/s, ""), identity: stdout };
  }
  if (config.python) throw new UsageError(`python ${config.python} does not run, or is older than Python 3.10.`);
  return undefined;
}

/** The variables by which an installer chooses among versions, with the files that they name. */
function describeLimits(workingDirectory: string): unknown {
  const names = Object.keys(process.env).filter((name) =>
    /^(PIP|UV)_(CONSTRAINT|OVERRIDE|EXCLUDE|PRE|RESOL)/.test(name),
  );
  return names.sort().map((name) => {
    const words = redact(process.env[name] ?? "").split(/\s+/);
    const files = words.filter((word) => isFile(resolve(workingDirectory, word)));
    return [name, words, readRequirements(files, workingDirectory).lines.map(redact)];
  });
}

/** Undefined when the machine has no Python to build an environment on. */
export async function writeRecipe(config: Config): Promise<Recipe | undefined> {
  const { workingDirectory } = config;
  const requirements = readRequirements(config.requirements, workingDirectory);
  const base = await findBasePython(config);
  if (!base) return undefined;
  const torch = `torch${formatClauses([{ operator: ">=", version: OLDEST_TORCH }, ...parseTorchVersion(config.torchVersion)])}`;
  const settings = readIndexSettings(workingDirectory);
  const { lines, constraints, archives, projects } = requirements;
  const limits = describeLimits(workingDirectory);
  const content = [lines.map(redact), constraints.map(redact), archives, projects.map(describeProject), limits];
  const key = digest(JSON.stringify([LAYOUT, base.identity, torch, settings, content])).slice(0, 20);
  return { key, python: base.python, torch, requirements, settings, workingDirectory };
}
