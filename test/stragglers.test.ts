import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { renderTrace } from "../src/report/trace.ts";
import { judgeTimings } from "../src/verdict/stragglers/judge.ts";
import { type Delay, type Run, seeded, simulate } from "./support/timings.ts";

const WORDS = {
  data: "in data loading",
  forward: "in the forward pass",
  backward: "in the backward pass",
  optimizer: "in the optimizer",
  other: "outside the model",
};

const scenes = fc
  .record({
    seed: fc.noBias(fc.nat()),
    ranks: fc.integer({ min: 2, max: 6 }),
    pick: fc.nat(),
    phase: fc.constantFrom(...Object.keys(WORDS)),
  })
  .map(({ seed, ranks, pick, phase }) => ({ seed, ranks, culprit: pick % ranks, phase }));

async function always(holds: (scene, extra: number) => void, extra = fc.constant(0)): Promise<void> {
  const run = (scene, value) => void holds({ ...scene, random: seeded(scene.seed), steps: 500 }, value);
  await fc.assert(fc.property(scenes, extra, run), { seed: 6, numRuns: 15 });
}

/** Now and then a rank loses its processor or collects garbage, for as long as a real stall. */
const busy = (random: () => number): Delay[] =>
  random() < 0.05
    ? [{ phase: "forward", milliseconds: 400 * random(), excuse: random() < 0.5 ? "descheduled" : "collecting" }]
    : [];

function judge(scene: Run, delays: Run["delays"] = () => []) {
  return judgeTimings(simulate({ ...scene, delays: (rank, step) => [...busy(scene.random), ...delays(rank, step)] }));
}

/** Delays the scene's culprit in the steps that `when` picks. */
const stall =
  ({ culprit, phase }, milliseconds: number, when: (step: number) => boolean) =>
  (rank: number, step: number) =>
    rank === culprit && when(step) ? [{ phase, milliseconds }] : [];

function onlyMessage({ findings }, { culprit, phase }): string {
  expect(findings).toMatchObject([{ cause: "straggler", effect: "warning", ranks: [culprit] }]);
  expect(findings[0].message).toContain(WORDS[phase]);
  return findings[0].message;
}

describe("on a busy machine, the rule names", () => {
  test("a periodic stall, with its period", () =>
    always(
      (scene, period) => {
        const judged = judge(
          scene,
          stall(scene, 300, (step) => step % period === 1),
        );
        expect(onlyMessage(judged, scene)).toContain(` every ${period} steps`);
        expect(judged.findings[0].message).not.toContain("about");
      },
      fc.integer({ min: 3, max: 120 }),
    ));

  test("a stall that a timer sets off, with its rough period", () =>
    always((scene) => {
      const steps = [48, 99, 147, 200, 249, 301, 348, 402, 452];
      expect(
        onlyMessage(
          judge(
            scene,
            stall(scene, 100, (step) => steps.includes(step)),
          ),
          scene,
        ),
      ).toMatch(/about every 5[01] steps/);
    }));

  test("a single spike, with its step", () =>
    always(
      (scene, at) => {
        const judged = judge(
          scene,
          stall(scene, 280, (step) => step === at),
        );
        expect(onlyMessage(judged, scene)).toContain(`at step ${at},`);
        expect(judged.profile.spikes).toMatchObject([{ step: at, rank: scene.culprit, phase: scene.phase }]);
      },
      fc.integer({ min: 6, max: 499 }),
    ));

  test("a steadily slower rank, with its delay", () =>
    always(
      (scene, delay) => {
        const message = onlyMessage(
          judge(
            scene,
            stall(scene, delay, () => true),
          ),
          scene,
        );
        expect(Number(/steadily slower: the others wait ([\d.]+) ms/.exec(message)?.[1]) / delay).toBeCloseTo(1, 0);
      },
      fc.integer({ min: 20, max: 500 }),
    ));

  test("a rank that turns slow part of the way through, once", () =>
    always(
      (scene, delay) => {
        const message = onlyMessage(
          judge(
            scene,
            stall(scene, delay, (step) => step > 300),
          ),
          scene,
        );
        expect(message).toMatch(/steadily slower from about step 301 to step 500/);
      },
      fc.integer({ min: 60, max: 500 }),
    ));

  test("two ranks that stall with periods of their own, the costlier first", () =>
    always((scene) => {
      const { findings } = judge(scene, (rank, step) =>
        step % [70, 30][rank] === 7 + rank ? [{ phase: scene.phase, milliseconds: 200 }] : [],
      );
      expect(findings.map(({ message }) => message.match(/Rank \d|every \d+/g))).toEqual([
        ["Rank 1", "every 30"],
        ["Rank 0", "every 70"],
      ]);
    }));
});

