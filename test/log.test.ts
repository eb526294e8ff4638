import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { explainLog } from "../src/doctor/log.ts";
import { explainText } from "../src/verdict/log/explain.ts";
import { LogScanner } from "../src/verdict/log/scanner.ts";
import { anchorsOf } from "../src/verdict/log/search.ts";
import { DIRECT, INDIRECT } from "../src/verdict/log/signatures.ts";

const folder = mkdtempSync(join(tmpdir(), "ddp-log-"));
afterAll(() => rmSync(folder, { recursive: true }));

function explain(content: string | Buffer) {
  writeFileSync(join(folder, "job.log"), content);
  return explainLog("job.log", folder, new AbortController().signal);
}
const causesOf = async (...lines: string[]) => (await explain(lines.join("\n"))).findings.map(({ cause }) => cause);

const OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB.";
const WATCHDOG = "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=12, OpType=ALLREDUCE)";
const PEER_GONE = "RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer [127.0.0.1]:4100";
const OLD_DRIVER =
  "UserWarning: CUDA initialization: The NVIDIA driver on your system is too old (found version 11040).";

const RUNNER_FAULTS = [
  ["cuda_out_of_memory", OOM],
  ["cuda_out_of_memory", "n1:7:7 [0] include/alloc.h:12 NCCL WARN Cuda failure 2 'out of memory'"],
  ["shm_too_small", "RuntimeError: unable to write to file </torch_12_34_0>: No space left on device (28)"],
  ["shm_too_small", "NCCL WARN Error while creating shared memory segment /dev/shm/nccl-ab12 (size 9637888)"],
  ["disk_full", "OSError: [Errno 28] No space left on device"],
  ["too_many_open_files", "RuntimeError: received 0 items of ancdata"],
  ["host_out_of_memory", "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0."],
  ["host_out_of_memory", "run.sh: line 4:  811 Killed                  python train.py"],
  ["cuda_driver_too_old", "RuntimeError: CUDA error: CUDA driver version is insufficient for CUDA runtime version"],
  ["driver_mismatch", "Failed to initialize NVML: Driver/library version mismatch"],
  ["no_cuda_driver", "ImportError: libcuda.so.1: cannot open shared object file: No such file or directory"],
  ["missing_library", "ImportError: libcudnn.so.9: cannot open shared object file: No such file or directory"],
  ["no_visible_gpu", "RuntimeError: No CUDA GPUs are available"],
  ["no_kernel_image", "torch.AcceleratorError: CUDA error: no kernel image is available for execution on the device"],
  ["invalid_device_ordinal", "RuntimeError: cuda runtime error (101) : invalid device ordinal at Module.cpp:59"],
  ["duplicate_gpu", "NCCL WARN Duplicate GPU detected : rank 0 and rank 2 both on CUDA device 3b000"],
  ["gpu_hardware_fault", "RuntimeError: CUDA error: uncorrectable ECC error encountered"],
  ["torch_built_without_cuda", "AttributeError: module 'torch._C' has no attribute '_cuda_setDevice'"],
  ["nccl_not_built", "RuntimeError: Distributed package doesn't have NCCL built in"],
  ["backend_not_built", "RuntimeError: Distributed package doesn't have MPI built in."],
  ["nccl_version_mismatch", "NCCL WARN Mismatched NCCL version detected : rank 0 version 22703 rank 1 version 22105"],
  ["undefined_symbol", "ImportError: /env/fused_ops.so: undefined symbol: _ZN3c104cuda9SetDeviceEi"],
  ["accelerate_missing", "ModuleNotFoundError: No module named 'accelerate'"],
  [
    "accelerate_version_mismatch",
    "ImportError: cannot import name 'clear_device_cache' from 'accelerate.utils.memory'",
  ],
  ["missing_rank_variable", "KeyError: 'LOCAL_RANK'"],
  ["port_in_use", "ConnectionError: Tried to launch on port `29501`, but another process is utilizing it."],
  ["gpu_hardware_fault", "CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error"],
  ["cuda_out_of_memory", "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED"],
  ["port_in_use", "RuntimeError: Address already in use"],
  [
    "wrong_socket_interface",
    "RuntimeError: [enforce fail at device.cc:84] ifa != nullptr. Unable to find address for: ib9",
  ],
  ["wrong_socket_interface", "socketStartConnect: Connect to 192.0.2.4<4100> failed : No route to host"],
  ["master_unreachable", "RendezvousConnectionError: The connection to the C10d store has failed."],
  ["rank_missing", "DistStoreError: Timed out after 61 seconds waiting for clients. 3/4 clients joined."],
  ["p2p_failure", "Cuda failure 217 'peer access is not supported between these two devices'"],
  ["infiniband_failure", "NCCL WARN Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory"],
  ["job_killed", "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-02T03:04:05 DUE TO TIME LIMIT ***"],
] as const;

