// Finds the GPUs and starts Python side by side. Importing torch is the longest part of a small check.
import type { Config } from "../config/config.ts";
import type { Host } from "../host.ts";
import { startWorker, type Worker } from "../launch/worker.ts";
import { findGpus, type Machine } from "./gpus.ts";
import { findPython, provisionPython } from "./python.ts";

export interface Provisioned {
  machine: Promise<Machine>;
  worker(): Promise<Worker>;
  /** The Python environment's NCCL. With only the native check to run, nothing is installed to get one. */
  findNccl(): Promise<string | undefined>;
  close(): Promise<void>;
}

export function provision(config: Config, host: Host): Provisioned {
  const closing = new AbortController();
  const signal = AbortSignal.any([host.signal, closing.signal]);
  const start = (python: string) => startWorker(python, config.workingDirectory, signal);
  const machine = findGpus(config, signal);
  let started: Promise<Worker> | undefined;
  const worker = (): Promise<Worker> => {
    started ??= provisionPython(config, machine, { ...host, signal }, start);
    return started;
  };
  const hasSubjects = config.cases.length > 0 || config.script !== undefined;
  // Whoever needs these sees their failure; until then it must not count as unhandled.
  void Promise.allSettled([machine, hasSubjects && process.platform !== "win32" && worker()]);
  return {
    machine,
    worker,
    async findNccl() {
      if (hasSubjects) return (await worker().catch(() => undefined))?.nccl;
      const found = await findPython(config, start);
      await found?.close();
      return found?.nccl;
    },
    async close() {
      closing.abort();
      await (await started?.catch(() => undefined))?.close();
    },
  };
}
