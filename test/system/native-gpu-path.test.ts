// The shipped worker's GPU path, against the stand-in for the driver and NCCL in workers/native/test. No GPU takes part.
import { join } from "node:path";
import { execa } from "execa";
import { afterEach, beforeAll, expect, test, vi } from "vitest";
import { checkNative } from "../../src/checks/native.ts";
import { parseConfig, type RawOptions } from "../../src/config/config.ts";
import { nativeWorker } from "../../src/launch/native.ts";
import { findGpus } from "../../src/provision/gpus.ts";
import { host, machineWith, requestFor, verdictOf } from "../support/native.ts";
import { buildNative } from "../support/native-builds.ts";

let folder = "";
const standInNccl = () => join(folder, "nccl.so");

beforeAll(async () => {
  folder = await buildNative("stand-in");
}, 600_000);
afterEach(() => {
  vi.unstubAllEnvs();
});

function standIn(settings: Record<string, string | number>): void {
  vi.stubEnv("LD_LIBRARY_PATH", folder);
  for (const [name, value] of Object.entries(settings)) vi.stubEnv(`STAND_IN_${name}`, `${value}`);
}

async function check(settings: Record<string, string | number>, options: RawOptions = {}, nccl = standInNccl()) {
  standIn(settings);
  const config = parseConfig(options);
  return checkNative(config, await findGpus(config, host.signal), async () => nccl, host);
}

test("lists the GPUs and the driver", async () => {
  standIn({ GPUS: 2, DRIVER: 12_040 });
  const gpu = { name: "Stand-in", computeCapability: 7.5, memoryBytes: 2 ** 34 };
  expect(await findGpus({ device: "auto" }, host.signal)).toEqual({ gpus: [gpu, gpu], driverCudaVersion: 12_040 });
});

test("passes with a GPU for each rank, at DDP's bucket size", async () => {
  const result = await check({ GPUS: 3, NCCL: 21_805 }, { nativeWidth: "130", nativeDepth: "3" });
  expect(result).toMatchObject({ status: "pass", device: "3 × Stand-in", backend: "NCCL 2.18.5", ranks: 3, notes: [] });
  expect(result.stages?.at(-1)?.bytes).toBeGreaterThanOrEqual(25 * 2 ** 20);
});

test.each(["2", "4"])("passes with %s ranks on one GPU, and says that they shared it", async (ranks) => {
  expect(await check({}, { ranks })).toMatchObject({
    status: "pass",
    notes: [expect.stringContaining("shared 1 GPU")],
  });
});

test.each([
  ["cpu_only", { GPUS: 0 }, /no visible NVIDIA GPU/],
  ["cpu_only", { FAIL: "cuInit", CODE: 34 }, /no visible NVIDIA GPU/],
  ["cpu_only", { FAIL: "cuDriverGetVersion", CODE: 34 }, /no visible NVIDIA GPU/],
  ["driver_too_old", { DRIVER: 11_080 }, /CUDA 11\.8/],
  ["driver_too_old", { FAIL: "ncclCommInitRankConfig", TEXT: "CUDA driver version is insufficient" }, /insufficient/],
  ["no_nccl", { NCCL: 21_200 }, /version code 21200/],
  ["too_few_gpus", { FAIL: "ncclCommInitRankConfig" }, /rendezvous/],
  ["too_few_gpus", { FAIL: "ncclGroupEnd" }, /send and receive/],
  ["too_few_gpus", { FAIL: "ncclAllGather" }, /all-gather/],
  ["too_few_gpus", { FAIL: "cuDevicePrimaryCtxRetain", CODE: 46 }, /DEVICE_UNAVAILABLE/],
])("is skipped as %s with %o", async (skipReason, settings, message) => {
  const skip = { message: expect.stringMatching(message) };
  expect(await check(settings)).toMatchObject({ status: "skipped", skipReason, skip });
  expect(await check(settings, { requireGpu: "true" })).toMatchObject({ status: "error", skipReason });
});

test("gives the loader's words when there is no NCCL", async () => {
  const { skipReason, skip } = await check({}, {}, join(folder, "absent.so"));
  expect([skipReason, skip?.message]).toEqual(["no_nccl", expect.stringMatching(/absent\.so: cannot open/)]);
});

test.each([
  ["gpu_unusable", { FAIL: "cuInit", CODE: 803 }, /SYSTEM_DRIVER_MISMATCH/],
  ["gpu_unusable", { FAIL: "cuModuleLoadData", CODE: 999 }, /device start-up.*cuModuleLoadData: CUDA error 999/],
  ["communication_failed", { GPUS: 2, FAIL: "ncclCommInitRankConfig" }, /in rendezvous\. ncclCommInitRankConfig/],
  [
    "communication_failed",
    { GPUS: 2, FAIL: "ncclAllGather", TEXT: "Last words" },
    /in all-gather\. ncclAllGather.*Last words/,
  ],
  ["native_mismatch", { SKEW: 1 }, /layers\.0\.weight on rank 1 differs from rank 0's/],
  [
    "shm_too_small",
    {
      GPUS: 2,
      FAIL: "ncclGroupEnd",
      TEXT: "Error while creating shared memory segment /dev/shm/nccl-abc (size 9637888), error: No space left on device",
    },
    /in send and receive/,
  ],
])("blames the runner as %s with %o", async (cause, settings, message) => {
  const findings = [{ cause, message: expect.stringMatching(message) }];
  expect(await check(settings)).toMatchObject({ status: "error", findings });
});

test.each([
  ["native_mismatch", { kind: "no_division" }, /2\.00×/],
  ["native_mismatch", { kind: "no_all_reduce" }, /missed the reference/],
  ["communication_corrupt", { kind: "corrupt", stage: "send_receive" }, /1 wrong value on rank 1/],
  ["native_crashed", { kind: "crash", stage: "all_reduce" }, /Rank 1 .* SIGKILL in all-reduce/],
  ["native_timeout", { kind: "hang", stage: "all_reduce" }, /in all-reduce on rank 1 after 3 s/],
] as const)("finds %s from the planted fault %o", async (cause, fault, message) => {
  standIn({});
  const request = requestFor({}, { fault, nccl: [standInNccl()], startSeconds: 3 }, machineWith(1));
  expect((await verdictOf(request)).findings[0]).toMatchObject({ cause, message: expect.stringMatching(message) });
});

test("finds every entry point in a real NCCL, and passes on its refusal of the stand-in driver", async () => {
  const { skip } = await check({}, {}, join(process.env.DDP_TOOLS ?? ".tools", "cuda/lib/libnccl.so.2"));
  expect(skip?.message).toMatch(/in rendezvous\. nccl\w+: unhandled cuda error/);
});

test("derives the peak memory bandwidth from the clock and the bus", async () => {
  standIn({});
  const { stdio } = await execa(nativeWorker, ["bandwidth", "cuda", "4096"], {
    stdio: ["ignore", "pipe", "pipe", "pipe"],
  });
  expect(JSON.parse(stdio[3]).peak / 1e9).toBeCloseTo(320, 0);
});
