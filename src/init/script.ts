// Finds a repository's training scripts by reading them.
import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { joinWords } from "../config/shell.ts";
import { createFileLister } from "../provision/projects.ts";

const MAX_FILE_BYTES = 1 << 20;
const NOT_TRAINING =
  /(^|\/)(tests?|docs?|third_party|vendor)\/|(^|\/)(test_[^/]*|[^/]*_test|setup|conftest|__init__)\.py$/;
const TRAINING_NAME = /train|fine_?tun/i;
const OTHER_NAME = /eval|infer|predict|sampl|generat|bench|export|conver|prepare|util|example|legacy/i;
const ENTRY_POINT =
  /^if __name__ *==|^(\w+ *= *)?(main|\S*\.(parse_args|init_process_group|fit|train))\(|^(for|while) /m;
const DISTRIBUTED =
  /init_process_group|init_device_mesh|DistributedDataParallel|Accelerator\(|Trainer\(|Fabric\(|LightningCLI/;
const TRAINS = /\.backward\(|\.fit\(|[tT]rainer\b.*\.train\(/;

/** Zero for a file that does not train, or that cannot be started. */
function scoreScript(file: string, source: string): number {
  const isNamedTraining = TRAINING_NAME.test(basename(file));
  const evidence = [isNamedTraining, DISTRIBUTED.test(source), TRAINS.test(source)].filter(Boolean).length;
  if (evidence === 0 || !(ENTRY_POINT.test(source) || (basename(file) === "train.py" && evidence > 1))) return 0;
  const nameScore = (basename(file) === "train.py" ? 3 : 0) - (OTHER_NAME.test(file) ? 4 : 0);
  return Math.max(0.1, 2 * evidence + nameScore - file.split("/").length / 2);
}

/** A file of a package runs as a module, so that its relative imports work. */
function formatCommand(root: string, file: string): string {
  if (dirname(file) === "." || !existsSync(join(root, dirname(file), "__init__.py"))) return joinWords([file]);
  const path = existsSync(join(root, "src/__init__.py")) ? file : file.replace(/^src\//, "");
  return joinWords(["-m", path.replace(/(\/__main__)?\.py$/, "").replaceAll("/", ".")]);
}

/** The commands that start them, the likeliest first. */
export function findTrainingScripts(root: string): string[] {
  return createFileLister(root)(["**/*.py"])
    .filter((file) => !NOT_TRAINING.test(file) && statSync(join(root, file)).size <= MAX_FILE_BYTES)
    .map((file) => ({ file, score: scoreScript(file, readFileSync(join(root, file), "utf8")) }))
    .filter(({ score }) => score > 0)
    .sort((one, other) => other.score - one.score)
    .map(({ file }) => formatCommand(root, file));
}
