import type { Cause } from "./verdict/catalogue/index.ts";

/** A bad option or a malformed case: exit code 2, with a message that names the cause. */
export class UsageError extends Error {}

/** The runner or its environment is at fault: status `error`, never blamed on the code under test. */
export class RunnerError extends Error {
  readonly causeId: Cause;
  /** Output of the tool that failed. */
  readonly detail?: string;

  constructor(causeId: Cause, message: string, detail?: string) {
    super(message);
    this.causeId = causeId;
    this.detail = detail;
  }
}
