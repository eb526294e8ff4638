// torch's real CUDA and NCCL code paths, on the simulated machine in test/simulated-gpu. No GPU takes part.
import { rmSync, writeFileSync } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { caseText, onRankOne } from "../support/cases.ts";
import { checker } from "../support/checker.ts";
import { check, PYTHON, project } from "../support/cli.ts";
import { createScript, type ScriptParts } from "../support/training-script.ts";

const BUILD = resolve("build/simulated-gpu");
const SIMULATED_PYTHON = join(BUILD, "python");

const describeMachine = (gpuCount: number) => ({
  LD_LIBRARY_PATH: join(BUILD, "lib"),
  STAND_IN_GPUS: `${gpuCount}`,
  STAND_IN_DRIVER: "13020",
});

const ON_OWN_GPU = 'device = torch.device("cuda", local_rank)\ntorch.cuda.set_device(device)';
const createGpuScript = (parts: ScriptParts = {}) =>
  createScript({
    setup: `${ON_OWN_GPU}\ndist.init_process_group("nccl")`,
    model: "model = nn.parallel.DistributedDataParallel(net, device_ids=[device], output_device=device)",
    ...parts,
  });

const FRAMEWORK_DATA = `import torch
from torch.utils.data import DataLoader, TensorDataset
torch.manual_seed(0)
inputs = torch.randn(128, 4)
loader = DataLoader(TensorDataset(inputs, inputs.sum(1, keepdim=True)), batch_size=4)`;

const LIGHTNING_MODULE = `import lightning, torch
class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
    def forward(self, x):
        return self.layer(x + torch.arange(4, device=self.device))
    def training_step(self, batch, index):
        return torch.nn.functional.mse_loss(self(batch[0]), batch[1])
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)`;

const CORRECT_SCRIPTS = {
  "selects its GPU by local rank": createGpuScript(),
  "binds the group to its GPU": createGpuScript({
    setup: `${ON_OWN_GPU}\ndist.init_process_group("nccl", device_id=device)`,
  }),
  "selects its GPU through torch.accelerator": createGpuScript({
    setup: 'device = local_rank\ntorch.accelerator.set_device_index(device)\ndist.init_process_group("nccl")',
  }),
  "sets its own visible devices and allocator": createGpuScript({
    setup: `assert not torch.cuda.is_initialized()
os.environ["CUDA_VISIBLE_DEVICES"] = str(local_rank)
assert torch.cuda.device_count() == 1 and os.environ["CUDA_VISIBLE_DEVICES"] == str(local_rank)
device = 0
dist.init_process_group("nccl")`,
  }),
  "names its GPU in every other call": createGpuScript({
    beforeStep: `dist.barrier(device_ids=[local_rank])
torch.cuda.synchronize(local_rank)
torch.accelerator.synchronize(local_rank)
torch.cuda.reset_peak_memory_stats(local_rank)
torch.cuda.set_rng_state(torch.cuda.get_rng_state(local_rank), local_rank)
torch.Generator(device).manual_seed(0)
assert torch.cuda.get_device_properties(local_rank).total_memory > torch.cuda.memory_allocated(device)
with torch.cuda.device(local_rank), torch.cuda.stream(torch.cuda.Stream(device)), torch.accelerator.device_index(local_rank):
    torch.ones(1).cuda(local_rank)`,
  }),
  "gathers unequal sizes": createGpuScript({
    beforeStep: `parts = [torch.zeros(index + 1, device=device) for index in range(2)]
dist.all_gather(parts, torch.ones(rank + 1, device=device))
assert torch.cat(parts).sum() == 3`,
  }),
  "uses Accelerate": `${FRAMEWORK_DATA}
from accelerate import Accelerator
accelerator, net = Accelerator(), torch.nn.Linear(4, 1)
model, optimizer, loader = accelerator.prepare(net, torch.optim.SGD(net.parameters(), lr=0.01), loader)
accelerator.wait_for_everyone()
for x, y in loader:
    optimizer.zero_grad()
    accelerator.backward(torch.nn.functional.mse_loss(model(x), y))
    optimizer.step()`,
  "uses Lightning": `${FRAMEWORK_DATA}\n${LIGHTNING_MODULE}\nlightning.Trainer(max_epochs=1).fit(Regressor(), loader)`,
};

const CORRECT_CASES = {
  "is a LightningModule": caseText({
    extra: `${LIGHTNING_MODULE}
build_model = Regressor
def build_batch(size): return torch.randn(size, 4), torch.randn(size, 1)`,
  }),
  "creates a tensor without a device": caseText({
    step: "optimizer.zero_grad()\n(F.mse_loss(model(x), y, reduction='none') * torch.ones(3)).mean().backward()\noptimizer.step()",
  }),
  "turns TF32 on in its step": caseText({
    step: `torch.backends.cuda.matmul.allow_tf32 = True
torch.set_float32_matmul_precision("high")
optimizer.zero_grad()
F.mse_loss(model(x), y).backward()
optimizer.step()`,
  }),
};

beforeAll(() => execa("test/simulated-gpu/build.sh", [PYTHON]), 600_000);