const CODE_FAULTS = [
  ["unused_parameters", "RuntimeError: Expected to have finished reduction in the prior iteration before starting"],
  ["marked_ready_twice", "Parameter at index 1 has been marked as ready twice."],
  ["collective_mismatch", "RuntimeError: Detected mismatch between collectives on ranks. Rank 0 is running"],
  ["model_mismatch", "RuntimeError: DDP expects same model across all ranks, but Rank 0 has 4 params"],
  ["dtype_mismatch", "RuntimeError: expected scalar type Half but found Float"],
  [
    "dtype_mismatch",
    "RuntimeError: Input type (torch.cuda.FloatTensor) and weight type (torch.cuda.HalfTensor) should be",
  ],
  ["dtype_mismatch", "RuntimeError: Input type (float) and bias type (c10::BFloat16) should be the same"],
  [
    "device_mismatch",
    "RuntimeError: Input type (torch.FloatTensor) and weight type (torch.cuda.FloatTensor) should be",
  ],
  ["inplace_modification", "variables needed for gradient computation has been modified by an inplace operation"],
  ["device_assert", "RuntimeError: CUDA error: device-side assert triggered"],
  ["device_assert", "a.cu:9: f: block: [1,0,0], thread: [2,0,0] Assertion `i < n` failed."],
  ["cuda_after_fork", "RuntimeError: Cannot re-initialize CUDA in forked subprocess."],
  ["no_process_group", "ValueError: Default process group has not been initialized"],
] as const;

describe("a failure during a check", () => {
  test.each(RUNNER_FAULTS)("%s is the runner's fault: %s", (cause, line) => {
    expect(explainText(line)).toMatchObject({ cause, effect: "error" });
  });

  test.each(CODE_FAULTS)("%s is the code's fault: %s", (cause, line) => {
    expect(explainText(line)).toMatchObject({ cause, effect: "fail" });
  });

  test("every cause that has a signature has a sample here", () => {
    const sampled = new Set<string>([...RUNNER_FAULTS, ...CODE_FAULTS].map(([cause]) => cause));
    expect([...DIRECT, ...INDIRECT].map(([cause]) => cause).filter((cause) => !sampled.has(cause))).toEqual([]);
  });

  test.each([
    "ModuleNotFoundError: No module named 'accelerated_ops'",
    "KeyError: 'labels'",
    "prompt: what does CUDA out of memory mean",
    PEER_GONE,
    WATCHDOG,
    `train.py:1: ${OLD_DRIVER}\nZeroDivisionError: division by zero`,
    `  File "train.py", line 9, in step\n    if "CUDA out of memory" in error.text:\nAttributeError: text`,
  ])("nobody is blamed for %j", (text) => {
    expect(explainText(text)).toBeUndefined();
  });
});

