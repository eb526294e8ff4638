// A script sees what its launcher would give it.
import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { check as checkWithCommand, project } from "./support/cli.ts";
import { createScript } from "./support/training-script.ts";
import { useScripts } from "./support/warm-scripts.ts";

const check = useScripts();
const PASS = { status: "pass", findings: [] };

test.each([
  ["python -m torch.distributed.launch train.py", 'assert sys.argv[1:] == [f"--local-rank={rank}"]'],
  ["deepspeed --num_gpus 2 train.py", 'assert sys.argv[1:] == [f"--local_rank={rank}"]'],
  ["srun -n 2 python train.py", 'assert (os.environ["SLURM_PROCID"], os.environ["SLURM_NTASKS"]) == (str(rank), "2")'],
  ["SLURM_JOB_ID=7 torchrun train.py", 'assert os.environ["SLURM_PROCID"] == str(rank)'],
  ["mpirun -np 2 python train.py", 'assert os.environ["OMPI_COMM_WORLD_RANK"] == str(rank)'],
  ["CUDA_VISIBLE_DEVICES=4,5 train.py", 'assert os.environ["CUDA_VISIBLE_DEVICES"] == "4,5"'],
])("`%s` gives each rank its launcher's arguments and variables", async (script, prologue) => {
  expect(await check({ prologue }, { script })).toMatchObject(PASS);
});

test("a launch script's directory, variables and files reach the script", async () => {
  const launch = `cd "$(dirname "$0")/.."
rm -r out && mkdir -p out/logs
echo '{"lr": 1}' > out/config.json
cp -r data out/staged
export SIZE=$((2 * 8))
torchrun train.py "$@" > out/logs/train.log`;
  const prologue = `assert (os.environ["SIZE"], sys.argv[1:]) == ("16", ["a b"])
assert sorted(os.listdir("out")) == ["config.json", "logs", "staged"], os.listdir("out")
assert open("out/config.json").read() + open("out/staged/a.txt").read() == '{"lr": 1}\\nsamples'`;
  const files = { "scripts/launch.sh": launch, "out/old.txt": "", "data/a.txt": "samples" };
  expect(await check({ prologue }, { script: "bash scripts/launch.sh 'a b'" }, files)).toMatchObject(PASS);
});

test("imports resolve as in Python, and then in the working directory's src/", async () => {
  const prologue = `import colorsys, hmac, library, fallback
assert colorsys.rgb_to_hls and (hmac.origin, library.origin, fallback.origin) == ("script", "path", "src")`;
  const files = {
    "src/colorsys.py": "",
    "src/library.py": "origin = 'src'",
    "src/fallback.py": "origin = 'src'",
    "lib/library.py": "origin = 'path'",
    "hmac.py": "origin = 'script'",
  };
  expect(await check({ prologue }, { script: "PYTHONPATH=lib python train.py" }, files)).toMatchObject(PASS);
});

test.each(["None", "'spawn'", "'forkserver'"])(
  "loader workers of context %s read the script's files",
  async (context) => {
    const samples = `import torch
class Samples(torch.utils.data.Dataset):
    def __len__(self): return 64
    def __getitem__(self, index): return torch.load("prepared.pt")[index], torch.ones(1)`;
    const script = createScript({
      prologue: 'import samples\nif rank == 0: torch.save(torch.randn(64, 4), "prepared.pt")\ndist.barrier()',
      sampler: "DistributedSampler(samples.Samples(), shuffle=False)",
      loader: `DataLoader(sampler.dataset, 4, sampler=sampler, num_workers=1, multiprocessing_context=${context})`,
    });
    const files = { "samples.py": samples, "train.py": `if __name__ == "__main__":\n${script.replace(/^/gm, "    ")}` };
    expect(await check({}, {}, files)).toMatchObject(PASS);
  },
);

test("the job's own variables arrive, and a long TMPDIR leaves room for sockets", async () => {
  const prologue = 'assert [os.environ[name] for name in ("INPUT_DIR", "STATE_DIM", "ACTIONS_DIM")] == list("abc")';
  const loader = "DataLoader(data, batch_size=4, sampler=sampler, num_workers=1)";
  const cwd = project({ "train.py": createScript({ prologue, loader }) });
  const TMPDIR = join(cwd, "job").padEnd(74, "0");
  mkdirSync(TMPDIR);
  const env = { INPUT_DIR: "a", STATE_DIM: "b", ACTIONS_DIM: "c", TMPDIR };
  const { exitCode, all } = await checkWithCommand(cwd, ["--", "train.py"], env);
  expect([exitCode, readdirSync(TMPDIR)], all).toEqual([0, []]);
});

test("the collectives that only NCCL supports give its results", async () => {
  const prologue = `parts = [torch.zeros(index + 1) for index in range(2)]
dist.all_gather(parts, torch.full((rank + 1,), rank + 1.0), async_op=True).get_future().wait()
assert torch.cat(parts).tolist() == [1, 2, 2]
total = torch.tensor([rank + 1.0])
dist.all_reduce(total, dist._make_nccl_premul_sum(0.5))
assert total.item() == 1.5
shard = torch.zeros(1)
work = dist.reduce_scatter_tensor(shard, torch.tensor([2.0, 4.0]), dist.ReduceOp.AVG, async_op=True)
assert work.get_future().wait()[0].item() == 2 * (rank + 1)
shard = torch.zeros(rank + 1)
dist.reduce_scatter(shard, [torch.ones(1), torch.ones(2)])
assert shard.tolist() == [2] * (rank + 1)
message = torch.tensor([float(rank)])
(dist.isend(message, 0) if rank else dist.irecv(message, 1)).get_future().wait()
assert message.item() == 1
requests = [dist.P2POp(dist.isend, total, 1 - rank), dist.P2POp(dist.irecv, message, 1 - rank)]
[work.wait() for work in dist.batch_isend_irecv(requests)]`;
  expect(await check({ prologue })).toMatchObject(PASS);
});
