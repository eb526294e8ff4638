// A project with a right and a wrong case, and ways to run the built command in it as the ranks of a job.
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { onTestFinished } from "vitest";
import { CLI, PYTHON, project } from "./cli.ts";

const variant = (step: string) => `
import os, time, torch, training
from ddp_case import build_batch, build_model, reference_loss
def train_step(model, inputs, targets, optimizer):
    ${step}
`;

const CASES = {
  "unsynced.py": variant("training.train_step(model.module, inputs, targets, optimizer)").replace(
    "def train_step",
    "training.MICROBATCHES = 1\ndef train_step",
  ),
  "crash.py": variant("assert os.environ['RANK'] == '0'; training.train_step(model, inputs, targets, optimizer)"),
  "handover.py": `
import os, runpy, torch.distributed as dist
dist.init_process_group("gloo")
if dist.get_rank() == 0:
    with open("prepared.txt", "w") as file: file.write("ready")
dist.barrier()
assert open("prepared.txt").read() == "ready"
runpy.run_path("train.py", run_name="__main__")
`,
  // Says that it is in the middle of a step, and waits there until it is told to go on.
  "pause.py": variant(`open(os.environ["TMPDIR"] + "/paused", "w").close()
    while not os.path.exists("resume"): time.sleep(0.05)
    assert not os.path.exists("crash")
    training.train_step(model, inputs, targets, optimizer)`),
};

export function createJob() {
  const cwd = project(CASES);
  const [home, temporary] = [join(cwd, "home"), join(cwd, "tmp")];
  for (const folder of [home, temporary]) mkdirSync(folder);
  const file = join(cwd, "report.json");
  return {
    cwd,
    temporary,
    /** The words of the command, for a launcher to run. */
    command: (...words: string[]) => [process.execPath, CLI, ...words, "--python", PYTHON, "--report", file],
    start([program, ...args]: string[], env = {}) {
      const child = execa(program, args, {
        cwd,
        env: { HOME: home, TMPDIR: temporary, NO_COLOR: "1", ...env },
        stdin: "ignore",
        reject: false,
        all: true,
      });
      onTestFinished(async () => void (child.kill() && (await child)));
      return child;
    },
    report: () => (existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined),
  };
}

/** The first cause of each case or script, or its status if it has none. */
export function verdictsOf(report) {
  const checks = report?.checks.filter(({ kind }) => kind !== "native");
  return checks?.map(({ status, findings }) => findings[0]?.cause ?? status);
}

export const rowsOf = (report) => Object.fromEntries(report.checks[0].rows.map((row) => [row.name, row]));
