// Gives the tests a Python with torch, found or installed as the product would, unless DDP_TEST_PYTHON names one.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { terminalHost } from "../../src/cli/host.ts";
import { parseConfig } from "../../src/config/config.ts";
import { startWorker } from "../../src/launch/worker.ts";
import { provisionPython } from "../../src/provision/python.ts";

async function providePython() {
  if (process.env.DDP_TEST_PYTHON) return;
  const host = terminalHost(new AbortController().signal);
  const start = async (python) => {
    const worker = await startWorker(python, ".", host.signal);
    return worker && { ...worker, python };
  };
  const started = await provisionPython(parseConfig({}), Promise.resolve({ gpus: [] }), host, start);
  await started.close();
  host.clear();
  process.env.DDP_TEST_PYTHON = started.python;
}

/** The tests' checks get a cache of their own, once the Python has been found in the user's. */
export default async function setUp() {
  await providePython();
  const cache = mkdtempSync(join(tmpdir(), "ddp-test-cache-"));
  process.env.DDP_REGRESSION_CACHE = cache;
  return () => rmSync(cache, { recursive: true });
}
