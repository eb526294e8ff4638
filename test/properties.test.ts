import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseOptions } from "../src/config/config.ts";
import { emptyMeasurements } from "../src/launch/measurements.ts";
import { findHang } from "../src/verdict/training/hangs.ts";
import { commonScale, differing, rescale } from "../src/verdict/training/tolerance.ts";

fc.configureGlobal({ seed: 20270102, numRuns: 300 });

const real = (min, max) => fc.double({ min, max, noNaN: true });
const dot = (a, b) => a.reduce((total, value, index) => total + value * b[index], 0);
const distance = (actual, expected) => ({
  actual: Math.hypot(...actual),
  expected: Math.hypot(...expected),
  dot: dot(actual, expected),
  error: Math.hypot(...actual.map((value, index) => value - expected[index])),
});
const value = fc.tuple(real(0.1, 10), fc.constantFrom(1, -1)).map(([size, sign]) => size * sign);
const tensor = fc.array(value, { minLength: 2, maxLength: 12 });
const gradient = fc
  .tuple(fc.array(tensor, { minLength: 1, maxLength: 6 }), fc.integer({ min: -15, max: 6 }))
  .map(([tensors, exponent]) => tensors.map((values) => values.map((one) => one * 10 ** exponent)));
const compared = (tensors, change) =>
  Object.fromEntries(
    tensors.map((values, at) => [
      `t${at}`,
      distance(
        values.map((v, i) => change(v, at, i)),
        values,
      ),
    ]),
  );

describe("gradients of any size", () => {
  test("match through float32 rounding", async () => {
    await fc.assert(
      fc.property(gradient, (tensors) => void expect(differing(compared(tensors, Math.fround))).toEqual([])),
    );
  });

  test("differ when scaled by a tenth of a percent or more, and give that factor", async () => {
    const factor = fc.oneof(real(1e-3, 0.999), real(1.001, 1e5));
    await fc.assert(
      fc.property(gradient, factor, (tensors, scale) => {
        const distances = compared(tensors, (one) => Math.fround(one * scale));
        expect(differing(distances)).not.toEqual([]);
        expect(commonScale(distances) / scale).toBeCloseTo(1, 5);
      }),
    );
  });

  test("have no common factor when one value changes sign", async () => {
    const flipped = (one, at, index) => (at + index === 0 ? -one : one);
    await fc.assert(fc.property(gradient, (tensors) => commonScale(compared(tensors, flipped)) === undefined));
  });

  test("never match with NaN or infinity in one place", async () => {
    const poison = fc.constantFrom(Number.NaN, Number.POSITIVE_INFINITY);
    await fc.assert(
      fc.property(gradient, poison, (tensors, bad) => {
        expect(differing(compared(tensors, (one, at, index) => (at + index === 0 ? bad : one)))).toContain("t0");
      }),
    );
  });

  test("rescale as if the reference had been multiplied", async () => {
    await fc.assert(
      fc.property(tensor, value, (values, factor) => {
        const actual = values.toReversed();
        const direct = distance(
          actual,
          values.map((one) => one * factor),
        );
        expect(rescale(distance(actual, values), factor).error).toBeCloseTo(direct.error, 4);
      }),
    );
  });
});

describe("ranks", () => {
  const call = fc.record({
    operation: fc.constantFrom("all_reduce", "broadcast"),
    elements: fc.integer({ min: 1, max: 4 }),
  });
  const program = fc.array(call, { minLength: 2, maxLength: 10 });

  /** Each rank has made the calls in its list, and waits in the last unless it has finished. */
  function standing(lists, finished = []) {
    const measurements = emptyMeasurements({ ranks: lists.length, device: "cpu" });
    for (const rank of measurements.ranks) {
      const done = finished.includes(rank.rank);
      const calls = lists[rank.rank].map((made, index, all) => ({
        ...made,
        group: "0",
        sequence: index + 1,
        dtype: "Float",
        pending: !done && index === all.length - 1,
        site: null,
      }));
      rank.collectives = { calls, groups: { 0: lists.map((_, index) => index) }, finished: done, site: null };
    }
    return measurements;
  }

  test("at any points of one program are never called hung", async () => {
    const progress = fc.array(fc.nat(10), { minLength: 2, maxLength: 6 });
    await fc.assert(
      fc.property(program, progress, (calls, reached) => {
        expect(findHang(standing(reached.map((count) => calls.slice(0, count))))).toBeUndefined();
      }),
    );
  });

  test("are, when one makes another call, and that one is named first", async () => {
    await fc.assert(
      fc.property(program, fc.nat(), fc.nat(2), (calls, place, odd) => {
        const changed = calls.with(place % calls.length, { operation: "barrier", elements: 0 });
        const found = findHang(standing([0, 1, 2].map((rank) => (rank === odd ? changed : calls))));
        expect([found.cause, found.ranks[0]]).toEqual(["collective_mismatch", odd]);
      }),
    );
  });

  test("are, when one has finished without a call that another waits in", async () => {
    await fc.assert(
      fc.property(program, (calls) => findHang(standing([calls, calls.slice(0, -1)], [1])) !== undefined),
    );
  });
});

describe("options as people type them", () => {
  const padding = fc.constantFrom("", " ", "\t", "\r\n", "  \n");

  test("read the same with any spaces, line ends and letter case", async () => {
    const clean = {
      ranks: "4",
      device: "cuda",
      requireGpu: "true",
      accept: "data_overlap",
      timeout: "5m",
      rtol: "1e-4",
    };
    await fc.assert(
      fc.property(padding, padding, fc.boolean(), (before, after, upper) => {
        const typed = Object.entries(clean).map(([key, text]) => [
          key,
          before + (upper ? text.toUpperCase() : text) + after,
        ]);
        expect(parseOptions(Object.fromEntries(typed))).toEqual(parseOptions(clean));
      }),
    );
  });

  test("give one list by line or by comma", async () => {
    const path = fc.stringMatching(/^[a-z][a-z /*]{0,8}(\{a,b\})?\.py$/);
    const separator = fc.constantFrom(",", ", ", "\n", "\r\n", ",\r\n", "\n\n- ");
    await fc.assert(
      fc.property(fc.array(path), separator, (paths, between) => {
        expect(parseOptions({ paths: paths.join(between) }).paths).toEqual(paths);
      }),
    );
  });

  test.each(["1,000", "2.5", "two", "-2", "1e1", "0x10"])("refuse %s as a count", (ranks) => {
    expect(() => parseOptions({ ranks })).toThrow(/ranks must be a whole number/);
  });
});
