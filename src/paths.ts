import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

// This module runs as src/paths.ts in unit tests and from dist/ or dist/chunks/ once bundled.
const here = dirname(fileURLToPath(import.meta.url));

/** The folder that holds action.yml, dist/ and workers/. */
export const packageRoot = here.replace(/[\\/](src|dist|dist[\\/]chunks)$/, "");

export const pytorchWorker = join(packageRoot, "workers", "pytorch", "main.py");

/** Holds the environments that we install, and the caches of the libraries that checked code uses. */
export function getCacheDirectory(): string {
  const { DDP_REGRESSION_CACHE, XDG_CACHE_HOME } = process.env;
  return resolve(DDP_REGRESSION_CACHE || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "ddp-regression"));
}
