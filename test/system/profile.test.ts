import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { check, PYTHON, project, startCheck, until } from "../support/cli.ts";
import { timedCase, timedScript } from "../support/profile-subjects.ts";

async function profile(text: string, steps: number, ...options: string[]) {
  const cwd = project({ "case.py": text });
  const { last, exitCode, all } = await check(cwd, [
    "case.py",
    "--profile",
    `${steps}`,
    "--results",
    "out",
    ...options,
  ]);
  expect([last?.status, exitCode], all).toEqual(["pass", 0]);
  return { ...last, cwd, messages: last.findings.map(({ message }) => message) };
}

test("a rank that stalls 300 ms every 50 steps is named with its period", async () => {
  const {
    messages,
    profile: found,
    cwd,
  } = await profile(timedCase({ data: "if rank == 1 and step % 50 == 0: sleep(0.3)" }), 300);
  expect(messages).toEqual([expect.stringMatching(/^Rank 1 stalls for \d+ ms in data loading every 50 steps/)]);
  expect(found.trace).toBe("out/traces/case-1.json");
  const { traceEvents } = JSON.parse(readFileSync(join(cwd, found.trace), "utf8"));
  expect(
    traceEvents.filter(({ name, pid, dur }) => name === "data" && pid === 2 && dur > 300_000).length,
  ).toBeGreaterThanOrEqual(6);
});

test("so is the rank behind a single 340 ms step among 500 of 60 ms", async () => {
  const { messages } = await profile(timedCase({ forward: "if rank == 0 and step == 317: sleep(0.28)" }), 500);
  expect(messages).toEqual([expect.stringMatching(/^Rank 0 stalls for \d+ ms in the forward pass at step 317,/)]);
});

test("so is one of three ranks that is steadily slower", async () => {
  const { messages } = await profile(timedCase({ backward: "if rank == 2: sleep(0.02)" }), 100, "--ranks", "3");
  expect(messages).toEqual([expect.stringMatching(/^Rank 2 is steadily slower.*backward pass/)]);
});

test.each([
  ["buffers", "model = Model(4, 1)\n    model.register_buffer('count', torch.zeros(1))\n    return model", ""],
  [
    "FSDP2",
    "return Model(4, 1)",
    "def distribute(model):\n    from torch.distributed.fsdp import fully_shard\n    return fully_shard(model)",
  ],
  [
    "torch.compile",
    "return Model(4, 1)",
    "def distribute(model):\n    return torch.compile(torch.nn.parallel.DistributedDataParallel(model))",
  ],
  [
    "reentrant checkpoints",
    "return Checkpointed(4, 1)",
    "import torch.utils.checkpoint as c\nclass Checkpointed(Model):\n    def forward(self, x):\n        return c.checkpoint(super().forward, x.requires_grad_(), use_reentrant=True)",
  ],
])("waiting is told from work with %s", async (_, build, more) => {
  const text = timedCase({ other: "if rank == 1: sleep(0.05)" }, 15).replace("return Model(4, 1)", build) + more;
  const { messages } = await profile(text, 30);
  expect(messages).toEqual([expect.stringMatching(/^Rank 1 is steadily slower.*outside the model/)]);
});

test("warm-up, garbage collection, a stall on all ranks and pauses of the machine name no rank", async () => {
  const code = {
    data: "if rank == 1 and step < 4: sleep(0.5)",
    forward: "if step % 40 == 0: sleep(0.3)",
    backward: "if step == 20: open(f'{os.getenv(\"TMPDIR\")}/{rank}.pid', 'w').write(str(os.getpid()))",
    other: "if rank == 0 and step % 50 == 0: gc.collect()",
  };
  const litter = "litter = [[] for _ in range(3_000_000)] if rank == 0 else []";
  const cwd = project({ "case.py": timedCase(code) + litter });
  const { finished, temporary } = startCheck(cwd, ["case.py", "--profile", "300"]);
  const pids = () => globSync(`${temporary}/*/*/t/*.pid`).flatMap((file) => Number(readFileSync(file, "utf8")) || []);
  expect(await until(() => pids().length === 2)).toBe(true);
  for (let pause = 0; pause < 8; pause++) {
    for (const pid of pids()) process.kill(pid, "SIGSTOP");
    await setTimeout(400);
    for (const pid of pids()) process.kill(pid, "SIGCONT");
    await setTimeout(700);
  }
  const { last, all } = await finished;
  expect([last.status, last.findings, last.profile.steps], all).toEqual(["pass", [], 300]);
  expect(Math.max(...last.profile.timeline)).toBeGreaterThan(400);
});

test("a profile that runs out of time says so, judges what it has, and leaves the verdict", async () => {
  const hangs = timedCase({ data: "if rank == 1: sleep(0.05 if step < 30 else 1000)" }, 3);
  const { messages, notes } = await profile(hangs, 100, "--timeout", "15");
  expect(notes.join()).toContain("ran out of time after 29 of 100 steps");
  expect(messages).toEqual([expect.stringMatching(/^Rank 1 is steadily slower/)]);
});

test("a script is profiled under a launcher, and its trace comes back", async () => {
  const cwd = project({ "train.py": timedScript({ other: "if rank == 1 and step % 20 == 0: sleep(0.3)" }, 15, 200) });
  const launcher = `${PYTHON} -m torch.distributed.run --master-addr=127.0.0.1 --master-port=29617 --nproc-per-node=2`;
  const { last, all } = await check(cwd, ["--launcher", launcher, "--profile", "90", "--", "train.py"]);
  expect(last.findings, all).toMatchObject([{ ranks: [1], message: expect.stringContaining("every 20 steps") }]);
  expect([last.profile.steps, last.profile.trace]).toEqual([90, "ddp-regression-trace.json"]);
  expect(readFileSync(join(cwd, last.profile.trace), "utf8")).toContain("step 90");
});
