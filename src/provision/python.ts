// Finds a Python that has torch. Starting the worker is the only test of an interpreter, so success costs nothing extra.
import type { Config } from "../config/config.ts";
import { RunnerError, UsageError } from "../errors.ts";
import type { Host } from "../host.ts";
import type { Machine } from "./gpus.ts";
import { userPythons } from "./interpreters.ts";
import { compareVersions, OLDEST_TORCH, parseTorchVersion, satisfies } from "./versions.ts";

export interface Started {
  torchVersion: string;
  close(): Promise<void>;
}

/** Starts the worker. Gives undefined if the interpreter does not run or has no torch. */
export type Start<T extends Started> = (python: string) => Promise<T | undefined>;

async function startUsersPython<T extends Started>(config: Config, start: Start<T>) {
  const wanted = parseTorchVersion(config.torchVersion);
  if (config.requirements.length > 0) return undefined;
  for (const python of userPythons(config)) {
    const started = await start(python);
    if (started && satisfies(started.torchVersion, wanted)) return { python, started };
    await started?.close();
    if (config.python === undefined) continue;
    const fault = started
      ? `has torch ${started.torchVersion}, but torch-version is ${config.torchVersion}`
      : "does not run or has no torch";
    throw new UsageError(`python ${config.python} ${fault}. Install torch there, or drop python to have it installed.`);
  }
  return undefined;
}

/** Like `provisionPython`, but never installs, and accepts a torch of any age. */
export async function findPython<T extends Started>(config: Config, start: Start<T>): Promise<T | undefined> {
  const found = await startUsersPython(config, start);
  return found?.started ?? (await import("./environment.ts")).findEnvironment(config, start);
}

/** Starts the worker in the user's Python, else in an environment of our own. */
export async function provisionPython<T extends Started>(
  config: Config,
  machine: Promise<Machine>,
  host: Host,
  start: Start<T>,
): Promise<T> {
  const found = await startUsersPython(config, start);
  if (!found) return (await import("./environment.ts")).provideEnvironment(config, machine, host, start);
  const { python, started } = found;
  if (compareVersions(started.torchVersion, OLDEST_TORCH) >= 0) return started;
  await started.close();
  const message = `${python} has torch ${started.torchVersion}, but ${OLDEST_TORCH} or later is needed.`;
  throw config.python === undefined ? new RunnerError("torch_too_old", message) : new UsageError(message);
}
