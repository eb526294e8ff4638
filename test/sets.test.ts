// Under torchrun each rank orders a set of strings in its own way. Forked ranks must show the same bugs, and no others.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { caseText, lineWith, useCases } from "./support/cases.ts";
import { checker } from "./support/checker.ts";
import { project } from "./support/cli.ts";

const NOTE = /took a set of strings in different orders/;

describe("a case", () => {
  const check = useCases();
  const heads = (names) => ({
    extra: `
class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.tasks = set(["tag", "parse"])
        self.heads = nn.ModuleDict([(name, nn.Linear(12, 3)) for name in ${names}])

    def forward(self, x):
        return self.heads["tag"](x) + 2 * self.heads["parse"](x)

build_model = Heads`,
  });

  test.each([
    '{"tag", "parse"}',
    "self.tasks",
    "list(self.tasks)",
    "[*self.tasks]",
    'self.tasks - {"other"}',
    "dict.fromkeys(self.tasks)",
    '{name.lower() for name in ("TAG", "PARSE")}',
  ])("fails if it registers modules in the order of %s", async (names) => {
    const [found] = (await check(heads(names))).findings;
    expect(found).toMatchObject({ cause: "init_mismatch", remedy: expect.stringContaining("sorted(") });
    expect(found.location).toEqual({ file: "case.py", line: lineWith(heads(names), "ModuleDict") });
  });

  test("passes, with no note, once the set is sorted", async () => {
    const { status, notes } = await check(heads("sorted(list(self.tasks))"));
    expect(status).toBe("pass");
    expect(notes.join()).not.toMatch(NOTE);
  });

  const GROUPS = `
def build_optimizer(model):
    named = dict(model.named_parameters())
    decayed = {name for name in named if "weight" in name}
    rest = set(named) - decayed
    groups = [{"params": [named[name] for name in decayed]}, {"params": [named[name] for name in rest], "weight_decay": 0}]
    return torch.optim.AdamW(groups)`;

  test("passes if the order does no harm, and says that it differed", async () => {
    const { status, notes } = await check({ extra: GROUPS }, { ranks: 3 });
    expect(status).toBe("pass");
    expect(notes.join()).toMatch(NOTE);
  });

  test("does not blame the set for another fault", async () => {
    const step = "optimizer.zero_grad()\n(F.mse_loss(model(x), y) / 2).backward()\noptimizer.step()";
    const [found] = (await check({ step, extra: GROUPS })).findings;
    expect(found.cause).toBe("gradient_scale");
    expect(found.remedy).not.toContain("sorted(");
  });

  test.each([
    [
      "packs its batch by a set's order, and unpacks it likewise",
      `
KEYS = {"x", "y"}
def build_batch(size):
    made = {"x": torch.randn(size, 12), "y": torch.randn(size, 3)}
    return [made[key] for key in KEYS]
def reference_loss(model, *batch):
    named = dict(zip(KEYS, batch))
    return F.mse_loss(model(named["x"]), named["y"])
def train_step(model, first, second, optimizer):
    named = dict(zip(KEYS, (first, second)))
    optimizer.zero_grad()
    F.mse_loss(model(named["x"]), named["y"]).backward()
    optimizer.step()`,
    ],
    [
      "uses that order inside and outside one compiled graph",
      `
FACTORS = {"a": 1.0, "b": 2.0, "c": 3.0}
KEYS = set(FACTORS)
class Scaled(nn.Linear):
    factors = [FACTORS[key] for key in KEYS]
    def forward(self, x):
        named = {key: self.factors[index] for index, key in enumerate(KEYS)}
        return F.linear(x, self.weight * named["a"], self.bias * named["b"])
def build_model(): return Scaled(12, 3)
def distribute(model): return nn.parallel.DistributedDataParallel(torch.compile(model, fullgraph=True))`,
    ],
    [
      "pairs a list in that order with the set, inside a sum",
      `
FACTORS = {"a": 1.0, "b": 2.0}
KEYS = set(FACTORS)
class Mixed(nn.Linear):
    factors = [FACTORS[key] for key in KEYS]
    def forward(self, x):
        parts = {"a": F.linear(x, self.weight), "b": self.bias}
        return sum(factor * parts[key] for factor, key in zip(self.factors, KEYS))
def build_model(): return Mixed(12, 3)`,
    ],
    ["holds an expression too deep to rewrite", `KEYS = list({"a", "b"})\nTOTAL = len(KEYS)${" + 1".repeat(600)}`],
  ])("passes if it %s", async (_, extra) => {
    expect(await check({ extra })).toMatchObject({ status: "pass", findings: [] });
  });
});

