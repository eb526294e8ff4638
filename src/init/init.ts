import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { execaSync } from "execa";
import { UsageError } from "../errors.ts";
import { findRepository } from "../files.ts";
import { printable } from "../report/text.ts";
import { listed } from "../words.ts";
import { CASE_TEMPLATE } from "./case.ts";
import { type Dependencies, findDependencies } from "./dependencies.ts";
import { findTrainingScripts } from "./script.ts";
import { renderWorkflow } from "./workflow.ts";

const CASE_FILE = "tests/ddp_case.py";
const WORKFLOW_FILE = ".github/workflows/ddp-regression.yml";

/** The branch whose runs fill the cache that pull requests read. */
function findDefaultBranches(repository: string): string[] {
  const query = ["symbolic-ref", "--short", "refs/remotes/origin/HEAD"];
  const { stdout } = execaSync("git", query, { cwd: repository, reject: false });
  return stdout ? [stdout.replace(/^origin\//, "")] : ["main", "master"];
}

function parseLabels(typed: string): string[] {
  const labels = typed.split(",").map((label) => label.trim());
  if (labels.every((label) => /^\w[\w ./=+:@-]*$/.test(label))) return labels;
  throw new UsageError(`gpu-runner must be runner labels, such as self-hosted,gpu, not ${JSON.stringify(typed)}.`);
}

function create(file: string, content: string, cwd: string): string {
  const name = relative(cwd, file);
  try {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content, { flag: "wx" });
    return `Wrote ${name}`;
  } catch (error) {
    const { code, syscall, message } = error as NodeJS.ErrnoException;
    if (code === "EEXIST" && syscall === "open") return `Kept ${name}, which already exists`;
    throw new UsageError(`Cannot write ${name}: ${message}`);
  }
}

function listNextSteps([script, ...others]: string[], { requirements }: Dependencies): string[] {
  const flags = requirements ? ` --requirements ${requirements}` : "";
  const check = (subject: string) =>
    `Run: ddp-regression check ${subject}${flags && `\n     If your packages are not installed, add${flags} after check`}`;
  const commit = 'Commit, and make "DDP regression (CPU)" a required check.';
  if (script === undefined) return [`Fill in the four functions of ${CASE_FILE}.`, check(CASE_FILE), commit];
  const alternatives = others.length > 0 ? `\n     Other training scripts: ${listed(others, 5)}` : "";
  const edit = `The workflow checks ${script}. In its \`script\`, add arguments that keep the model and the data small.`;
  return [edit + alternatives, check(`-- ${script}`), commit];
}

/**
 * Writes a workflow for the repository's training script, or for a case to fill in if there is none or `useCase` is set.
 * Overwrites nothing, and returns the text to print.
 */
export function init(options: { cwd: string; gpuRunner?: string; useCase?: boolean }): string {
  const cwd = resolve(options.cwd);
  const gpuLabels = options.gpuRunner === undefined ? undefined : parseLabels(options.gpuRunner);
  // GitHub reads workflows only at the top of a repository.
  const repository = findRepository(cwd) ?? cwd;
  const scripts = options.useCase ? [] : findTrainingScripts(cwd);
  const dependencies = findDependencies(cwd);
  const text = renderWorkflow({
    subject: scripts[0] === undefined ? { case: CASE_FILE } : { script: scripts[0] },
    workingDirectory: relative(repository, cwd).replaceAll("\\", "/"),
    dependencies,
    defaultBranches: findDefaultBranches(repository),
    gpuLabels,
  });
  const workflow = join(repository, WORKFLOW_FILE);
  const noGpuJob = gpuLabels && existsSync(workflow) ? ". To get the GPU job, remove it and run this again" : "";
  const results = [
    ...(scripts.length === 0 ? [create(join(cwd, CASE_FILE), CASE_TEMPLATE, cwd)] : []),
    create(workflow, text, cwd) + noGpuJob,
  ];
  const steps = listNextSteps(scripts, dependencies).map((step, index) => `  ${index + 1}. ${step}`);
  return printable([...results, "", "Next:", ...steps, ""].join("\n"));
}
