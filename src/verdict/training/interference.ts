// Crashes that the check itself can have caused, which are never the code's failure.
import type { Raised } from "../../launch/events.ts";
import { type Measurements, type ProcessRecord, ranksSaw } from "../../launch/measurements.ts";

export interface Interference {
  reason: string;
  remedy: string;
}

const DENIED = /Permission denied|Read-only file system|readonly database|Operation not permitted/i;
const WRITE_VERB = "(writ(e|ing)|sav(e|ing)|creat(e|ing))";
const FAILED_WRITE = new RegExp(
  `(unable|failed|cannot|can't|could not|couldn't|error)( \\S+){0,6} ${WRITE_VERB}(\\s|$)|\\s${WRITE_VERB} (\\S+ ){0,3}failed`,
  "i",
);
const PATH = /\w\.\w|\//;
const MISSING_FILE = /no such|not (exist|found)|(open|read|creat|writ)\w* |CalledProcessError/i;
/** What an HTTP client or its caller raises for a response that it did not expect. */
const UNEXPECTED_RESPONSE = /^\w*(Key|Index|Value|Type|Attribute|Decode|Client|HTTP\w*|Response\w*)Error/;

/** The kernel does not report a write that it refuses, so the crash's own text is the evidence. */
function isRefusedWrite({ log, seen }: ProcessRecord, error: Raised | undefined): boolean {
  if (!error) return DENIED.test(log);
  const { message, isExplicit, isSystemError } = error;
  if (DENIED.test(message) || (FAILED_WRITE.test(message) && (isExplicit || PATH.test(message)))) return true;
  return (isExplicit || isSystemError) && (seen.has("subprocess_failed") || DENIED.test(log));
}

export function findInterference(process: ProcessRecord, run: Measurements): Interference | undefined {
  const { error, seen } = process;
  if (error?.isInternal) {
    const remedy = "This is a fault of ddp-regression. Report it with this traceback and your version of torch.";
    return { reason: "The check's own code raised an exception", remedy };
  }
  const isUnwritten = error?.namesUnwrittenPath && MISSING_FILE.test(error.message);
  if (isUnwritten || (!ranksSaw(run, "no_kernel_guard") && isRefusedWrite(process, error))) {
    const remedy = "Turn that output off for the check, or send it to $TMPDIR.";
    return { reason: "A subprocess or native code may need a write that the check keeps from your files", remedy };
  }
  if (error && seen.has("remote_write")) {
    if (!(error.isExplicit || error.isSystemError || UNEXPECTED_RESPONSE.test(error.message))) return undefined;
    const remedy = "Turn that request off for the check, or name its host in `writable-hosts`.";
    return { reason: "The code may need the real response to a request that the check kept from its server", remedy };
  }
  return undefined;
}
