// The action's entry point. The toolkit loads only when it is needed, so that Python starts first.
import { constants } from "node:os";
import { type Config, loadConfig } from "../config/config.ts";
import { UsageError } from "../errors.ts";
import { EXIT_CODES, type Outcome, USAGE_EXIT_CODE } from "../report/model.ts";
import { run } from "../run.ts";
import { createHost } from "./host.ts";
import { readOptions, refuseMisspeltInputs, takeInputs } from "./inputs.ts";
import { log } from "./log.ts";

const GATED_EVENTS = ["pull_request", "pull_request_target", "push", "merge_group"];

const cancellation = new AbortController();
for (const name of ["SIGINT", "SIGTERM"] as const) process.on(name, () => cancellation.abort(name));
const { signal } = cancellation;

async function check(config: Config): Promise<Outcome> {
  const gated = config.enabled && config.paths.length > 0 && GATED_EVENTS.includes(process.env.GITHUB_EVENT_NAME ?? "");
  const skipped = gated ? await (await import("./gate.ts")).gate(config) : undefined;
  signal.throwIfAborted();
  return skipped ?? run(config, createHost(signal, config.cache));
}

async function main(): Promise<number> {
  // By then Python is importing torch, and Node has nothing else to do.
  setTimeout(() => import("./publish.ts"), 500);
  takeInputs();
  refuseMisspeltInputs();
  const config = await loadConfig(readOptions());
  const outcome = await check(config);
  signal.throwIfAborted();
  await (await import("./publish.ts")).publish(outcome, config);
  return EXIT_CODES[outcome.report.status];
}

async function fail(error: Error): Promise<number> {
  if (signal.aborted) {
    log("Cancelled.");
    return 128 + constants.signals[signal.reason as NodeJS.Signals];
  }
  const { publishFailure } = await import("./publish.ts");
  if (error instanceof UsageError) await publishFailure("Usage error", error.message);
  else await publishFailure("Internal error", error.stack ?? String(error));
  return error instanceof UsageError ? USAGE_EXIT_CODE : EXIT_CODES.error;
}

const exitCode = await main().catch(fail);
// A download of the cache, or a socket that it left open, would keep the job waiting.
process.stdout.write("", () => process.exit(exitCode));
