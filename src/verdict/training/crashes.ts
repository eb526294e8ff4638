// Why a probe did not run to its end, blamed on the process that caused it.
import { basename } from "node:path";
import { UsageError } from "../../errors.ts";
import type { Site } from "../../launch/events.ts";
import {
  hasEnded,
  hasFailed,
  type Measurements,
  type ProcessRecord,
  type RankRecord,
} from "../../launch/measurements.ts";
import type { Finding } from "../../report/model.ts";
import { capital, listed, onRanks } from "../../words.ts";
import { finding } from "../catalogue/index.ts";
import { findHang, pendingCall, whereabouts } from "./hangs.ts";
import { findInterference } from "./interference.ts";
import { unusedParameters } from "./replicas.ts";
import { at, lineOf } from "./sites.ts";

/** Finds a known cause in a traceback or a process's output. */
export type Explain = (text: string) => Finding | undefined;

const ECHO = /Connection (closed|reset) by peer|Broken pipe|BrokenPipeError|ConnectionRe(set|fused)Error/;
const GLOO_SIZE_ABORT = /op\.preamble\.length <= op\.nbytes|Received data size doesn't match expected size/;

const MISSING_MODULE =
  "If it is a package, install it beside your torch, or list it in a file and give that as `requirements`, as in --requirements requirements.txt. If it is your own, set `working-directory` to the folder that holds it.";

const tail = (log: string): string | undefined => log.trimEnd().slice(-4000) || undefined;
const firstLine = (text: string): string =>
  text
    .split("\n", 1)[0]
    ?.slice(0, 300)
    .replace(/[.:\s]*$/, "") ?? "";

