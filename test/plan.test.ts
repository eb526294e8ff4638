import * as fc from "fast-check";
import { expect, test } from "vitest";
import { loadConfig, parseConfig, type RawOptions } from "../src/config/config.ts";
import { findBuildConflict } from "../src/plan/fallback.ts";
import { refuseUnfitModel } from "../src/plan/native.ts";
import { placeRanks, rankCount } from "../src/plan/plan.ts";
import type { Machine } from "../src/provision/gpus.ts";
import type { Status } from "../src/report/model.ts";
import { machineWith, requestFor } from "./support/native.ts";

const place = (options: RawOptions, machine: Machine, status: Status) =>
  placeRanks(parseConfig(options), machine, { kind: "native", status, findings: [] });

test.each([
  [{}, 0, 2],
  [{}, 1, 2],
  [{}, 8, 8],
  [{ script: "torchrun --nproc-per-node 4 -m train" }, 8, 4],
  [{ script: "torchrun --nproc-per-node 4 -m train", ranks: "3" }, 8, 3],
])("%o on %i GPUs has %i ranks", async (options, gpus, ranks) => {
  expect(rankCount(await loadConfig(options), machineWith(gpus))).toBe(ranks);
});

test.each([
  [{ ranks: "2" }, 4, "pass", "cuda", "nccl", "2 × NVIDIA T4", /^$/],
  [{}, 2, "skipped", "cuda", "nccl", "2 × NVIDIA T4", /^$/],
  [{ backend: "gloo" }, 2, "pass", "cuda", "gloo", "2 × NVIDIA T4", /^CUDA tensors went over Gloo/],
  [{ ranks: "4" }, 1, "pass", "cuda", "nccl", "1 × NVIDIA T4", /4 ranks shared 1 GPU, with NCCL/],
  [{ ranks: "4" }, 2, "skipped", "cuda", "gloo", "2 × NVIDIA T4", /4 ranks shared 2 GPUs.*NCCL went untested/],
  [{}, 1, "error", "cuda", "gloo", "1 × NVIDIA T4", /NCCL went untested/],
  [{ backend: "nccl" }, 1, "error", "cuda", "nccl", "1 × NVIDIA T4", /shared 1 GPU/],
  [{}, 0, "skipped", "cpu", "gloo", "CPU", /CUDA and NCCL went untested/],
  [{ device: "cpu" }, 2, "pass", "cpu", "gloo", "CPU", /CUDA and NCCL went untested/],
] as const)(
  "%o on %i GPUs, after a native %s, runs on %s over %s",
  (options, gpus, status, device, backend, label, note) => {
    const placement = place(options, machineWith(gpus), status);
    expect(placement).toMatchObject({ device, backend, label });
    expect(placement.notes.join()).toMatch(note);
  },
);

test("the label counts each model of GPU", () => {
  const gpus = [...machineWith(2).gpus, ...machineWith(1, "NVIDIA L4").gpus];
  expect(place({}, { gpus }, "pass").label).toBe("2 × NVIDIA T4, 1 × NVIDIA L4");
});

test("no two NCCL ranks have both host and GPU in common, and NCCL is left alone when none share", async () => {
  const property = fc.property(fc.integer({ min: 2, max: 256 }), fc.integer({ min: 1, max: 16 }), (ranks, gpus) => {
    const { rankEnv, gpuCount } = place({ ranks: `${ranks}` }, machineWith(gpus), "pass");
    expect(new Set(rankEnv.map((env, rank) => `${env.NCCL_HOSTID} ${rank % gpuCount}`)).size).toBe(ranks);
    expect(rankEnv.flatMap(Object.keys).length === 0).toBe(gpus >= ranks);
  });
  await fc.assert(property, { seed: 1, examples: [[2, 2]] });
});

test.each([
  ["2", 0, undefined],
  ["64", 0, /on 64 ranks need 8\d\.\d GB of host memory; there is 16\.0 GB/],
  ["8", 1, undefined],
  ["16", 1, /of GPU memory/],
])("the largest native model on %s ranks and %i GPUs is refused only if it cannot fit", (ranks, gpus, refusal) => {
  const options = { ranks, nativeWidth: "9990", nativeDepth: "2" };
  const machine = machineWith(gpus);
  const attempt = () => refuseUnfitModel(parseConfig(options), requestFor(options, {}, machine), machine, 16e9);
  if (refusal) expect(attempt).toThrow(refusal);
  else expect(attempt).not.toThrow();
});

test.each([
  [null, 7.5, /built without CUDA/],
  [{ version: "13.0", architectures: ["sm_75"] }, 7.5, /built for CUDA 13.0, and the driver supports CUDA 12.9/],
  [{ version: "12.8", architectures: ["sm_75", "sm_80"] }, 7, /no kernels/],
  [{ version: "12.6", architectures: ["sm_80", "sm_90"] }, 10, /no kernels/],
  [{ version: "12.6", architectures: ["sm_80", "compute_90"] }, 10, /^$/],
  [{ version: "12.8", architectures: ["sm_86"] }, 8.9, /^$/],
])("the build %j on compute capability %d has the conflict %s", (build, computeCapability, conflict) => {
  const machine = { ...machineWith(0), gpus: [{ name: "GPU", computeCapability, memoryBytes: 1 }] };
  expect(findBuildConflict(build, machine) ?? "").toMatch(conflict);
});
