#!/usr/bin/env node
import { constants } from "node:os";
import { UsageError } from "../errors.ts";
import { EXIT_CODES, USAGE_EXIT_CODE } from "../report/model.ts";
import { maskSecrets } from "../report/secrets.ts";
import { printable } from "../report/text.ts";
import { parseArguments } from "./arguments.ts";
import { runCommand } from "./commands.ts";
import { terminalHost } from "./host.ts";

const interrupt = new AbortController();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => interrupt.abort(signal));
// A reader that has gone, such as `head`, must not change the verdict.
process.stdout.on("error", () => {});
const host = terminalHost(interrupt.signal);

function exitCodeOf(error: unknown): number {
  if (interrupt.signal.aborted) return 128 + constants.signals[interrupt.signal.reason as NodeJS.Signals];
  host.clear();
  console.error(`ddp-regression: ${printable(maskSecrets(error instanceof Error ? error.message : String(error)))}`);
  return error instanceof UsageError ? USAGE_EXIT_CODE : EXIT_CODES.error;
}

try {
  const command = parseArguments(process.argv.slice(2));
  process.exitCode = command ? await runCommand(command, host, exitCodeOf) : 0;
} catch (error) {
  process.exitCode = exitCodeOf(error);
}
host.clear();
