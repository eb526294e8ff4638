// The gate in dist/action.js. With no case and no GPU, a run that passes the gate ends quickly as cpu_only.
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { compilePaths } from "../src/action/paths.ts";
import { type Api, startApi } from "./support/github-api.ts";
import { commitAll, folderWith, runAction, type Step } from "./support/github-runner.ts";

const FILES = { "src/training.py": "", "docs/guide.md": "", "README.md": "", "my model/train.py": "" };
const docs = (amount: number) => Array.from({ length: amount }, (_, index) => `docs/${index}.md`);

async function runGate(state: Partial<Api>, step: Partial<Step> = {}) {
  const api = await startApi(state);
  const workspace = step.workspace ?? commitAll(folderWith(FILES));
  return { api, ...(await runAction({ api, ...step, workspace, inputs: { paths: "src/**", ...step.inputs } })) };
}

const push: Step["event"] = ["push", { before: "base", after: "head" }];
const mergeGroup: Step["event"] = [
  "merge_group",
  { merge_group: { base_ref: "refs/heads/base", base_sha: "ahead", head_sha: "head" } },
];

test("an irrelevant change ends green before Python is looked for", async () => {
  const inputs = { script: "'my model/train.py'", python: "/no/such/python", "require-gpu": " True " };
  const { exitCode, outputs, summary, api } = await runGate({ files: docs(250) }, { inputs });
  expect([exitCode, outputs.status, outputs["skip-reason"]]).toEqual([0, "skipped", "no_training_changes"]);
  expect(summary).toContain("250 changed files");
  expect(api.comments).toEqual([]);
});

test.each([push, mergeGroup])("an irrelevant %s is skipped", async (...event) => {
  const { outputs } = await runGate({ files: docs(2) }, { event });
  expect(outputs["skip-reason"]).toBe("no_training_changes");
});

test.each<[string, Partial<Api>, Step["event"]?]>([
  ["a match on the third page", { files: [...docs(250), "src/training.py"] }],
  ["a rename out of the paths", { files: [["src/old.py", "attic/old.py"]] }],
  ["a lock file", { files: ["uv.lock"] }, mergeGroup],
  ["the workflow", { files: [".github/workflows/ddp.yml"] }, push],
  ["over 3,000 files", { files: docs(3001) }],
  [
    "a list shorter than the event says",
    { files: docs(2) },
    ["pull_request", { pull_request: { number: 7, changed_files: 3 } }],
  ],
  ["a comparison cut off at 300 files", { files: [...docs(300), "src/training.py"] }, push],
  ["a forced push", { files: docs(1), comparison: "diverged" }, push],
  ["a new branch", { files: docs(1) }, ["push", { before: "0".repeat(40), after: "head" }]],
  ["a manual dispatch", { files: docs(1) }, ["workflow_dispatch", {}]],
  ["a 403", { files: docs(1), fault: "forbidden" }],
  ["a rate limit on the second page", { files: docs(150), fault: "rate limit", faultAfter: 1 }],
  ["a 502", { files: docs(1), fault: "server error" }, mergeGroup],
  ["a dropped connection", { files: docs(1), fault: "dropped connection" }],
])("the check runs after %s", async (_, state, event) => {
  const { exitCode, outputs } = await runGate(state, { event });
  expect([exitCode, outputs["skip-reason"]]).toEqual([0, "cpu_only"]);
});

test.each([
  ["my model/case.py", { case: "case.py" }],
  ["my model/small.yaml", { script: "train.py --config=small.yaml" }],
  ["my model/pkg/train.py", { script: "-m pkg.train" }],
])("%s counts whatever the paths say", async (file, subject) => {
  const workspace = commitAll(folderWith({ ...FILES, [file]: "" }));
  const inputs = { ...subject, "working-directory": "my model", python: "/no/such/python" };
  const { log } = await runGate({ files: [file] }, { workspace, inputs });
  expect(log).toContain(`Checking, because ${file} changed.`);
});