describe("a job's log", () => {
  test("the root comes before its echoes, wherever they were printed", async () => {
    const check = await explain([`[rank0]:${WATCHDOG}`, `[rank1]: ${PEER_GONE}`, `[rank3]: ${OOM}`].join("\n"));
    expect(check.status).toBe("error");
    expect(check.findings).toMatchObject([
      { cause: "cuda_out_of_memory", ranks: [3], message: expect.stringContaining("line 3.") },
      { cause: "collective_timeout", ranks: [0] },
    ]);
  });

  test("a kernel's failed assertion outranks the failed allocation that follows it", async () => {
    const lines = [
      "CUBLAS_STATUS_ALLOC_FAILED",
      "a.cu:9: f: block: [1,0,0], thread: [2,0,0] Assertion `i < n` failed.",
    ];
    expect(await causesOf(...lines)).toEqual(["device_assert", "cuda_out_of_memory"]);
  });

  test("a master that could not listen is the reason why others cannot reach it", async () => {
    const unreachable = "The client socket has timed out after 60000ms while trying to connect to (n1, 29500).";
    expect(await causesOf(unreachable, "name: EADDRINUSE")).toEqual(["port_in_use", "master_unreachable"]);
  });

  test("an ordinary exception is the root once peers miss that rank", async () => {
    const { findings } = await explain(`[rank0]: ${PEER_GONE}\n[rank1]: KeyError: 'labels'\n`);
    expect(findings).toMatchObject([{ cause: "rank_crashed", ranks: [1], detail: "[rank1]: KeyError: 'labels'" }]);
  });

  test("a warning about the driver explains why no GPU was found", async () => {
    const causes = await causesOf(OLD_DRIVER, "ValueError: ProcessGroupNCCL is only supported with GPUs");
    expect(causes).toEqual(["cuda_driver_too_old", "no_visible_gpu"]);
  });

  test.each([
    "",
    "n1:7:7 [0] NCCL INFO NET/Plugin: libnccl-net.so: cannot open shared object file: No such file or directory",
    "n1:7:7 [0] NCCL INFO NET/IB : No device found.",
    "UserWarning: Failed to load image Python extension: 'image.so: undefined symbol: _ZN3c10'",
    "[W socket.cpp:464] [c10d] The server socket has failed to bind to [::]:29500 (errno: 98 - Address already in use).",
    "[W socket.cpp:697] [c10d] The client socket has failed to connect to [localhost]:29500 (errno: 97).",
    "WARNING: CUDA out of memory, trying again with batch size 8",
    "NCCL WARN Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_0:1, retrying 1/34",
  ])("no cause is made up for %j", async (line) => {
    expect(await explain(line)).toMatchObject({ status: "inconclusive", findings: [] });
  });

  test("without a known cause, the note points at the first exception", async () => {
    expect((await explain("step 1\nKeyError: 'labels'\n")).notes?.[1]).toBe(
      "Its first exception is on line 2: KeyError: 'labels'",
    );
  });

  test.each([
    ["CRLF", `step 1\r\n[rank2]: ${OOM}\r\n`],
    ["colour", `step 1\n[rank2]: ${OOM.replace("out of", "\x1b[1;31mout\x1b[0m of")}\n`],
    ["a progress bar", `step 1\n 4%|▍ | 4/100\r 5%|▌ | 5/100\r[rank2]: ${OOM}\n`],
    ["timestamps", `step 1\n2026-01-02T03:04:05.678Z [rank2]: ${OOM}\n`],
    ["srun --label", `step 1\n 2: ${OOM}\n`],
    ["mpirun --tag-output", `step 1\n[1,2]<stderr>:${OOM}\n`],
    ["UTF-16", Buffer.from(`\ufeffstep 1\r\n[rank2]: ${OOM}\r\n`, "utf16le")],
  ])("%s changes nothing", async (_, content) => {
    expect((await explain(content)).findings).toMatchObject([
      { cause: "cuda_out_of_memory", ranks: [2], message: expect.stringContaining("line 2.") },
    ]);
  });

  test("one enormous line is searched, and quoted only in part", async () => {
    const { findings } = await explain(`${"x".repeat(5e6)}${OOM}${"y".repeat(5e6)}`);
    expect(findings[0]?.cause).toBe("cuda_out_of_memory");
    expect(findings[0]?.detail?.length).toBeLessThan(2100);
  });

  test.each([
    ["missing.log", /cannot be read/],
    [".", /cannot be read/],
    ["job.log.gz", /compressed/],
  ])("%s is refused", async (file, message) => {
    await expect(explainLog(file, folder, new AbortController().signal)).rejects.toThrow(message);
  });

  test("where the pieces of a stream end makes no difference", async () => {
    const samples = fc.constantFrom(...RUNNER_FAULTS, ...CODE_FAULTS);
    const property = fc.property(
      samples,
      fc.nat(900),
      fc.integer({ min: 50, max: 5000 }),
      ([cause, line], at, size) => {
        const text = `${"step\n".repeat(at)}${line}\n${"step\n".repeat(600)}`;
        const scanner = new LogScanner();
        for (let start = 0; start < text.length; start += size) scanner.write(text.slice(start, start + size));
        expect(scanner.end()).toMatchObject([{ cause, line: at + 1, text: line, repeats: 1 }]);
      },
    );
    await fc.assert(property, { seed: 6, numRuns: 300 });
  });

  test("a pattern's anchors are text that every match holds", () => {
    expect(anchorsOf(/a(?:b|c)\.defghij?k|\d{1,3} \(timed out\)s*$/)).toEqual([".defghi", " (timed out)"]);
    expect(() => anchorsOf(/short|long enough/)).toThrow(/too little plain text/);
  });
});

test.each(["\u00a0", "\u202f", "\u2009"])("a log whose spaces are %j has the same cause", async (space) => {
  expect(await causesOf(OOM.replaceAll(" ", space))).toEqual(["cuda_out_of_memory"]);
});
