// The `script` option, as people paste it.
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { afterEach, describe, expect, test, vi } from "vitest";
import { loadConfig } from "../src/config/config.ts";
import { parseScript } from "../src/config/script.ts";
import { joinWords, splitWords } from "../src/config/shell.ts";
import { UsageError } from "../src/errors.ts";
import { folderWith } from "./support/github-runner.ts";

const SEEDED = { seed: 5, numRuns: 300 };
const FILES = { "train.py": "", "eval.py": "", "configs/a.json": "", "configs/b.json": "", "sub/run.py": "" };
const parse = (command: string, files = {}) => parseScript(command, folderWith({ ...FILES, ...files }));

afterEach(() => {
  vi.unstubAllEnvs();
});

const word = fc.oneof(
  fc.string({ unit: "grapheme" }),
  fc.string({ unit: fc.constantFrom(..."a \t\n'\"\\$!#*?;|&<>(){}~=`") }),
  fc.constantFrom("-m", "--nproc-per-node=7", "--use_fsdp", "A=1"),
);

test("words survive being joined and split", async () => {
  const survives = (words: string[]) => void expect(splitWords(joinWords(words), "script")).toEqual(words);
  await fc.assert(fc.property(fc.array(word), survives), SEEDED);
});

test("no prefix, spacing or line break changes the script or its arguments", async () => {
  const cwd = folderWith(FILES);
  const prefix = fc.constantFrom<[string, number?]>(
    [""],
    ["python3.11 -u"],
    ["python -X dev"],
    ["torchrun --standalone --nproc_per_node=4", 4],
    ["torchrun --nproc-per-node gpu"],
    ["python -m torch.distributed.run --nproc-per-node 3", 3],
    ["uv run accelerate launch --multi_gpu --num_processes 8", 8],
    ["poetry run fabric run --devices=2", 2],
    ["srun -n 2 torchrun --nproc-per-node 4", 4],
    ["conda run -n name python"],
  );
  const gap = fc.constantFrom(" ", "  \t", "\n", "\r\n", " \\\n  ", " \\ \r\n");
  const property = fc.property(
    prefix,
    fc.boolean(),
    fc.array(word),
    gap,
    async ([start, ranks], module, args, space) => {
      const target = module ? "package.train" : "train.py";
      const head = [...start.split(" "), ...(module ? ["-m"] : []), target];
      const command = [...head, ...args.map((arg) => joinWords([arg]))].join(space);
      const script = await parseScript(command, cwd);
      expect([script.target, script.module, script.args, script.env, script.ranks]).toEqual([
        target,
        module,
        args,
        {},
        ranks,
      ]);
    },
  );
  await fc.assert(property, SEEDED);
});

test("any text is understood, or refused as a usage error", async () => {
  const cwd = folderWith(FILES);
  const text = fc
    .array(fc.oneof(word, fc.constantFrom("torchrun ", "train.py ", "${", "\0")))
    .map((all) => all.join(""));
  const property = fc.property(text, async (command) => {
    const result = await parseScript(command, cwd).catch((error) => error);
    expect(result instanceof UsageError || typeof result.target === "string", `${result.stack}`).toBe(true);
  });
  await fc.assert(property, SEEDED);
});

test.each<[string, object]>([
  ["train.py --tag run#2 # it's tiny\n  --fast", { args: ["--tag", "run#2", "--fast"] }],
  ["train.py configs/*.json 'configs/*' none/*", { args: ["configs/a.json", "configs/b.json", "configs/*", "none/*"] }],
  ["train.py ~/a $" + "{MISSING:-2} $((2 * 3)) $(basename a/b)", { args: ["/home/user/a", "2", "6", "b"] }],
  ["export A=1 && B=2 python train.py 2>&1 | tee log", { env: { A: "1", B: "2" }, args: [] }],
  ["A=1\nsource .venv/bin/activate\npip install -e .\ntrain.py\necho done", { env: { A: "1" }, args: [] }],
  ["cd sub\npython run.py", { target: "run.py", workingDirectory: expect.stringMatching(/sub$/) }],
  ["conda activate name\ntorchrun\n  train.py -- --lr 1", { args: ["--lr", "1"], skippedPrograms: ["conda"] }],
  ["python train.py -- --lr 1", { args: ["--", "--lr", "1"] }],
  ["env A=1 bash -c 'python train.py $A'", { env: { A: "1" }, args: ["1"] }],
  ["nohup python train.py &", { target: "train.py" }],
  ["mpirun -np 3 -x A=1 python train.py", { ranks: 3, env: { A: "1" }, launcher: "mpirun" }],
  ["timeout 1h python train.py", { target: "train.py" }],
  ["uv run train-model --lr 1", { target: "train-model", args: ["--lr", "1"] }],
  ["/opt/bin/python train.py $HOME 3 4 5 6 7 8 9 10 11", { args: ["/home/user", ..."3 4 5 6 7 8 9 10 11".split(" ")] }],
  ["train.py --config \\\n  eval.py", { args: ["--config", "eval.py"] }],
])("%j is read", async (command, expected) => {
  vi.stubEnv("HOME", "/home/user");
  expect(await parse(command)).toMatchObject(expected);
});

