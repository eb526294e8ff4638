import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { checker } from "./support/checker.ts";
import { check, project } from "./support/cli.ts";
import { VARIANTS } from "./support/scripts.ts";

describe("a run", () => {
  const warm = checker(VARIANTS);
  afterAll(warm.close);

  test("a spawning script sets the ranks, unless the user has", async () => {
    expect(await warm.check({ script: "spawns.py three" })).toMatchObject({ status: "pass", ranks: 3 });
    await expect(warm.check({ script: "spawns.py three", ranks: 2 })).rejects.toThrow(/starts 3 processes/);
  });

  test("an error on the way to the next epoch is named", async () => {
    const { status, notes } = await warm.check({ script: "recipes.py bad-evaluation" });
    expect(status).toBe("pass");
    expect(notes.join("\n")).toMatch(/to its next epoch.*raised RuntimeError \(recipes.py:\d+\)/);
  });

  test("a wrong loss scale is not shown beside tensors that match", async () => {
    expect(await warm.check({ script: "losses.py by-ranks" })).toMatchObject({ status: "fail", tensors: [] });
  });

  test("the report says what was substituted, checked and not checked", async () => {
    const notes = (await warm.check({ script: "machine.py" })).notes.join("\n");
    expect(notes).toMatch(/each loss term: 1 \(NllLoss at machine.py:\d+\)/);
    expect(notes).toMatch(/Not checked: .*contrastive/);
    expect(notes).toMatch(/could not make: samples never drawn, reshuffling and equal batch counts/);
    expect(notes).toMatch(/CUDA devices were mapped to the CPU.\nNCCL was replaced by Gloo/);
  });
});

test("a module that saves over checkpoints, by relative and absolute path, leaves them as they were", async () => {
  const cwd = project({ "relative.pt": "precious" });
  const absolute = join(project({ "absolute.pt": "precious too" }), "absolute.pt");
  cpSync(VARIANTS, cwd, { recursive: true });
  const before = readdirSync(cwd, { recursive: true });
  const command = ["torchrun", "--nproc_per_node=3", "-m", "package.train", "relative.pt", absolute, "new.pt"];
  const { exitCode, last, all } = await check(cwd, ["--", ...command]);

  expect(exitCode, all).toBe(0);
  expect(last).toMatchObject({ kind: "script", status: "pass", ranks: 3, steps: 8 });
  expect(readFileSync(join(cwd, "relative.pt"), "utf8")).toBe("precious");
  expect(readFileSync(absolute, "utf8")).toBe("precious too");
  expect(readdirSync(cwd, { recursive: true }).sort()).toEqual([...before, "report.json"].sort());
});

test.each([
  ["torch.optim.SGD([torch.ones(1)]).step(); time.sleep(600)", /trains as it is imported/],
  ["argparse.ArgumentParser().error('needs --data')", /exits with 2 as it is imported/],
  ["", /defines no build_model/],
])("a script given as a case is refused, and leaves its checkpoint as it was: %s", async (rest, message) => {
  const script = `import argparse, time, torch\ntorch.save(1, "model.pt")\n${rest}`;
  const cwd = project({ "model.pt": "precious", "train.py": script });
  const { exitCode, stderr } = await check(cwd, ["train.py"]);

  expect(exitCode).toBe(2);
  expect(stderr).toMatch(message);
  expect(stderr).toContain("A training script goes after --");
  expect(readFileSync(join(cwd, "model.pt"), "utf8")).toBe("precious");
});

test("a case that takes its functions from another is still a case", async () => {
  expect((await check(project({ "derived.py": "from ddp_case import *" }), ["derived.py"])).exitCode).toBe(0);
});