test("a case passes if one file packs by a set's order and another unpacks by it", async () => {
  const layout = `KEYS = {"x", "y"}\ndef pack(named): return [named[key] for key in KEYS]\n`;
  const extra = `
from layout import KEYS, pack
class Packing(nn.Linear):
    def forward(self, x):
        for layer, _ in zip(*[[F.linear], range(1)]):
            named = dict(zip(KEYS, pack({"x": x, "y": 2 * x})))
            x = layer(named["x"], self.weight, self.bias)
        return x
def build_model(): return Packing(12, 3)
def distribute(model): return nn.parallel.DistributedDataParallel(torch.compile(model, fullgraph=True))
`;
  const warm = checker(project({ "case.py": caseText({ extra }), "layout.py": layout }));
  onTestFinished(warm.close);
  expect(await warm.check({ case: "case.py" })).toMatchObject({ status: "pass", findings: [] });
});

describe("a script", () => {
  const TRAIN = `import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from labels import numbered

dist.init_process_group("gloo")
torch.manual_seed(SEED)
data = TensorDataset(torch.randn(96, 8), torch.tensor(numbered(["cat", "dog"] * 48)))
sampler = DistributedSampler(data)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(2):
    sampler.set_epoch(epoch)
    for x, y in DataLoader(data, 8, sampler=sampler):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
`;
  const labels = (classes) =>
    `def numbered(names):\n    classes = ${classes}\n    return [classes.index(name) for name in names]\n`;

  test("passes if its loader's workers pack samples by a set's order, and it unpacks them likewise", async () => {
    const packing = `KEYS = {"x", "y"}
class Packed(TensorDataset):
    def __getitem__(self, index):
        named = dict(zip("xy", super().__getitem__(index)))
        return [named[key] for key in KEYS]
data = Packed(`;
    const unpacking = `for batch in DataLoader(data, 8, sampler=sampler, num_workers=1):
        x, y = map(dict(zip(KEYS, batch)).get, "xy")`;
    const text = TRAIN.replace("SEED", "0")
      .replace("data = TensorDataset(", packing)
      .replace(/for x, y in .*/, unpacking);
    const warm = checker(project({ "train.py": text, "labels.py": labels("sorted(set(names))") }));
    onTestFinished(warm.close);
    expect(await warm.check({ script: "train.py" })).toMatchObject({ status: "pass", findings: [] });
  });

  test("fails if, and only if, a set numbers its labels differently on each rank", async () => {
    const folder = project({ "train.py": TRAIN.replace("SEED", "0"), "labels.py": labels("list(set(names))") });
    const warm = checker(folder);
    onTestFinished(warm.close);
    for (const script of ["train.py", "-m train"]) {
      expect((await warm.check({ script })).findings).toMatchObject([
        { cause: "data_mismatch", location: { file: "labels.py", line: 2 } },
      ]);
    }
    expect((await warm.check({ script: "PYTHONHASHSEED=0 train.py" })).status).toBe("pass");
    expect((await warm.check({ script: "train.py", accept: "data_mismatch" })).status).toBe("pass");

    writeFileSync(join(folder, "labels.py"), labels("sorted(set(names))"));
    expect(await warm.check({ script: "train.py" })).toMatchObject({ status: "pass", findings: [] });

    // Each rank draws data of its own, and the set has no part in that.
    const own = `print(list({"a", "b"}))\n${TRAIN.replace("SEED", "dist.get_rank()")}`;
    writeFileSync(join(folder, "train.py"), own);
    const { status, notes } = await warm.check({ script: "train.py" });
    expect(status).toBe("pass");
    expect(notes.join()).toContain("(train.py:1)");
  });
});
