// Whole workflows under act. .ci/steps/github.sh installs the tools.
import { readFileSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { CLI, edit } from "../support/cli.ts";
import { type ActRun, act, copyAction } from "../support/github-act.ts";
import { type Api, pullRequest, startApi } from "../support/github-api.ts";
import { commitAll, exampleFiles, folderWith } from "../support/github-runner.ts";
import { createScript } from "../support/training-script.ts";

const breakExample = (folder: string) => edit(join(folder, "src/training.py"), "loss / MICROBATCHES", "loss");
const onPull = (api: Api, from?: string): [string, object] => ["pull_request", pullRequest(api, from)];

test("this repository's own workflow passes the example and fails its bug through `uses: ./`", async () => {
  const api = await startApi();
  const workflow = ".github/workflows/ci.yml";
  const repository = commitAll(
    copyAction(folderWith({ ...exampleFiles("examples"), [workflow]: readFileSync(workflow, "utf8") })),
  );
  const { jobs, log, summaries } = await act({ api, repository, event: onPull(api), args: ["--job", "action"] });
  expect(jobs, log).toEqual({ action: "success" });
  expect(summaries).toEqual([
    expect.stringMatching(/^## ✅ Passed.*skipped \| native.*pass \| `ddp_case.py` \| cpu, gloo.*`cpu_only`/is),
    expect.stringMatching(/^## ❌ Failed: `gradient_scale`.*2\.00×/s),
  ]);
});

test("the example workflow keeps one comment for each leg of a matrix", async () => {
  const api = await startApi({ files: ["examples/src/training.py"] });
  const workflow = readFileSync("examples/workflow.yml", "utf8").replace(
    "    steps:",
    "    strategy: { fail-fast: false, max-parallel: 1, matrix: { leg: [a, b] } }\n    steps:",
  );
  const repository = folderWith({ ...exampleFiles("examples"), ".github/workflows/example.yml": workflow });
  breakExample(join(repository, "examples"));
  const { log } = await act({ api, repository: commitAll(repository), event: onPull(api) });
  expect(
    api.comments.map(({ body }) => body),
    log,
  ).toEqual(Array(2).fill(expect.stringContaining("gradient_scale")));
});

test("the host's cache gives the next job its folder, links included", async () => {
  const repository = folderWith({
    "action.yml": "name: cache\nruns: {using: node24, main: main.mjs}\n",
    ".github/workflows/cache.yml":
      "on: push\njobs: {a: {runs-on: ubuntu-latest, steps: [uses: actions/checkout@v7, uses: ./]}}",
  });
  const slot = join(folderWith(), "my slot");
  const contents = `
    import { existsSync, mkdirSync, symlinkSync } from "node:fs";
    import { createHost } from "./src/action/host.ts";
    const { cache } = createHost(new AbortController().signal, true);
    const slot = ${JSON.stringify(slot)};
    cache.restore(slot, "key").then(() => {
      if (existsSync(slot)) return;
      mkdirSync(slot);
      symlinkSync("/no/such/python", slot + "/python");
      return cache.save(slot, "key");
    });`;
  await build({
    stdin: { contents, resolveDir: "." },
    bundle: true,
    platform: "node",
    format: "esm",
    banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
    outfile: join(repository, "main.mjs"),
  });
  const run: ActRun = {
    api: await startApi(),
    repository: commitAll(repository),
    event: ["push", {}],
    home: folderWith(),
  };
  expect((await act(run)).log).toContain("Cache saved");
  rmSync(slot, { recursive: true });
  expect((await act(run)).log).toContain("Cache restored");
  expect(readlinkSync(join(slot, "python"))).toBe("/no/such/python");
});

describe("the workflow that init writes", () => {
  async function sample({ filled = true, broken = false } = {}): Promise<string> {
    const { "ddp_case.py": exampleCase = "", ...files } = exampleFiles(".");
    const repository = commitAll(folderWith(files));
    await execa(process.execPath, [CLI, "init", "--gpu-runner", "gpu"], { cwd: repository });
    if (filled) writeFileSync(join(repository, "tests/ddp_case.py"), exampleCase);
    if (broken) breakExample(repository);
    return commitAll(repository);
  }
  const cpuJob = ["--job", "cpu"];

  test("checks a relevant pull request, and its GPU job is an error without a GPU", async () => {
    const api = await startApi({ files: ["README.md", "src/training.py"] });
    const { jobs, log, summaries } = await act({ api, repository: await sample(), event: onPull(api) });
    expect(jobs, log).toEqual({ cpu: "success", gpu: "failure" });
    expect(summaries.sort()).toEqual([
      expect.stringMatching(/^## ✅ Passed/),
      expect.stringMatching(/^## 🛑 Runner error/),
    ]);
    expect(api.comments.map(({ body }) => body)).toEqual([expect.stringContaining("require-gpu")]);
  });

  test("checks the repository's training script", async () => {
    const api = await startApi({ files: ["train.py"] });
    const repository = commitAll(folderWith({ "train.py": createScript({ epochStart: "pass" }) }));
    await execa(process.execPath, [CLI, "init"], { cwd: repository });
    const { jobs, log, summaries } = await act({ api, repository: commitAll(repository), event: onPull(api) });
    expect([jobs, summaries], log).toEqual([{ cpu: "failure" }, [expect.stringContaining("shuffle_frozen")]]);
  });

  test("skips an irrelevant pull request", async () => {
    const api = await startApi({ files: Array.from({ length: 250 }, (_, index) => `docs/${index}.md`) });
    const { jobs, log, summaries } = await act({ api, repository: await sample({ broken: true }), event: onPull(api) });
    expect(jobs, log).toEqual({ cpu: "success", gpu: "success" });
    expect(summaries).toEqual(Array(2).fill(expect.stringContaining("Skipped: `no_training_changes`")));
  });

  test("fails a fork's bug on the CPU, with a read-only token and no GPU job", async () => {
    const api = await startApi({ files: ["src/training.py"], readOnly: true });
    const repository = await sample({ broken: true });
    const { jobs, log, errors } = await act({ api, repository, event: onPull(api, "fork/trainer") });
    expect(jobs.cpu, log).toBe("failure");
    expect(jobs.gpu ?? "skipped").toBe("skipped");
    expect(errors).toEqual([expect.stringContaining("file=src/training.py")]);
    expect(log).toMatch(/token is read-only.*Uploaded on v24\S+ junit.xml logs report.json summary.md/s);
  });

  test("checks a merge group when the API is down", async () => {
    const api = await startApi({ fault: "server error" });
    const event: [string, object] = ["merge_group", { merge_group: { base_ref: "refs/heads/base", head_sha: "head" } }];
    const { jobs, log } = await act({ api, repository: await sample({ broken: true }), event, args: cpuJob });
    expect(jobs, log).toEqual({ cpu: "failure" });
    expect(log).toMatch(/changed files are not known.*gradient_scale/s);
  });

  test("takes the inputs of a manual dispatch, and asks the API nothing", async () => {
    const api = await startApi();
    const event: [string, object] = ["workflow_dispatch", { inputs: { ranks: " 3 " } }];
    const { log, summaries } = await act({ api, repository: await sample(), event, args: cpuJob });
    expect(summaries, log).toEqual([expect.stringContaining("matches the reference on 3 ranks")]);
    expect(api.requests).toEqual([]);
  });

  test("does not pass until the case is filled in", async () => {
    const api = await startApi({ files: ["tests/ddp_case.py"] });
    const repository = await sample({ filled: false });
    const { jobs, log, summaries } = await act({ api, repository, event: onPull(api), args: cpuJob });
    expect(jobs, log).toEqual({ cpu: "failure" });
    expect(summaries).toEqual([expect.stringMatching(/Usage error.*fill in build_model/s)]);
  });
});