describe.each([1, 2])("on %i simulated GPUs", (gpuCount) => {
  let directory: string;
  let warm: ReturnType<typeof checker>;
  beforeAll(async () => {
    for (const [name, value] of Object.entries(describeMachine(gpuCount))) vi.stubEnv(name, value);
    vi.stubEnv("CUDA_VISIBLE_DEVICES", undefined);
    directory = await mkdtemp(join(tmpdir(), "simulated-"));
    warm = checker(directory, SIMULATED_PYTHON, "auto");
  });
  afterAll(async () => {
    await warm.close();
    vi.unstubAllEnvs();
    rmSync(directory, { recursive: true });
  });

  function checkSource(kind: "script" | "case", source: string, options = {}) {
    writeFileSync(join(directory, "subject.py"), source);
    return warm.check({ [kind]: "subject.py", timeout: 60, ...options });
  }
  const onGpus = { status: "pass", findings: [], device: `${gpuCount} × Stand-in`, backend: "nccl" };

  test.each(Object.entries(CORRECT_SCRIPTS))("a script that %s passes", async (_, source) => {
    expect(await checkSource("script", source)).toMatchObject(onGpus);
  });

  test.each(Object.entries(CORRECT_CASES))("a case that %s passes", async (_, source) => {
    expect(await checkSource("case", source)).toMatchObject(onGpus);
  });

  test("a script that keeps its model on the CPU is reported so", async () => {
    expect(await checkSource("script", createScript())).toMatchObject({
      status: "pass",
      device: "CPU",
      backend: "gloo",
    });
  });

  test("a case that shards over a mesh of CPUs gets its batch there", async () => {
    const extra = `from torch.distributed.fsdp import fully_shard
def distribute(model): return fully_shard(model, mesh=dist.device_mesh.init_device_mesh("cpu", (2,)))`;
    expect(await checkSource("case", caseText({ extra }))).toMatchObject({ status: "pass", device: "CPU" });
  });

  test("a tensor on the wrong device in imported code fails", async () => {
    writeFileSync(join(directory, "losses.py"), "import torch\ndef weigh(loss): return loss * torch.ones(3)");
    const { findings } = await checkSource("case", caseText({ step: "import losses\nlosses.weigh(model(x))" }));
    expect(findings[0].cause).toBe("device_mismatch");
  });

  test("an index beyond the ranks stays invalid", async () => {
    const { findings } = await checkSource("script", createGpuScript({ prologue: "torch.cuda.set_device(2)" }));
    expect(findings[0].cause).toBe("invalid_device_ordinal");
  });

  test("a missing synchronisation fails", async () => {
    const { findings } = await checkSource("script", createGpuScript({ model: "model = net" }));
    expect(findings[0].cause).toBe("gradient_not_synced");
  });

  test("collectives that differ are named from NCCL's flight record", async () => {
    const { findings } = await checkSource("case", caseText(onRankOne("dist.broadcast(x, 0); time.sleep(100)")));
    expect(findings[0]).toMatchObject({ cause: "collective_mismatch", message: expect.stringContaining("broadcast") });
  });

  test("a profile times the script on its GPU", async () => {
    const source = CORRECT_SCRIPTS["sets its own visible devices and allocator"];
    expect((await checkSource("script", source, { profile: 10 })).profile.steps).toBe(10);
  });
});

function checkOn(env: Record<string, string>, args: string[], source = createGpuScript()) {
  return check(project({ "train.py": source }), ["--python", SIMULATED_PYTHON, ...args], env);
}

test("a GPU in exclusive mode leaves the reference to the CPU, and ranks that would share it too", async () => {
  const own = await checkOn({ ...describeMachine(2), SIMULATOR_EXCLUSIVE: "1" }, ["ddp_case.py"]);
  expect(own.last, own.all).toMatchObject({ status: "pass", backend: "nccl" });
  expect(own.last.notes.join()).toContain("the reference ran on the CPU");
  const shared = await checkOn({ ...describeMachine(1), SIMULATOR_EXCLUSIVE: "1" }, ["--", "train.py"]);
  expect(shared.last, shared.all).toMatchObject({ status: "pass", device: "CPU" });
});

test("a torch that is too new for the driver runs on the CPU, unless a GPU is required", async () => {
  const env = { ...describeMachine(2), STAND_IN_DRIVER: "12040" };
  const { last } = await checkOn(env, ["--", "train.py"]);
  expect(last).toMatchObject({ status: "pass", device: "CPU" });
  expect(last.notes.join()).toMatch(/built for CUDA 13.*supports CUDA 12\.4/);
  expect((await checkOn(env, ["--require-gpu", "--", "train.py"])).last.findings[0].cause).toBe("gpu_required");
});

test("the command's CUDA_VISIBLE_DEVICES selects the GPUs, if they exist", async () => {
  const source = createGpuScript({ prologue: "assert torch.cuda.device_count() == 2" });
  for (const [gpuCount, label] of [
    [4, "2 × Stand-in"],
    [1, "1 × Stand-in"],
  ] as const) {
    const { last, all } = await checkOn(
      describeMachine(gpuCount),
      ["--", "CUDA_VISIBLE_DEVICES=2,3", "train.py"],
      source,
    );
    expect(last, all).toMatchObject({ status: "pass", ranks: 2, device: label });
  }
});
