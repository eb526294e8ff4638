// Seeded mixes of training techniques. None may raise an alarm, and none may hide a fault.
import * as fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { checker } from "./support/checker.ts";
import { VARIANTS } from "./support/scripts.ts";

/** At most one of each. */
const TECHNIQUES = [
  ["sharded", "by-hand", "bucket-views", "hook", "zero"],
  ["fp16", "bf16"],
  ["batch-norm", "sync-norm"],
  ["accumulates", "no-sync"],
  ["recomputes", "reentrant"],
  ["contrastive", "smoothing"],
  ["teacher", "teacher teacher-trains"],
  ...["adam", "clips", "logs", "zeroes", "short", "workers", "evaluates"].map((word) => [word]),
];
const FAULTS = {
  undivided: "gradient_scale",
  "times-ranks": "gradient_scale",
  "never-syncs": "gradient_not_synced",
  "never-clears": "stale_gradient",
  "clears-each": "gradient_incomplete",
  "clips-each": "clipping",
  "cut-gather": "cross_sample_loss",
  "own-seed": "data_overlap",
  "no-set-epoch": "shuffle_frozen",
};

const techniques = fc.tuple(...TECHNIQUES.map((choices) => fc.constantFrom("", ...choices)));
const samples = await fc.sample(fc.noBias(fc.tuple(techniques, fc.constantFrom(2, 3))), {
  seed: 1,
  numRuns: Object.keys(FAULTS).length,
});
const mixes = samples.map(([words, ranks], index) => {
  const [fault, cause] = Object.entries(FAULTS)[index];
  return { words: words.filter(Boolean).join(" "), ranks, fault, cause };
});

const warm = checker(VARIANTS);
afterAll(warm.close);

test.for(mixes.map((mix) => [mix.words, mix.ranks, mix.fault, mix]))(
  "%s on %i ranks passes, but not with %s",
  async ([, , , { words, ranks, fault, cause }]) => {
    const right = await warm.check({ script: `combined.py ${words}`, ranks });
    expect.soft(right.status, `${right.findings[0]?.cause}: ${right.findings[0]?.message}`).toBe("pass");
    const { status, findings } = await warm.check({ script: `combined.py ${words} ${fault}`, ranks });
    expect([status, findings[0]?.cause], findings[0]?.message).toEqual(["fail", cause]);
  },
);