/** The user's innermost line in what Python's fault handler printed as the process died. */
function fatalSite(log: string): Site {
  const frames = log.slice(log.lastIndexOf("Fatal Python error")).matchAll(/File "(\/.+)", line (\d+) in (.+)/g);
  const [, file, line, name = ""] =
    [...frames].find(([text]) => !/-packages\/|\/lib\/python|ddp_worker\//.test(text)) ?? [];
  return file ? { file, line: Number(line), function: name } : null;
}

function howItEnded({ error, exit }: ProcessRecord): string {
  if (error) return `raised ${firstLine(error.message)}`;
  return exit?.signal ? `was killed by ${exit.signal}` : `exited with code ${exit?.code} before it had finished`;
}

/** A subject that cannot be loaded or is not filled in is the user's to mend before anything can be checked. */
function refuseMalformed(run: Measurements): void {
  const { probe, ranks, reference } = run;
  const subject = `${capital(probe.kind)} ${probe.target}`;
  for (const process of [...ranks, reference]) {
    if (!process.error) continue;
    const { stage, message, site } = process.error;
    const where = site ? ` (${basename(site.file)}:${site.line})` : "";
    if (stage === "refused") throw new UsageError(`${subject} cannot be checked. ${message.replace(/^\w+: /, "")}`);
    if (stage === "arguments") throw new UsageError(`${subject} refused its arguments: ${tail(process.log)}`);
    if (message.startsWith("NotImplementedError") && site?.file.endsWith(probe.target) && probe.kind === "case") {
      throw new UsageError(`${subject} is not filled in${where}. ${message}`);
    }
    const isSyntax = /^(Syntax|Indentation|Tab)Error/.test(message);
    if (stage === "import" && process !== reference && (isSyntax || !findInterference(process, run))) {
      const hint = message.startsWith("ModuleNotFoundError") ? ` ${MISSING_MODULE}` : "";
      throw new UsageError(`${subject} cannot be imported${where}: ${firstLine(message)}.${hint}`);
    }
  }
}

function sizeMismatch(ranks: RankRecord[], aborted: RankRecord): Finding {
  const peer = ranks.find((rank) => rank !== aborted && pendingCall(rank));
  const site = aborted.error?.site ?? fatalSite(aborted.log);
  const message =
    `Rank ${aborted.rank} received a message of another size than its collective${site ? ` (${lineOf(site)})` : ""} ` +
    `expected${peer ? `, while ${whereabouts(peer)}` : ""}.`;
  const involved = [aborted.rank, ...(peer ? [peer.rank] : [])];
  return finding("collective_mismatch", message, { ranks: involved, ...at(site), detail: tail(aborted.log) });
}

/** The finding for a crash that the check can have caused itself. */
function describeInterference(
  process: ProcessRecord,
  run: Measurements,
  message: string,
  evidence: Partial<Finding>,
): Finding | undefined {
  if (process.error?.stage === "isolation") {
    return finding("isolation_unavailable", "This kernel cannot protect your files from subprocesses and native code.");
  }
  const found = findInterference(process, run);
  return found && finding("undecidable", `${found.reason}. ${message}`, { ...evidence, remedy: found.remedy });
}

function crash(run: Measurements, explain: Explain): Finding | undefined {
  const { ranks } = run;
  const failed = ranks.filter(hasFailed);
  const aborted = failed.find(({ log }) => GLOO_SIZE_ABORT.test(log));
  if (aborted) return sizeMismatch(ranks, aborted);
  // A death outranks an exception, and an exception outranks its echo on a peer.
  const culprit =
    failed.find(({ error }) => !error) ?? failed.find(({ error }) => !ECHO.test(error?.message ?? "")) ?? failed[0];
  if (!culprit) return undefined;
  const alike = failed.filter((rank) => howItEnded(rank) === howItEnded(culprit)).map(({ rank }) => rank);
  const detail = culprit.error?.traceback ?? tail(culprit.log);
  const step = culprit.start ? (culprit.steps.at(-1)?.step ?? 0) + 1 : undefined;
  const evidence = { ranks: alike, step, ...at(culprit.error?.site ?? fatalSite(culprit.log)), detail };
  const message = `${capital(onRanks(alike))} ${howItEnded(culprit)}.`;
  const known = explain(detail ?? "");
  if (known?.cause === "unused_parameters") {
    return culprit.steps.flatMap((taken) => unusedParameters([taken]) ?? [])[0] ?? { ...known, ...evidence };
  }
  if (culprit.error?.stage === "rendezvous" && !known) return finding("start_failed", message, evidence);
  const isRunnerFault = known?.effect === "error";
  const interference = isRunnerFault ? undefined : describeInterference(culprit, run, message, evidence);
  return interference ?? (known ? { ...known, ...evidence, message } : finding("rank_crashed", message, evidence));
}

function referenceFault(run: Measurements, explain: Explain): Finding | undefined {
  const { reference } = run;
  if (reference.seen.has("train_step_in_reference")) {
    return finding("reference_not_independent", "The reference calls train_step, so it would share any bug in it.");
  }
  if (!hasFailed(reference)) return undefined;
  const detail = reference.error?.traceback ?? tail(reference.log);
  const message = `The reference ${howItEnded(reference)}.`;
  const evidence = { ...at(reference.error?.site ?? fatalSite(reference.log)), detail };
  const known = explain(detail ?? "");
  return known?.effect === "error"
    ? { ...known, ...evidence, message }
    : (describeInterference(reference, run, message, evidence) ?? finding("reference_failed", message, evidence));
}

function timeout({ ranks, reference }: Measurements): Finding {
  const late = ranks.filter(({ done }) => !done);
  const working = late.filter((rank) => !pendingCall(rank));
  const [blamed] = working.length > 0 ? working : late;
  if (!blamed) return finding("timeout", "Time ran out in the reference.", { detail: tail(reference.log) });
  const order = [...working, ...late.filter(pendingCall)];
  return finding("timeout", `Time ran out: ${listed(order.map(whereabouts))}.`, {
    ranks: (working.length > 0 ? working : late).map(({ rank }) => rank),
    ...at(blamed.collectives?.site),
    detail: tail(blamed.log),
  });
}

/** Undefined if every process finished and their collectives agree. */
export function findProcessFault(measurements: Measurements, explain: Explain): Finding | undefined {
  refuseMalformed(measurements);
  const ofReference = referenceFault(measurements, explain);
  // Ranks cannot send to a reference that has died.
  if (measurements.reference.exit) return ofReference;
  const ofRanks = findHang(measurements) ?? crash(measurements, explain);
  const ended = [...measurements.ranks, measurements.reference].every(hasEnded);
  return ofRanks ?? (ended ? ofReference : timeout(measurements));
}
