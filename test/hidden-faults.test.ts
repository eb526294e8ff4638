// Circumstances that must not turn a failure into a pass, or a correct script into a failure.
import { execa } from "execa";
import { beforeAll, describe, expect, test } from "vitest";
import { PYTHON } from "./support/cli.ts";
import { useScripts } from "./support/warm-scripts.ts";

const check = useScripts();
const summarize = ({ status, findings }) => [status, findings[0]?.cause];

describe("a slow end of an epoch", () => {
  test("is waited for, whether or not the script calls set_epoch", async () => {
    const parts = { epochStart: "sampler.set_epoch(0)", epochEnd: "time.sleep(6)" };
    expect(summarize(await check(parts))).toEqual(["fail", "shuffle_frozen"]);
  });

  test("that exceeds the timeout is not a pass", async () => {
    const result = await check({ epochEnd: "time.sleep(1000)" }, { timeout: 5 });
    expect([result.status, result.findings[0].message]).toEqual(["inconclusive", expect.stringContaining("`timeout`")]);
  });

  test("that hangs only because its loaders were cut short is not waited for", async () => {
    const result = await check({ epochEnd: "if rank == 0 and step < 31: dist.barrier()" }, { timeout: 200 });
    expect(summarize(result)).toEqual(["pass", undefined]);
    expect(result.notes.join()).toMatch(/could not make: reshuffling/);
  });
});

describe("an epoch that is too long to read", () => {
  const size = "9_000_000";
  test.each([
    ["DistributedSampler(data, shuffle=False)", "pass", undefined],
    ["DistributedSampler(data, num_replicas=4, rank=rank, shuffle=False)", "fail", "data_dropped"],
    ["range(rank, len(data) - 1000 * rank, 2)", "fail", "uneven_batches"],
  ])("with %s: %s", async (sampler, status, cause) => {
    expect(summarize(await check({ size, sampler, epochStart: "pass" }))).toEqual([status, cause]);
  });
});

describe("a checkpoint that an earlier run left", () => {
  let checkpoint: Buffer;
  beforeAll(async () => {
    const code = `import io, sys, torch
from torch import nn
torch.save({"model": nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)).state_dict()}, data := io.BytesIO())
sys.stdout.buffer.write(data.getvalue())`;
    checkpoint = Buffer.from(
      (await execa(PYTHON, ["-c", code], { encoding: "buffer", stripFinalNewline: false })).stdout,
    );
  });
  const load = (path: string) => `net.load_state_dict(torch.load(${path})["model"])`;
  const withUnequalStart = (resume: string) => ({
    model: `import glob\nmodel = net\nnn.init.constant_(net[0].bias, rank)\n${resume}`,
    beforeStep: "for p in net.parameters(): dist.all_reduce(p.grad, dist.ReduceOp.AVG)",
  });

  test.each([
    [["last.pt"], `if os.path.exists("last.pt"): ${load('"last.pt"')}`],
    [
      [1, 2, 3, 4, 5, 6].map((step) => `step-${step}.pt`),
      `for path in sorted(glob.glob("step-*"))[-1:]: ${load("path")}`,
    ],
    [["out/run-1/model.pt", "out/run-2/model.pt"], `for path in glob.glob("out/*")[:1]: ${load('f"{path}/model.pt"')}`],
  ])("as %j hides no fault of a fresh start", async (names, resume) => {
    const result = await check(
      withUnequalStart(resume),
      {},
      Object.fromEntries(names.map((name) => [name, checkpoint])),
    );
    expect(summarize(result)).toEqual(["fail", "init_mismatch"]);
    expect(result.notes[0]).toMatch(/loads .*\.pt\. This result is from a start without/);
  });

  test("is kept if the script cannot train without it", async () => {
    const result = await check(withUnequalStart(load('"pretrained.pt"')), {}, { "pretrained.pt": checkpoint });
    expect([result.status, result.notes[0]]).toEqual(["pass", expect.stringContaining("from scratch was not checked")]);
  });
});

describe("a crash", () => {
  test.each([
    ["of our own code", "del torch._C.DisableTorchFunction"],
    ["in torch, called by our own code", "torch.linalg.vector_norm = torch.nn.functional.dropout"],
    ["after a subprocess's refused write", 'subprocess.run(["cp", "train.py", "x"], check=True, capture_output=True)'],
    ["for want of a subprocess's directory", 'os.system("mkdir out 2> /dev/null")\nopen("out/log", "w")'],
    [
      "after native code's refused write",
      'import ctypes\nif ctypes.CDLL(None).creat(b"x.h5", 0) < 0: raise ValueError("cannot create x.h5")',
    ],
  ])("%s is not the script's failure", async (_, prologue) => {
    expect(summarize(await check({ prologue }))).toEqual(["inconclusive", "undecidable"]);
  });

  test.each([
    'os.system("false")\nprint(1 / 0)',
    "torch.ones(2) + torch.ones(3)",
    'torch.ones(2).to("no-such-device")',
    'open("missing.txt")',
    'torch.load("missing.pt")',
    "nn.Linear(2, 2)(torch.ones(3))",
    "torch.ones(2).backward()",
    "dist.all_reduce(None)",
    'os.environ["MISSING"]',
  ])("of the script's own call stays a failure: %s", async (prologue) => {
    expect(summarize(await check({ prologue }))).toEqual(["fail", "rank_crashed"]);
  });
});
