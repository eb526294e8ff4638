// Ranks that crash, hang or misbehave. No test here waits for a time limit unless it sets one.
import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { lineWith, onRankOne, useCases } from "./support/cases.ts";

const check = useCases();
const first = async (parts, options) => (await check(parts, options)).findings[0];

describe("a crash is blamed on the rank that had it", () => {
  test("with its traceback and line", async () => {
    const parts = onRankOne("raise ValueError('bad shard')");
    const found = await first(parts, { ranks: 4 });
    expect(found).toMatchObject({ cause: "rank_crashed", ranks: [1], step: 1 });
    expect(found.location).toEqual({ file: "case.py", line: lineWith(parts, "raise") });
    expect(found.detail).toMatch(/^Traceback.*\n {2}File "case.py".*ValueError: bad shard/s);
  });

  test.each([
    ["sys.exit(0)", "raised SystemExit: 0"],
    ["os._exit(0)", "exited with code 0 before it had finished"],
    ["os.kill(os.getpid(), signal.SIGKILL)", "was killed by SIGKILL"],
    ["import ctypes; ctypes.string_at(0)", "was killed by SIGSEGV"],
  ])("%s", async (action, words) => {
    expect(await first(onRankOne(action), { ranks: 3 })).toMatchObject({
      cause: "rank_crashed",
      message: `Rank 1 ${words}.`,
    });
  });

  test("but a full disk on the runner", async () => {
    const result = await check(onRankOne("open('/dev/full', 'wb', buffering=0).write(b'x')"));
    expect([result.status, result.findings[0].cause]).toEqual(["error", "disk_full"]);
  });

  test("and a reference that dies proves nothing", async () => {
    const result = await check({ extra: "def reference_loss(model, x, y): os._exit(0)" });
    expect([result.status, result.findings[0].cause]).toEqual(["inconclusive", "reference_failed"]);
  });
});

describe("a hang is named", () => {
  test("with the two collectives that disagree", async () => {
    const parts = onRankOne("dist.broadcast(torch.ones(5), 0)");
    const found = await first(parts, { ranks: 3 });
    expect(found.cause).toBe("collective_mismatch");
    expect(found.message).toMatch(
      /^Rank 1 called broadcast of 5 values \(case.py:\d+\) where rank 0 called all_reduce/,
    );
    expect(found.location.line).toBe(lineWith(parts, "broadcast"));
  });

  test.each([
    ["a collective of another size", { step: "dist.all_reduce(torch.ones(8 + 8 * rank))" }],
    ["a barrier on one rank", onRankOne("dist.barrier()")],
    ["two ranks that both receive", { step: "dist.recv(torch.ones(1), 1 - rank)" }],
  ])("%s", async (_, parts) => {
    expect((await first(parts)).cause).toBe("collective_mismatch");
  });

  test("a rank that never returns, by its line, when time runs out", async () => {
    const parts = onRankOne("while True: time.sleep(1)");
    expect(await first(parts, { timeout: 3 })).toMatchObject({
      cause: "timeout",
      ranks: [1],
      location: { line: lineWith(parts, "while True") },
    });
  });
});

describe("a correct step still passes", () => {
  test.each([
    ["when one rank is slow", "time.sleep(2.5)"],
    ["when it prints a gigabyte", "for _ in range(1024): os.write(1, b'x' * 2**20)"],
    ["when it prints invalid UTF-8", "os.write(2, b'\\xff\\xfe\\x00')"],
    ["when it closes its standard streams", "for fd in (0, 1, 2): os.close(fd)"],
    ["when it forks a child that stays", "if os.fork() == 0: time.sleep(1000)"],
    ["when it reads its input", "assert sys.stdin.read() == ''"],
  ])("%s", async (_, action) => {
    expect(await check(onRankOne(action), { steps: 1 })).toMatchObject({ status: "pass", findings: [] });
  });
});

test.each([
  ["closes every descriptor", onRankOne("os.closerange(0, 1024)")],
  ["exits on every rank", { step: "os._exit(0)" }],
  ["does nothing", { step: "pass" }],
])("a step that %s fails", async (_, parts) => {
  expect((await check(parts)).status).toBe("fail");
});

// torch crashes if the flight record is read while a group enters it, which would blame an innocent rank.
test("a group is in the flight record before the user's code can call it", async () => {
  const extra = `
if torch.distributed.is_initialized():
    from ddp_worker.private import flight_record
    torch.distributed.new_group()
    assert len(flight_record("gloo")[0]["pg_status"]) == 2`;
  expect((await check({ extra }, { device: "cpu" })).findings).toEqual([]);
});

describe("a crash in our own read of the flight record", () => {
  const crashing = (condition, step?) => ({
    step,
    extra: `
import faulthandler
if os.environ.get("RANK") == "1" and ${condition}:
    torch._C._distributed_c10d._dump_fr_trace = faulthandler._sigsegv`,
  });
  // A check can write nowhere that outlasts its probe, but in the compile caches.
  const once = () => {
    const marker = `os.environ["NUMBA_CACHE_DIR"] + "-${randomUUID()}"`;
    return `not os.path.exists(${marker}) and open(${marker}, "w")`;
  };

  test("changes no verdict", async () => {
    expect(await check(crashing(once()))).toMatchObject({ status: "pass", findings: [] });
    const halved = "optimizer.zero_grad()\n(F.mse_loss(model(x), y) / 2).backward()\noptimizer.step()";
    expect((await first(crashing(once(), halved))).cause).toBe("gradient_scale");
  });

  test("is the runner's error if it recurs", async () => {
    const result = await check(crashing("True"));
    expect([result.status, result.findings[0].cause]).toEqual(["error", "worker_lost"]);
  });
});
