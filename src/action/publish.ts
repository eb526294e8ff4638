// Tells GitHub the result. Each way of doing so may fail by itself, and none changes the verdict.
import { randomUUID } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import * as core from "@actions/core";
import type { Config } from "../config/config.ts";
import { type Block, mark, paragraph } from "../report/document.ts";
import { JSON_REPORT, writeReportFiles } from "../report/files.ts";
import { needsAction } from "../report/headline.ts";
import { printBlocks, renderMarkdown } from "../report/markdown.ts";
import type { Location, Outcome } from "../report/model.ts";
import { maskOutcome, maskSecrets } from "../report/secrets.ts";
import { renderTerminal } from "../report/terminal.ts";
import { keepEnd, keepStart, printable } from "../report/text.ts";
import { annotate, type Locate } from "./annotations.ts";
import { type OUTPUTS, readInput } from "./inputs.ts";
import { attempt, log } from "./log.ts";
import { removeWorkerOutput } from "./quotations.ts";
import { repositoryPath } from "./repository.ts";

/** A summary over 1 MiB is dropped whole. Masking a short secret makes it longer, so leave room. */
const SUMMARY_BYTES = 1_000_000;
/** A comment holds 65,536 characters, its marker and its link included. */
const COMMENT_BYTES = 64_000;

function setOutputs(outputs: Partial<Record<keyof typeof OUTPUTS, string>>): Promise<void> {
  return attempt("set the outputs", () => {
    for (const [name, value] of Object.entries(outputs)) core.setOutput(name, value);
  });
}

function writeSummary(markdown: string): Promise<void> {
  return attempt("write the job summary", () => core.summary.addRaw(markdown).write());
}

async function postComment(markdown: () => string, create: boolean): Promise<void> {
  const wanted = readInput("comment").toLowerCase() !== "never";
  if (!wanted || !process.env.GITHUB_EVENT_NAME?.startsWith("pull_request")) return;
  await attempt("post the comment", async () => (await import("./comment.ts")).comment(markdown(), create));
}

function sourceUrlWith(locate: Locate): (location: Location) => string | undefined {
  const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: repository, GITHUB_SHA: sha } = process.env;
  return (location) => {
    const path = locate(location)?.split("/").map(encodeURIComponent).join("/");
    return server && repository && sha && path && `${server}/${repository}/blob/${sha}/${path}#L${location.line}`;
  };
}

async function keepFiles(outcome: Outcome, { results, report, workingDirectory }: Config): Promise<void> {
  const folder = results
    ? resolve(workingDirectory, results)
    : mkdtempSync(join(process.env.RUNNER_TEMP ?? tmpdir(), "ddp-regression-results-"));
  await setOutputs({ results: folder, report: report ? resolve(workingDirectory, report) : join(folder, JSON_REPORT) });
  writeReportFiles(outcome, { results: folder, report, workingDirectory });
}

export async function publish(result: Outcome, config: Config): Promise<void> {
  const outcome = maskOutcome(result);
  const { report } = outcome;
  const locate: Locate = ({ file }) => {
    const path = repositoryPath(config.workingDirectory, file);
    return path.startsWith("../") ? undefined : path;
  };
  const sourceUrl = sourceUrlWith(locate);
  const resume = randomUUID();
  process.stdout.write(`::stop-commands::${resume}\n${renderTerminal(report)}::${resume}::\n`);
  annotate(report, locate);
  await setOutputs({ status: report.status, "skip-reason": report.skipReason ?? "" });
  await attempt("write the report files", () => keepFiles(outcome, config));
  await writeSummary(renderMarkdown(report, { limit: SUMMARY_BYTES, sourceUrl }));
  await postComment(
    () => renderMarkdown(removeWorkerOutput(report), { limit: COMMENT_BYTES, sourceUrl }),
    config.comment === "always" || needsAction(report.status),
  );
}

/** For a run that gave no report. An earlier comment must not go on showing an older commit's verdict. */
export async function publishFailure(title: string, text: string): Promise<void> {
  const [first = "", ...rest] = printable(maskSecrets(text)).trim().split("\n");
  const detail = keepEnd(rest.join("\n"), 100_000);
  if (detail) log(detail);
  core.error(keepStart(first, 4000), { title: `DDP regression: ${title.toLowerCase()}` });
  const headline: Block = { type: "headline", line: [mark("error", `${title}:`), " nothing was checked"] };
  const output: Block[] = detail ? [{ type: "output", text: detail }] : [];
  await setOutputs({ status: "error" });
  await writeSummary(printBlocks([headline, paragraph(keepStart(first, 4000)), ...output]));
  await postComment(() => printBlocks([headline, paragraph("The job summary has the error.")]), false);
}