describe("a file that the command names", () => {
  const files = {
    "train.py": 'DEFAULTS = "defaults/base.toml"',
    "launch.sh": "source env/common.sh\ntorchrun train.py --config $CONFIG",
    "env/common.sh": "CONFIG=conf/main.yaml",
    "conf/main.yaml":
      "# See README.md\ndefaults:\n  - optimizer: adam\nvocabulary: ../data/words.bin\nmodel: models.gpt.Model",
    "conf/optimizer/adam.yaml": "",
    "conf/unused.yaml": "",
    "data/words.bin": "",
    "defaults/base.toml": "",
    "models/gpt.py": "",
  };
  async function isChecked(script: string, file: string): Promise<boolean> {
    const workspace = commitAll(folderWith({ ...FILES, ...files }));
    const { log } = await runGate({ files: [file] }, { workspace, inputs: { script, python: "/no/such/python" } });
    return log.includes(`Checking, because ${file} changed.`);
  }

  test.each([
    ["train.py --config-dir conf", "conf/unused.yaml"],
    ["train.py +model.config=conf/unused.yaml,other", "conf/unused.yaml"],
    ["CONFIG=conf/unused.yaml train.py", "conf/unused.yaml"],
    ["train.py --data data/*.bin", "data/deleted.bin"],
    ["train.py", "defaults/base.toml"],
    ...["env/common.sh", "conf/optimizer/adam.yaml", "data/words.bin", "models/gpt.py"].map((file) => [
      "bash launch.sh",
      file,
    ]),
  ])("in `%s` counts: %s", async (script, file) => expect(await isChecked(script, file)).toBe(true));

  test.each(["README.md", "conf/unused.yaml", "docs/guide.md"])("does not include %s", async (file) => {
    expect(await isChecked("bash launch.sh", file)).toBe(false);
  });
});

test("a pattern that matches no file is a usage error, in a checkout without git too", async () => {
  const inputs = { paths: "src/**\r\n scr/** \r\n" };
  for (const workspace of [commitAll(folderWith(FILES)), folderWith(FILES)]) {
    const { exitCode, commands } = await runGate({ files: docs(1) }, { workspace, inputs });
    expect(exitCode).toBe(2);
    expect(commands).toEqual([expect.stringMatching(/^::error .*scr\/\*\* matches no tracked file/)]);
  }
});

describe("patterns", () => {
  const tracked = ["src/a.py", "src/deep/.b.py", "src/notes.md", "app/src/c.py", "app/a (1)/[d].py", "vendor/lib"];
  const chosen = (patterns: string[], base = "") => tracked.filter(compilePaths(patterns, base, tracked));

  test.each(["src", "src/", "./src/**", "/src/**", "src\\**", "src/*"])("%s is the folder", (pattern) => {
    expect(chosen([pattern])).toEqual(tracked.slice(0, 3));
  });

  test("follow a workflow's own filter", () => {
    expect(chosen(["src/**.py"])).toEqual(tracked.slice(0, 2));
    expect(chosen(["src/**", "!**.md", "!src/deep", "**/.b.py", "!never/**"])).toEqual(tracked.slice(0, 2));
    expect(chosen(["!**.py"])).toEqual(["src/notes.md", "vendor/lib"]);
  });

  test("start from the working directory or from the root", () => {
    expect(chosen(["src/*.py"], "app")).toEqual(["src/a.py", "app/src/c.py"]);
    expect(chosen(["../vendor/**"], "app")).toEqual(["vendor/lib"]);
    expect(chosen(["**.py", "!src/**"], "app")).toEqual(["src/a.py", "src/deep/.b.py", "app/a (1)/[d].py"]);
  });

  test("reach into a submodule", () => {
    expect(chosen(["vendor/lib/src/**"])).toEqual(["vendor/lib"]);
  });

  test("a file's own name always matches it", async () => {
    const part = fc.string({ unit: fc.constantFrom(..."ab ()[]{}+@.,é-"), maxLength: 6 }).map((name) => `x${name}x`);
    const file = fc.array(part, { minLength: 1, maxLength: 3 }).map((parts) => parts.join("/"));
    await fc.assert(
      fc.property(file, (name) => compilePaths([name], "", [name])(name)),
      { seed: 1, numRuns: 500 },
    );
  });
});
