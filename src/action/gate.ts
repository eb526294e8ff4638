// Ends the job early, before any install, when a change touches no training code.
import { getExecOutput } from "@actions/exec";
import { glob } from "tinyglobby";
import type { Config } from "../config/config.ts";
import { childEnvironment } from "../launch/environment.ts";
import { skipEverything } from "../plan/skips.ts";
import type { Outcome } from "../report/model.ts";
import { plural } from "../words.ts";
import { changedFiles } from "./changes.ts";
import { log } from "./log.ts";
import { alwaysCounts, compilePaths } from "./paths.ts";
import { compileReferences } from "./references.ts";
import { repositoryPath, repositoryRoot } from "./repository.ts";

async function trackedFiles(cwd: string): Promise<string[]> {
  // In a container, the checkout belongs to another user.
  const args = ["-c", `safe.directory=${cwd}`, "ls-files", "-z"];
  return getExecOutput("git", args, { cwd, env: childEnvironment(), silent: true }).then(
    ({ stdout }) => stdout.split("\0").filter(Boolean),
    () => glob("**", { cwd, dot: true, ignore: [".git"], followSymbolicLinks: false }),
  );
}

function skipped(config: Config, changed: number): Outcome {
  return skipEverything(config, "no_training_changes", {
    message: `Of ${plural(changed, "changed file")}, none matches \`paths\`, is named by the check or its configs, or is a workflow or requirements file.`,
    remedy: "If this change can affect training, widen `paths` or start the workflow by hand.",
  });
}

/** The skipped outcome, or nothing if the checks must run. */
export async function gate(config: Config): Promise<Outcome | undefined> {
  const { paths, workingDirectory } = config;
  const tracked = await trackedFiles(repositoryRoot(workingDirectory));
  const inPaths = compilePaths(paths, repositoryPath(workingDirectory, "."), tracked);
  let changed = 0;
  try {
    const isReferenced = compileReferences(config, tracked);
    for await (const file of changedFiles()) {
      if (inPaths(file) || alwaysCounts(file) || isReferenced(file)) {
        log(`Checking, because ${file} changed.`);
        return undefined;
      }
      changed++;
    }
    if (changed > 0) return skipped(config, changed);
    log("Checking, because GitHub lists no changed file.");
  } catch (error) {
    log(`Checking, because the changed files are not known: ${(error as Error).message}`);
  }
  return undefined;
}
