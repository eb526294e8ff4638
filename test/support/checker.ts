// Checks many subjects on one warm worker, so that a table of them costs one import of torch.
import { resolve } from "node:path";
import { loadConfig, parseConfig } from "../../src/config/config.ts";
import { provision } from "../../src/provision/provision.ts";
import { runChecks } from "../../src/run.ts";

const host = { signal: new AbortController().signal, progress() {}, setUp() {} };

export function checker(folder, python = process.env.DDP_TEST_PYTHON, device = "cpu") {
  const common = { workingDirectory: resolve(folder), python, device };
  const provisioned = provision(parseConfig(common), host);
  return {
    async check(options) {
      const typed = Object.entries(options).flatMap(([key, value]) => (value === undefined ? [] : [[key, `${value}`]]));
      const { report } = await runChecks(
        await loadConfig({ ...common, ...Object.fromEntries(typed) }),
        provisioned,
        host,
      );
      return report.checks.at(-1);
    },
    close: provisioned.close,
  };
}
