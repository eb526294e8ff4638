// What is timed. The first entrant of each scenario is its baseline; one that is a function times itself.
import { once } from "node:events";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { execa } from "execa";
import { action, both, command, python, recipe, scratch, torchrun } from "./entrants.mjs";
import { time } from "./measure.mjs";

const EXAMPLE = join(scratch, "ddp_case.py");

function write(name, content) {
  writeFileSync(join(scratch, name), content);
  return join(scratch, name);
}

const editedExample = (name, from, to) => write(name, readFileSync(EXAMPLE, "utf8").replace(from, to));

const oneStep = (file, ranks, env) => ({
  recipe: recipe(file, ranks, env),
  ...both({ case: file, ranks, steps: 1 }, env),
});

const failing = (entrants) =>
  Object.fromEntries(Object.entries(entrants).map(([label, entrant]) => [label, { ...entrant, exitCode: 1 }]));

function twentyCases() {
  const files = Array.from({ length: 20 }, (_, n) => editedExample(`case_${n}.py`, ".sin()", `.sin() + ${n}`));
  const inTurn = async () => {
    let seconds = 0;
    for (const file of files) seconds += await time(recipe(file, 2));
    return seconds;
  };
  return { recipe: inTurn, ...both({ case: join(scratch, "case_*.py"), ranks: 2, steps: 1 }) };
}

/** From a save to the verdict, with the watcher already warm. */
async function afterSave() {
  const [file, ...args] = command({ case: EXAMPLE, steps: 1, watch: true }).words;
  const watcher = execa(file, args, { reject: false });
  const lines = createInterface({ input: watcher.stderr });
  const idle = async () => {
    while (!/^Watching/.test((await once(lines, "line"))[0]));
  };
  await idle();
  const started = performance.now();
  appendFileSync(join(scratch, "src/training.py"), "# saved\n");
  await idle();
  const seconds = (performance.now() - started) / 1000;
  watcher.kill("SIGINT");
  await watcher;
  return seconds;
}

/** A pull request that changes only the docs, against an API on loopback. */
async function gated() {
  const api = createServer((_, response) => {
    response.setHeader("content-type", "application/json").end('[{"filename":"README.md"}]');
  });
  await once(api.listen(0, "127.0.0.1"), "listening");
  const event = {
    GITHUB_EVENT_NAME: "pull_request",
    GITHUB_EVENT_PATH: write("event.json", '{"pull_request":{"number":1,"changed_files":1}}'),
    GITHUB_REPOSITORY: "org/training",
    GITHUB_API_URL: `http://127.0.0.1:${api.address().port}`,
  };
  const entrant = action({ case: EXAMPLE, paths: "examples/**", token: "none" }, event);
  return time({ ...entrant, prints: "no_training_changes" }).finally(() => api.close());
}

function resnet() {
  const { recipe, ...ours } = oneStep("test/fixtures/models/resnet.py", 2);
  // The recipe takes BatchNorm's statistics for a fault.
  return { ...failing({ recipe }), ...ours };
}

const tinyGpt2 = (ranks) => command({ case: "bench/cases/gpt2.py", ranks, steps: 1 }, { TINY: "1" });
const layers = (WIDTH, DEPTH, steps) => command({ case: "bench/cases/layers.py", steps }, { WIDTH, DEPTH });
const importing = (statement) => ({ words: [python, "-c", statement] });

export const SCENARIOS = {
  "2-ranks": {
    runs: 10,
    entrants: () => ({ ...oneStep(EXAMPLE, 2), import: importing("import torch._dynamo"), watch: afterSave }),
  },
  "8-ranks": { runs: 5, entrants: () => oneStep(EXAMPLE, 8) },
  failing: {
    runs: 5,
    entrants: () => failing(oneStep(editedExample("faulty.py", "return torch.nn", "return 0.5 * torch.nn"), 2)),
  },
  "20-cases": { runs: 3, entrants: twentyCases },
  gpt2: { runs: 5, memory: true, entrants: () => oneStep("bench/cases/gpt2.py", 2) },
  resnet: { runs: 3, entrants: resnet },
  transformers: {
    runs: 3,
    entrants: () => ({ ...oneStep("bench/cases/gpt2.py", 2, { TINY: "1" }), "8 ranks": tinyGpt2(8) }),
  },
  script: {
    runs: 3,
    entrants: () => ({ torchrun: torchrun(2, ["bench/cases/train.py"]), ...both({ script: "bench/cases/train.py" }) }),
  },
  autocast: { runs: 3, entrants: () => both({ script: "bench/cases/train.py --float16" }) },
  "64-ranks": {
    runs: 5,
    memory: true,
    entrants: () =>
      Object.fromEntries([2, 64].map((n) => [`${n} ranks`, command({ case: EXAMPLE, ranks: n, steps: 1 })])),
  },
  growth: {
    runs: 3,
    memory: true,
    entrants: () => ({
      "5M parameters, 40 tensors, 3 steps": layers("500", "20", 3),
      "10× parameters": layers("1581", "20", 3),
      "10× tensors": layers("158", "200", 3),
      "10× steps": layers("500", "20", 30),
    }),
  },
  gate: { runs: 5, entrants: () => ({ action: gated }) },
  native: { runs: 5, entrants: () => both({ device: "cpu" }) },
  profile: { runs: 3, entrants: () => both({ case: EXAMPLE, profile: 1000, results: join(scratch, "results") }) },
  launcher: {
    runs: 3,
    entrants: () => both({ case: EXAMPLE, steps: 1, launcher: torchrun(2, []).words.join(" ") }),
  },
  doctor: { runs: 3, entrants: () => ({ command: command({}, {}, "doctor") }) },
};
