// The built command, end to end.
import { existsSync, globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { reportSchema } from "../src/report/model.ts";
import { caseText, onRankOne } from "./support/cases.ts";
import { check, edit, project, startCheck, until } from "./support/cli.ts";

const WITHOUT_GPU = { CUDA_VISIBLE_DEVICES: "" };
const UNDIVIDED = ["(loss / MICROBATCHES).backward()", "loss.backward()"];

describe("the example", () => {
  test.each([2, 3, 8])("passes on %i ranks, and leaves nothing behind", async (ranks) => {
    const running = startCheck(project(), ["ddp_case.py", "--ranks", `${ranks}`], WITHOUT_GPU);
    const { exitCode, report, stdout } = await running.finished;
    expect(exitCode).toBe(0);
    expect(reportSchema.parse(report).checks).toMatchObject([
      { kind: "native", status: "skipped", skipReason: "cpu_only" },
      { kind: "case", status: "pass", backend: "gloo", ranks, steps: 3, findings: [] },
    ]);
    expect(stdout).toContain("CUDA and NCCL went untested");
    expect(await running.leftovers()).toEqual([]);
  });

  test("fails without its division, and says how to repeat that", async () => {
    const folder = project();
    edit(join(folder, "src/training.py"), ...UNDIVIDED);
    const running = startCheck(folder, ["ddp_case.py", "--device", "CPU", "--results", "out"]);
    const { exitCode, stdout, last } = await running.finished;
    expect(exitCode).toBe(1);
    expect(stdout).toContain("The gradient is 2.00× the reference on every rank, and 2 microbatches ran.");
    expect(last.findings[0].location).toEqual({ file: "src/training.py", line: 24 });
    expect(last.reproduce).toBe("ddp-regression check --ranks 2 --device CPU ddp_case.py");
    expect(existsSync(join(folder, "out/logs/case-1/rank-1.log"))).toBe(true);
    expect(await running.leftovers()).toEqual([]);
  });

  test("fails with no_sync on every microbatch", async () => {
    const folder = project();
    edit(join(folder, "src/training.py"), "start=1", "start=0");
    const { exitCode, last } = await check(folder, ["ddp_case.py"], WITHOUT_GPU);
    expect([exitCode, last.findings[0].cause]).toEqual([1, "gradient_not_synced"]);
  });

  test("is an error under require-gpu without a GPU", async () => {
    const { exitCode, report } = await check(project(), ["--require-gpu", "ddp_case.py"], WITHOUT_GPU);
    expect([exitCode, report.status]).toEqual([3, "error"]);
  });

  test("is skipped when switched off", async () => {
    const { exitCode, report } = await check(project(), ["ddp_case.py", "--enabled", "False"]);
    expect([exitCode, report.status, report.skipReason]).toEqual([0, "skipped", "disabled"]);
    expect(report.checks.map(({ kind }) => kind)).toEqual(["native", "case"]);
  });
});

test.each([
  [["missing.py"], /no case file missing.py/],
  [["src"], /is a folder.*src\/ddp_\*\.py/],
  [["train.py", "--epochs", "1"], /unknown option .--epochs.*go after --/],
  [["none/*.py"], /matches no Python file/],
  [["ddp_case.py", "--rnaks", "2"], /unknown option '--rnaks'.*--ranks/],
  [["ddp_case.py", "--ranks", "0"], /ranks must be a whole number from 2 to 256, not "0"/],
  [["ddp_case.py", "--steps", "1001"], /steps must be a whole number from 1 to 1000/],
  [["ddp_case.py", "--accept", "stale_gradient"], /accept takes only/],
  [["ddp_case.py", "--python", "/no/python"], /python \/no\/python was not found/],
  [["src/training.py"], /defines no build_model\(\)/],
  [["broken case.py"], /cannot be imported \(broken case.py:1\): ZeroDivisionError/],
])("%j gets one message and exit code 2", async (args, message) => {
  const { exitCode, stdout, stderr, report } = await check(project({ "broken case.py": "1 / 0" }), args);
  expect({ exitCode, stdout, report }).toEqual({ exitCode: 2, stdout: "", report: undefined });
  expect(stderr).toMatch(message);
  expect(stderr.split("\n").filter((line) => !line.includes("…"))).toHaveLength(1);
});

test("a comma separates cases, unless it is part of a file's path", async () => {
  const names = ["lr=0.1,warmup=2/case.py", "a.py", "b.py"];
  const cwd = project(Object.fromEntries(names.map((name) => [name, caseText()])));
  const { exitCode, report } = await check(cwd, [names[0], "a.py,b.py"]);
  expect(exitCode).toBe(0);
  expect(report.checks.slice(1).map(({ subject }) => subject)).toEqual(names);
});

test("Windows gets an honest skip", async () => {
  const folder = project({ "windows.cjs": 'Object.defineProperty(process, "platform", { value: "win32" });' });
  const { exitCode, report } = await check(folder, ["ddp_case.py"], { NODE_OPTIONS: "--require ./windows.cjs" });
  expect([exitCode, report.status, report.skipReason]).toEqual([0, "skipped", "unsupported_platform"]);
});

test("ranks get torchrun's variables, and none of the runner's secrets", async () => {
  const look = `assert (os.environ["RANK"], os.environ["WORLD_SIZE"]) == ("1", "2")
assert not {"INPUT_TOKEN", "GITHUB_TOKEN", "GITHUB_OUTPUT"} & set(os.environ)
print("::error::from a rank")`;
  const secrets = { INPUT_TOKEN: "a", GITHUB_TOKEN: "b", GITHUB_OUTPUT: "c", ...WITHOUT_GPU };
  const { exitCode, all } = await check(project({ "case.py": caseText(onRankOne(look)) }), ["case.py"], secrets);
  expect(exitCode).toBe(0);
  expect(all).not.toContain("from a rank");
});

describe("nothing outlives", () => {
  const STUCK = `import tempfile; tempfile.mkstemp()
os.fork()
open(os.environ["TMPDIR"] + "/stuck", "w").write(str(os.getpgid(0)))
time.sleep(1000)`;

  const DAEMON = `import subprocess; subprocess.Popen("setsid sleep 1000 & sleep 1000", shell=True, start_new_session=True)`;

  async function stuck(args = [], prologue = DAEMON) {
    const folder = project({ "case.py": caseText(onRankOne(`${prologue}\n${STUCK}`)) });
    const running = startCheck(folder, ["case.py", ...args], WITHOUT_GPU);
    const rank = await until(
      () => globSync(`${running.temporary}/*/*/t/stuck`).map((file) => readFileSync(file, "utf8"))[0],
    );
    const parent = Number(/PPid:\s+(\d+)/.exec(readFileSync(`/proc/${rank}/status`, "utf8"))[1]);
    return { ...running, parent };
  }

  test("a pass", async () => {
    const running = startCheck(project({ "case.py": caseText(onRankOne(DAEMON)) }), ["case.py"], WITHOUT_GPU);
    expect((await running.finished).exitCode).toBe(0);
    expect(await running.leftovers()).toEqual([]);
  });

  test("a timeout", async () => {
    const running = await stuck(["--timeout", "3s"]);
    const { exitCode, last } = await running.finished;
    expect([exitCode, last.findings[0].cause]).toEqual([1, "timeout"]);
    expect(await running.leftovers()).toEqual([]);
  });

  test.each([
    ["SIGINT", 130],
    ["SIGKILL", undefined],
  ])("%s to the command", async (signal, code) => {
    const running = await stuck();
    running.child.kill(signal);
    const { exitCode, report } = await running.finished;
    expect([exitCode, report]).toEqual([code, undefined]);
    expect(await running.leftovers()).toEqual([]);
  });

  test("the death of the Python parent", async () => {
    const running = await stuck([], "");
    process.kill(running.parent, "SIGKILL");
    const { exitCode, last } = await running.finished;
    expect([exitCode, last.findings[0].cause]).toEqual([3, "worker_lost"]);
    expect(await running.leftovers()).toEqual([]);
  });
});

test("--watch checks fresh code after every save, and survives a half-written file", async () => {
  const folder = project();
  const training = join(folder, "src/training.py");
  const running = startCheck(folder, ["ddp_case.py", "--watch"], WITHOUT_GPU);
  let output = "";
  running.child.all.on("data", (data) => {
    output += data;
  });
  const after = async (change, expected) => {
    output = "";
    change();
    await until(() => expected.test(output) && /Watching.*\n$/.test(output));
    expect(output).toMatch(expected);
  };
  await after(() => {}, /Passed/);
  await after(() => edit(training, ...UNDIVIDED), /2\.00× the reference/);
  await after(() => edit(training, "loss.backward()", "loss.backward("), /SyntaxError/);
  await after(() => edit(training, "loss.backward(", UNDIVIDED[0]), /Passed/);
  running.child.kill("SIGINT");
  expect((await running.finished).exitCode).toBe(130);
  expect(await running.leftovers()).toEqual([]);
});

test("a case that reaches for torch's compiler in a way that reading it does not show gets the real one", async () => {
  const uses = `from importlib import import_module
assert import_module("torch._dyn" + "amo.config").optimize_ddp is True
assert getattr(torch, "comp" + "ile")(lambda t: t + 1, backend="eager")(torch.ones(1)) == 2`;
  const { last } = await check(project({ "case.py": caseText(onRankOne(uses)) }), ["case.py"], WITHOUT_GPU);
  expect(last).toMatchObject({ status: "pass", findings: [] });
});

// The pause lets the rank report its collectives, which must not need the compiler either.
test("a plain case runs once, without torch's compiler", async () => {
  const look = onRankOne(`time.sleep(0.6)\nassert "torch._dynamo.eval_frame" not in sys.modules`);
  expect((await check(project({ "case.py": caseText(look) }), ["case.py"], WITHOUT_GPU)).exitCode).toBe(0);
});

test.each([
  ["before it has said anything", "os.kill(os.getpid(), 9)"],
  [
    "between a fork and the child's request to die with it",
    `def orphan():
    os.setpgid(0, 0)
    os.kill(os.getppid(), 9)
    time.sleep(0.5)
os.register_at_fork(after_in_child=orphan, after_in_parent=lambda: time.sleep(60))`,
  ],
])("a Python parent that is killed %s is an error, and leaves nothing", async (_, code) => {
  const folder = project({ "site/sitecustomize.py": `import os, time\n${code}\n` });
  const running = startCheck(folder, ["ddp_case.py"], { PYTHONPATH: join(folder, "site") });
  const { exitCode, last } = await running.finished;
  expect([exitCode, last?.findings[0].cause]).toEqual([3, "worker_lost"]);
  expect(await running.leftovers()).toEqual([]);
});

test("nothing is left if Node is killed just as it has ended the Python parent", async () => {
  const watcher = `import os
node = os.getppid()
alive, held = os.pipe()
if os.fork() == 0:
    os.setsid()
    os.close(held)
    os.read(alive, 1)
    os.kill(node, 9)
    os._exit(0)
`;
  const folder = project({ "site/sitecustomize.py": watcher });
  const running = startCheck(folder, ["ddp_case.py"], { PYTHONPATH: join(folder, "site") });
  expect((await running.finished).signal).toBe("SIGKILL");
  expect(await running.leftovers()).toEqual([]);
});
