import { maskSecrets } from "../report/secrets.ts";
import { disarm, printable } from "../report/text.ts";

/** Prints text that may be a user's or a tool's, so that it cannot issue a workflow command. */
export function log(text: string): void {
  process.stdout.write(`${disarm(printable(maskSecrets(text)))}\n`);
}

/** For what the run can do without, such as the comment or the cache. It never changes the verdict. */
export async function attempt(what: string, task: () => unknown): Promise<void> {
  try {
    await task();
  } catch (error) {
    const { warning } = await import("@actions/core");
    warning(printable(`Could not ${what}: ${(error as Error).message}`));
  }
}