describe("the rule names no rank for", () => {
  test("steps of uneven length, however many and however long", () =>
    always(
      (scene, [steps, milliseconds, jitter]) =>
        expect(judge({ ...scene, steps, milliseconds, jitter }).findings).toEqual([]),
      fc.tuple(fc.integer({ min: 10, max: 500 }), fc.constantFrom(1, 60, 2000), fc.constantFrom(0, 0.1, 0.3, 0.6)),
    ));

  test("a stall on every rank at once, even if one takes twice as long", () =>
    always((scene) => {
      const delays = (rank, step) =>
        step % 50 ? [] : [{ phase: scene.phase, milliseconds: rank === scene.culprit ? 600 : 300 }];
      expect(judge(scene, delays).findings).toEqual([]);
    }));

  test("stalls that hit every rank by chance, which are still listed", () =>
    always((scene) => {
      const { findings, profile } = judge(scene, () =>
        scene.random() < 0.02 ? [{ phase: scene.phase, milliseconds: 200 + 200 * scene.random() }] : [],
      );
      expect(findings).toEqual([]);
      expect(profile.spikes.length).toBeGreaterThan(2);
    }));

  test("a slow warm-up", () =>
    always((scene) =>
      expect(
        judge(
          scene,
          stall(scene, 5000, (step) => step <= 5),
        ).findings,
      ).toEqual([]),
    ));

  test("a rank that is always short of a processor, but says so", () =>
    always((scene) => {
      const starved = [{ phase: scene.phase, milliseconds: 50, excuse: "descheduled" }];
      const { findings, notes } = judgeTimings(
        simulate({ ...scene, delays: (rank) => (rank === scene.culprit ? starved : []) }),
      );
      expect(findings).toEqual([]);
      expect(notes).toContainEqual(expect.stringContaining(`up to 50 ms a step on rank ${scene.culprit}.`));
    }));

  test("a pause of the whole machine, though it does if one rank alone froze", () =>
    always((scene) => {
      const timings = simulate({ ...scene, delays: stall(scene, 400, (step) => step === 99) });
      timings[scene.culprit][98].frozen = 390;
      onlyMessage(judgeTimings(timings), scene);
      for (const steps of timings) steps[98].frozen = 390;
      expect(judgeTimings(timings).findings).toEqual([]);
    }));

  test("a delay that no other rank waited for", () =>
    always((scene) => {
      const timings = simulate({ ...scene, delays: stall(scene, 300, (step) => step % 50 === 1 || step > 300) });
      for (const step of timings.flat()) step.spans = step.spans.filter(({ phase }) => phase !== "waiting");
      expect(judgeTimings(timings).findings).toEqual([]);
    }));
});

test("too few steps give a note, and no profile", () => {
  const judged = judge({ ranks: 2, steps: 9, random: seeded(1) });
  expect(judged).toEqual({ findings: [], notes: [expect.stringContaining("needs 10 steps")] });
});

describe("the trace", () => {
  const slices = (json: string) => JSON.parse(json).traceEvents.filter(({ ph }) => ph === "X");

  test("fills each step with its phases, and lines the ranks up where they stop waiting", () =>
    always((scene) => {
      const timings = simulate({ ...scene, steps: 20, delays: stall(scene, 300, (step) => step === 9) });
      timings[scene.culprit][0].spans[0].milliseconds += 7000;
      const all = slices(renderTrace(timings, []).json);
      const released = timings.map((_, rank) => {
        const own = all.filter(({ pid }) => pid === rank + 1);
        const [steps, phases] = [true, false].map((outer) =>
          own.filter(({ name }) => name.startsWith("step") === outer),
        );
        const ends = phases.map(({ ts, dur }) => ts + dur);
        expect(phases.slice(1).map(({ ts }) => ts)).toEqual(ends.slice(0, -1));
        expect(steps.map(({ ts, dur }) => ts + dur)).toEqual(ends.filter((_, index) => index % 6 === 5));
        expect(own[0].ts).toBeGreaterThanOrEqual(0);
        return ends.at(-2);
      });
      expect(Math.max(...released) - Math.min(...released)).toBeLessThanOrEqual(1);
    }));

  test("of a long run keeps the first steps and those around a spike", () => {
    const { json, steps } = renderTrace(simulate({ ranks: 2, steps: 100, random: seeded(1) }), [80], 5 * 14);
    const shown = slices(json).filter(({ pid, name }) => pid === 1 && name.startsWith("step"));
    expect([steps, shown.map(({ name }) => name)]).toEqual([5, [1, 2, 79, 80, 81].map((step) => `step ${step}`)]);
  });
});
