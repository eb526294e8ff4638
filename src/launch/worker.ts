// The PyTorch worker's parent process: one for a whole run, so that torch is imported once.
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { execa } from "execa";
import { RunnerError } from "../errors.ts";
import { getCacheDirectory, pytorchWorker } from "../paths.ts";
import { childEnvironment } from "./environment.ts";
import { type Message, message } from "./events.ts";
import type { Request } from "./probe.ts";
import { createScratch } from "./scratch.ts";

export interface Worker {
  torchVersion: string;
  /** The environment's libnccl.so.2. */
  nccl?: string;
  send(request: Request): void;
  /** The next message. Rejects with a RunnerError once the worker is gone. */
  next(): Promise<Message>;
  /** Kills the worker and everything that it started, and removes their files. */
  close(): Promise<void>;
}

const SHUTDOWN_TIMEOUT_MS = 2000;
const OUTPUT_KEPT = 8000;

function workerEnvironment(scratch: string): Record<string, string> {
  return {
    // As torchrun sets it. It also keeps the parent free of threads, which a fork would lose.
    OMP_NUM_THREADS: "1",
    // Processes outnumber cores, so an idle thread must not spin.
    OMP_WAIT_POLICY: "PASSIVE",
    // Huge pages for large tensors. Faulting them in 4 KB at a time takes as long as the step itself.
    THP_MEM_ALLOC_ENABLE: "1",
    // glibc otherwise hands freed tensors back to the kernel, only to fault them in again for the next ones.
    MALLOC_MMAP_THRESHOLD_: `${2 ** 25}`,
    MALLOC_TRIM_THRESHOLD_: `${2 ** 30}`,
    ...childEnvironment({
      TMPDIR: scratch,
      PYTHONUTF8: "1",
      // macOS otherwise aborts a forked process that touches a system framework.
      OBJC_DISABLE_INITIALIZE_FORK_SAFETY: "YES",
      // Asking whether CUDA is available must not initialise it in the parent.
      PYTORCH_NVML_BASED_CUDA_CHECK: "1",
      TORCH_FR_BUFFER_SIZE: "32",
    }),
  };
}

function parseMessage(line: string): Message {
  try {
    return message.parse(JSON.parse(line));
  } catch (error) {
    throw new RunnerError("worker_lost", "The worker sent a message that cannot be read.", String(error));
  }
}

export function killGroup(pid: number | undefined): void {
  try {
    if (pid !== undefined) process.kill(-pid, "SIGKILL");
  } catch {
    // It has ended already.
  }
}

/** Gives undefined if `python` does not run or has no torch. It answers before torch is imported. */
export async function startWorker(python: string, cwd: string, signal: AbortSignal): Promise<Worker | undefined> {
  signal.throwIfAborted();
  const { path: scratch, remove: removeScratch } = createScratch();
  const child = execa(python, [pytorchWorker, scratch, join(getCacheDirectory(), "libraries")], {
    cwd,
    env: workerEnvironment(scratch),
    extendEnv: false,
    stdio: ["pipe", "pipe", "pipe", "pipe"],
    buffer: false,
    reject: false,
    // Its own process group, so that Ctrl-C reaches only us and we stop the ranks in order.
    detached: true,
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (data) => {
      output = (output + data).slice(-OUTPUT_KEPT);
    });
  }
  child.stdin.on("error", () => {}); // A dead worker shows as the end of its messages.
  const lines = createInterface({ input: child.stdio[3] as Readable })[Symbol.asyncIterator]();
  let forked: number[] = [];

  const kill = (): void => [child.pid, ...forked].forEach(killGroup);
  let killTimer: NodeJS.Timeout | undefined;
  const end = (): void => {
    if (forked.length > 0) {
      // Only the parent can find the ranks' daemons. It kills them when its stdin closes.
      child.stdin.end();
      killTimer ??= setTimeout(kill, SHUTDOWN_TIMEOUT_MS);
      return;
    }
    try {
      // First, because with the parent gone, nobody would remove it if Node were killed too.
      removeScratch();
    } catch {
      // `close` tries again, and reports the failure.
    }
    kill();
  };
  const close = async (): Promise<void> => {
    signal.removeEventListener("abort", end);
    end();
    await child;
    clearTimeout(killTimer);
    forked.forEach(killGroup);
    removeScratch();
  };
  signal.addEventListener("abort", end);

  const next = async (): Promise<Message> => {
    const line = await lines.next();
    signal.throwIfAborted();
    if (line.done) {
      kill();
      const ended = await child;
      const how = ended.signal ? `was killed by ${ended.signal}` : `exited with code ${ended.exitCode}`;
      throw new RunnerError("worker_lost", `The Python process that starts the ranks ${how}.`, output || undefined);
    }
    const parsed = parseMessage(line.value);
    if (parsed.type === "broken") {
      throw new RunnerError("worker_lost", `torch could not be imported by ${python}.`, parsed.traceback);
    }
    if (parsed.type === "started") forked = parsed.pids;
    if (parsed.type === "stopped") forked = [];
    return parsed;
  };

  const hello = await next().catch(() => undefined);
  if (hello?.type !== "hello") {
    await close();
    signal.throwIfAborted();
    // Being killed, as for want of memory, says nothing about what the interpreter has.
    if ((await child).signal === "SIGKILL") throw new RunnerError("worker_lost", `${python} was killed as it started.`);
    return undefined;
  }
  const send = (request: Request): void => void child.stdin.write(`${JSON.stringify(request)}\n`);
  return { torchVersion: hello.torchVersion, nccl: hello.nccl ?? undefined, send, next, close };
}
