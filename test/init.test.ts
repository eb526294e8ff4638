import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { UsageError } from "../src/errors.ts";
import { init } from "../src/init/init.ts";
import { folderWith } from "./support/github-runner.ts";

const WORKFLOW = ".github/workflows/ddp-regression.yml";

const read = (...path: string[]) => readFileSync(join(...path), "utf8");
const jobsIn = (folder: string) => parse(read(folder, WORKFLOW)).jobs;
const getInputs = (job) => job.steps.find(({ id }) => id === "check").with;

test("the workflow runs on the CPU for everyone, and gives the action only inputs that it has", () => {
  const cwd = folderWith();
  init({ cwd });
  const { on, permissions, jobs } = parse(read(cwd, WORKFLOW));
  expect(Object.keys(on)).toEqual(["pull_request", "merge_group", "push", "workflow_dispatch"]);
  expect(on.pull_request).toBeNull();
  expect(permissions).toEqual({});
  expect(Object.keys(jobs)).toEqual(["cpu"]);
  expect(jobs.cpu.if).toBeUndefined();
  expect(existsSync(join(cwd, getInputs(jobs.cpu).case))).toBe(true);
  expect(Object.keys(parse(read("action.yml")).inputs)).toEqual(
    expect.arrayContaining(Object.keys(getInputs(jobs.cpu))),
  );
});

test.each([
  ["gpu-t4", ["gpu-t4"]],
  [" self-hosted, GPU large ,4090", ["self-hosted", "GPU large", "4090"]],
  ["runs-on=1/runner: gpu", ["runs-on=1/runner: gpu"]],
])("the runner %j gets a job that requires a GPU", (gpuRunner, labels) => {
  const cwd = folderWith();
  init({ cwd, gpuRunner });
  expect(jobsIn(cwd).gpu["runs-on"]).toEqual(labels);
  expect(getInputs(jobsIn(cwd).gpu)["require-gpu"]).toBe(true);
});

test.each(["", "a,,b", "gpu\nsteps: []", "$" + "{{ secrets.KEY }}"])("the runner %j is refused", (gpuRunner) => {
  const cwd = folderWith();
  expect(() => init({ cwd, gpuRunner })).toThrow(UsageError);
  expect(existsSync(join(cwd, "tests"))).toBe(false);
});

test("nothing is overwritten", () => {
  const cwd = folderWith({ "tests/ddp_case.py": "mine" });
  expect(init({ cwd })).toMatch(/^Kept tests.ddp_case.py.*\nWrote \.github/);
  expect(init({ cwd, gpuRunner: "gpu" })).not.toContain("Wrote");
  expect(read(cwd, "tests/ddp_case.py")).toBe("mine");
  expect(jobsIn(cwd).gpu).toBeUndefined();
});

test("a file in the way is a usage error", () => {
  expect(() => init({ cwd: folderWith({ tests: "" }) })).toThrow(/Cannot write tests.ddp_case.py/);
});

test("in a subfolder, the workflow goes to the top of the repository", () => {
  const top = folderWith({ ".git/HEAD": "", "my model/requirements.txt": "" });
  init({ cwd: join(top, "my model") });
  expect(getInputs(jobsIn(top).cpu)).toMatchObject({
    "working-directory": "my model",
    requirements: "requirements.txt",
  });
});

test.each([
  ["[project]\r\nname = 'model'", "."],
  ["[tool.ruff]", undefined],
])("a pyproject.toml of %j gives the requirements %s", (content, requirements) => {
  const cwd = folderWith({ "pyproject.toml": content });
  init({ cwd });
  expect(getInputs(jobsIn(cwd).cpu).requirements).toBe(requirements);
});

const TRAINER = 'dist.init_process_group()\nloss.backward()\nif __name__ == "__main__":\n    main()';

test.each([
  [{ "train.py": TRAINER, "eval.py": TRAINER, "scripts/finetune.py": TRAINER }, "train.py"],
  [{ "tools/run.py": TRAINER, "lib/trainer.py": "class Trainer: loss.backward()" }, "tools/run.py"],
  [{ "src/gpt/__init__.py": "", "src/gpt/pretrain.py": TRAINER }, "-m gpt.pretrain"],
  [{ "my model/main.py": TRAINER }, "'my model/main.py'"],
  [{ "tests/test_train.py": TRAINER, "venv/pyvenv.cfg": "", "venv/train.py": TRAINER, "plot.py": "main()" }, undefined],
])("among %j the script is %s", (files, script) => {
  const cwd = folderWith(files);
  init({ cwd });
  expect(getInputs(jobsIn(cwd).cpu).script).toBe(script);
  expect(existsSync(join(cwd, "tests/ddp_case.py"))).toBe(script === undefined);
});

test("a case is written in place of a script on request", () => {
  const cwd = folderWith({ "train.py": TRAINER });
  init({ cwd, useCase: true });
  expect(getInputs(jobsIn(cwd).cpu)).toMatchObject({ case: "tests/ddp_case.py" });
});

test.each([
  [{ "requirements/train.txt": "torch" }, "3.15", "requirements/train.txt", undefined],
  [{ "requirements.txt": "torch==2.9.1" }, "3.12", "requirements.txt", undefined],
  [{ "uv.lock": "", "pyproject.toml": "[project]", ".python-version": "3.13.2\r\n" }, "3.13", undefined, "uv sync"],
])("%j gives Python %s and the requirements %s", (files, version, requirements, command) => {
  const cwd = folderWith(files);
  init({ cwd });
  const job = jobsIn(cwd).cpu;
  expect([job.steps[1].with["python-version"], getInputs(job).requirements]).toEqual([version, requirements]);
  expect(job.steps[2].run).toEqual(command && expect.stringContaining(command));
});
