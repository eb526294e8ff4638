import { ANNOUNCE, findPlace, STARTED } from "../cluster/launchers.ts";
import { type Config, loadConfig } from "../config/config.ts";
import { UsageError } from "../errors.ts";
import { writeReportFiles } from "../report/files.ts";
import { EXIT_CODES, type Outcome } from "../report/model.ts";
import { maskOutcome } from "../report/secrets.ts";
import { renderTerminal } from "../report/terminal.ts";
import { placeTraces } from "../report/trace-files.ts";
import { run } from "../run.ts";
import type { Invocation } from "./arguments.ts";
import type { TerminalHost } from "./host.ts";

function publish(result: Outcome, config: Config, host: TerminalHost): number {
  // Under the `launcher` option, the command that reads this report back decides where traces go.
  const outcome = maskOutcome(process.env[ANNOUNCE] ? result : placeTraces(result, config));
  host.clear();
  try {
    writeReportFiles(outcome, config);
  } catch (error) {
    console.error(`ddp-regression: the report could not be written: ${(error as Error).message}`);
  }
  console.log(renderTerminal(outcome.report));
  return EXIT_CODES[outcome.report.status];
}

/** Returns the exit code. `complain` prints an error and gives its code. */
export async function runCommand(
  invocation: Invocation,
  host: TerminalHost,
  complain: (error: unknown) => number,
): Promise<number> {
  if (invocation.name === "init") {
    const { init } = await import("../init/init.ts");
    console.log(init({ cwd: process.cwd(), gpuRunner: invocation.gpuRunner, useCase: invocation.useCase }));
    return 0;
  }
  if (process.env[ANNOUNCE]) console.error(STARTED);
  const config = await loadConfig(invocation.options);
  const alone = !config.enabled || config.launcher !== undefined || (invocation.name === "doctor" && invocation.log);
  const place = alone ? undefined : findPlace(process.env);
  if (config.watch && (place || config.launcher)) throw new UsageError("watch does not work under a launcher.");
  if (place) {
    const { joinJob } = await import("../cluster/join.ts");
    const ending = { publish: (outcome: Outcome) => publish(outcome, config, host), complain };
    return joinJob(invocation.name, config, place, host, ending);
  }
  if (invocation.name === "doctor") {
    const { runDoctor } = await import("../doctor/doctor.ts");
    return publish(await runDoctor(config, host, invocation.log), config, host);
  }
  if (config.watch) {
    const { watch } = await import("./watch.ts");
    return watch(config, host, (outcome) => publish(outcome, config, host));
  }
  return publish(await run(config, host), config, host);
}