test.each([
  ["missing.py", /no script missing.py/],
  ["bash missing.sh", /missing.sh/],
  ["torchrun --standalone", /no Python file/],
  ["train.py --data $UNSET_DIRECTORY", /UNSET_DIRECTORY/],
  ["accelerate launch --use_deepspeed train.py", /deepspeed/],
  ["accelerate launch --config_file missing.yaml train.py", /missing.yaml/],
  ["train.py\neval.py", /runs 2 programs/],
  ["train.py --fast\r\npython -m evaluate", /runs 2 programs/],
  ["train.py\nA=1 torchrun eval.py", /runs 2 programs/],
  ["python train.py; python eval.py", /runs 2 programs/],
  ["for seed in 1 2; do train.py $seed; done", /runs 2 programs/],
  ["/opt/bin/python train.py $HOME 3 4 5 6 7 8 9 'a b'", /after its ninth/],
  ["while true; do sleep 1; done", /cannot be evaluated/],
])("%j is refused", (command, reason) => expect(parse(command)).rejects.toThrow(reason));

test("Accelerate's flags outrank its config file", async () => {
  const files = { "a.yaml": "\uFEFFmixed_precision: 'bf16'\r\nnum_processes: 8\r\n" };
  expect(
    await parse("env SEED=1 accelerate launch --config_file=a.yaml --num-processes 4 train.py", files),
  ).toMatchObject({
    env: { SEED: "1", ACCELERATE_MIXED_PRECISION: "bf16" },
    ranks: 4,
  });
});

test("a process count above the limit is refused, unless `ranks` replaces it", async () => {
  const options = { script: "torchrun --nproc-per-node 1024 train.py", workingDirectory: folderWith(FILES) };
  await expect(loadConfig(options)).rejects.toThrow(/1024 processes/);
  expect((await loadConfig({ ...options, ranks: "2" })).ranks).toBe(2);
});

describe("a launch script", () => {
  const LAUNCH = `#!/usr/bin/env bash
#SBATCH --nodes=1
set -euo pipefail
trap 'echo stopped' EXIT
ROOT=$(cd "$(dirname "\${BASH_SOURCE[0]}")/.." && pwd)
source "$ROOT/scripts/common.sh"
module load cuda
export PATH=/opt/missing/bin:$PATH
command -v torchrun > /dev/null
GPUS=$(nvidia-smi -L | wc -l)
[ "$GPUS" -gt 0 ] || GPUS=\${DEFAULT_GPUS}
ARGS=(--name "a b" --batch $((64 / GPUS)))
rm -rf "$ROOT/configs"
/bin/rm "$ROOT/eval.py"
\${PYTHON:-python} -m torch.distributed.run --nproc_per_node="$GPUS" "$ROOT/train.py" "\${ARGS[@]}" "$@" > "$ROOT/eval.py"
`;
  const files = (text: string) => ({
    ...FILES,
    "scripts/launch.sh": text,
    "scripts/common.sh": "export DEFAULT_GPUS=4",
  });

  test.each([
    ["bash scripts/launch.sh -x", LAUNCH],
    ["./scripts/launch.sh -x", `\uFEFF${LAUNCH.replaceAll("\n", "\r\n")}`],
    ["srun --ntasks=1 bash scripts/launch.sh -x", LAUNCH],
    ["sbatch scripts/launch.sh -x", LAUNCH],
  ])("started as `%s` gives its command, and changes nothing", async (command, text) => {
    const cwd = folderWith({ ...files(text), "eval.py": "kept" });
    const script = await parseScript(command, cwd);
    expect(script).toMatchObject({
      target: join(cwd, "train.py"),
      args: ["--name", "a b", "--batch", "16", "-x"],
      ranks: 4,
    });
    expect(script.env).toEqual({ DEFAULT_GPUS: "4", PATH: expect.stringMatching(/^\/opt\/missing/) });
    expect(script.inputFiles).toContain(join(cwd, "scripts/common.sh"));
    expect([existsSync(join(cwd, "configs/a.json")), readFileSync(join(cwd, "eval.py"), "utf8")]).toEqual([
      true,
      "kept",
    ]);
  });

  test("may start a console entry point", async () => {
    const bin = folderWith({ "train-model": "#!/usr/bin/python3\n" });
    chmodSync(join(bin, "train-model"), 0o755);
    vi.stubEnv("PATH", `${bin}:${process.env.PATH}`);
    expect((await parse("bash a.sh", { "a.sh": "exec train-model --lr 1" })).target).toBe(join(bin, "train-model"));
  });
});
