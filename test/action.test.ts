// dist/action.js as the runner starts it, with real ranks and a stand-in for the API.
import { existsSync, globSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { edit, PYTHON, until } from "./support/cli.ts";
import { startApi, TOKEN } from "./support/github-api.ts";
import { exampleFiles, folderWith, runAction, startAction } from "./support/github-runner.ts";

const inputs = { "working-directory": "my model", case: " ddp_case.py\r\n", python: PYTHON ?? "" };

function example(beforeStep = "") {
  const workspace = folderWith(exampleFiles("my model"));
  const training = join(workspace, "my model/src/training.py");
  edit(training, "    optimizer.zero_grad()\n", `${beforeStep}    optimizer.zero_grad()\n`);
  return { workspace, training };
}

test("a bug fails the step on its source line, and its fix clears the comment", async () => {
  const api = await startApi({
    comments: Array.from({ length: 120 }, (_, id) => ({ id: id + 1, body: "Looks good" })),
  });
  const { workspace, training } = example();
  edit(training, "(loss / MICROBATCHES)", "(loss)");
  const line = readFileSync(training, "utf8").split("\n").indexOf("            (loss).backward()") + 1;

  const failed = await runAction({ api, workspace, inputs });
  expect([failed.exitCode, failed.outputs.status]).toEqual([1, "fail"]);
  expect(failed.summary).toMatch(/^## ❌ Failed: `gradient_scale`.*2\.00×.*ddp-regression check/s);
  expect(failed.summary).not.toContain("--device auto");
  expect(failed.summary).toContain(`/blob/head/my%20model/src/training.py#L${line}`);
  expect(failed.commands).toEqual([expect.stringContaining(`file=my model/src/training.py,line=${line}::`)]);
  expect(JSON.parse(readFileSync(failed.outputs.report, "utf8")).status).toBe("fail");
  expect(failed.outputs.results).toContain(failed.temp);
  expect(readdirSync(failed.outputs.results, { recursive: true }).join(" ")).toMatch(/junit.xml.*rank-1.log/);
  expect(api.comments[120]?.body).toContain("2.00×");

  edit(training, "(loss)", "(loss / MICROBATCHES)");
  const fixed = await runAction({ api, workspace, inputs });
  expect([fixed.exitCode, fixed.outputs.status, fixed.outputs["skip-reason"]]).toEqual([0, "pass", ""]);
  expect(fixed.commands).toEqual([]);
  expect(api.comments.slice(119).map(({ body }) => body)).toEqual(["Looks good", expect.stringContaining("Passed")]);
});

test("workers get no token, and what they print stays out of commands and the comment", async () => {
  const api = await startApi();
  const { workspace } = example(String.raw`    import os
    print("::error::printed", os.environ, flush=True)
    raise ValueError("hunter" + "2 <img src=x>\n::error::raised\n##[error]raised")
`);
  const { commands, summary, outputs } = await runAction({ api, workspace, inputs, env: { GITHUB_TOKEN: TOKEN } });
  expect(commands).toEqual([expect.stringMatching(/^::error title=DDP regression%3A rank_crashed/)]);
  const printed = readFileSync(join(outputs.results, "logs/case-1/rank-0.log"), "utf8");
  expect(printed).toContain("GITHUB_REPOSITORY");
  expect(printed).not.toMatch(new RegExp(`${TOKEN}|GITHUB_OUTPUT|GITHUB_STEP_SUMMARY`));
  expect(summary).toContain("hunter2");
  expect(api.comments[0]?.body).toContain("raised ValueError.");
  expect(api.comments[0]?.body).not.toContain("hunter");
});

test("cancelling the job stops every rank", async () => {
  const { workspace } = example(`    import os, time
    open(f"{os.environ['TMPDIR']}/pid-{os.getpid()}", "w").close()
    time.sleep(200)
`);
  const TMPDIR = folderWith();
  const listPids = () => globSync(`${TMPDIR}/*/*/t/pid-*`).map((file) => file.replace(/.*-/, ""));
  const { child, finished } = startAction({ api: await startApi(), workspace, inputs, env: { TMPDIR } });
  expect(await until(() => listPids().length === 2)).toBe(true);
  const pids = listPids();
  child.kill("SIGINT");
  expect(await finished).toMatchObject({ exitCode: 130, summary: "" });
  expect(await until(() => pids.every((pid) => !existsSync(`/proc/${pid}`)), 20)).toBe(true);
});

describe("without a case", () => {
  const erring = { "require-gpu": "TRUE" };

  test("the run warns that no code was checked, and starts no comment", async () => {
    const api = await startApi();
    const { exitCode, outputs, commands } = await runAction({ api, workspace: folderWith() });
    expect([exitCode, outputs.status, outputs["skip-reason"]]).toEqual([0, "skipped", "cpu_only"]);
    expect(commands[0]).toMatch(/^::warning .*None of the repository's code was checked/);
    expect(api.comments).toEqual([]);
  });

  test("each matrix leg keeps one comment", async () => {
    const api = await startApi();
    for (const leg of ["a", "b", "a"]) {
      await runAction({ api, workspace: folderWith(), inputs: { ...erring, "comment-key": `{"os": "${leg}"}` } });
    }
    expect(api.requests.map((request) => request.split(" ")[0]).join(" ")).toBe("GET POST GET POST GET PATCH");
  });

  test("comment takes never and always", async () => {
    const api = await startApi();
    await runAction({ api, workspace: folderWith(), inputs: { ...erring, comment: " Never" } });
    expect(api.requests).toEqual([]);
    const { outputs } = await runAction({
      api,
      workspace: folderWith(),
      inputs: { enabled: "False", comment: "always" },
    });
    expect(outputs["skip-reason"]).toBe("disabled");
    expect(api.comments[0]?.body).toContain("Skipped: `disabled`");
  });

  test("a read-only token costs only the comment", async () => {
    const api = await startApi({ readOnly: true });
    const { exitCode, log, summary } = await runAction({ api, workspace: folderWith(), inputs: erring });
    expect([exitCode, api.comments]).toEqual([3, []]);
    expect(log).toContain("the token is read-only");
    expect(log).not.toContain("Could not");
    expect(summary).toContain("Runner error");
  });

  test("failures to publish are warnings, and the verdict stands", async () => {
    const { exitCode, outputs, commands } = await runAction({
      api: await startApi({ fault: "secondary rate limit" }),
      workspace: folderWith({ file: "" }),
      inputs: { comment: "always", results: "file/results" },
      env: { GITHUB_STEP_SUMMARY: "" },
    });
    expect([exitCode, outputs.status]).toEqual([0, "skipped"]);
    expect(commands.filter((command) => command.startsWith("::warning::Could not"))).toHaveLength(3);
  });

  test.each([
    [{ ranks: "0" }, "ranks must be"],
    [{ case: "tests/*.py" }, "matches no Python file"],
    [{ require_gpu: "true" }, "Did you mean require-gpu?"],
  ])("%j is a usage error", async (given, message) => {
    const step = { api: await startApi(), workspace: folderWith(), inputs: given };
    const { exitCode, outputs, commands, summary } = await runAction(step);
    expect([exitCode, outputs.status]).toEqual([2, "error"]);
    expect(commands).toEqual([expect.stringContaining(message)]);
    expect(summary).toContain(message);
  });
});
