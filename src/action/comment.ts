// One comment for each matrix leg, edited in place.
import { createHash } from "node:crypto";
import { context } from "@actions/github";
import { escapeCode } from "../report/escape.ts";
import { maskSecrets } from "../report/secrets.ts";
import { keepStart } from "../report/text.ts";
import { call, connect, pages } from "./github.ts";
import { readInput } from "./inputs.ts";
import { log } from "./log.ts";

// Calls of a reusable workflow share a job name, and any matrix. Only their inputs tell them apart.
const LEG_INPUTS = ["case", "script", "working-directory", "ranks", "device", "backend", "torch-version"];

/** Nothing outside a matrix, where toJSON gives null. */
function commentKey(): string | undefined {
  const key = readInput("comment-key").replace(/\s+/g, " ");
  return ["", "null", "{}"].includes(key) ? undefined : key;
}

function marker(): string {
  const key = commentKey();
  const inputs = LEG_INPUTS.map(readInput);
  // The default key is the matrix as JSON, which two calls of a reusable workflow share. Any other is the user's choice.
  const leg = key === undefined ? inputs : key.startsWith("{") ? [key, ...inputs] : key;
  const identity = JSON.stringify([context.workflow, context.job, context.action, leg]);
  return `<!-- ddp-regression ${createHash("sha256").update(identity).digest("hex").slice(0, 16)} -->`;
}

function footer(): string {
  const { owner, repo } = context.repo;
  const run = `${context.serverUrl}/${owner}/${repo}/actions/runs/${context.runId}`;
  const job = escapeCode(keepStart(maskSecrets(`${context.job} ${commentKey() ?? ""}`.trim()), 150));
  const commit = context.payload.pull_request?.head?.sha ?? context.sha;
  return `<sub>[Full DDP regression report](${run}) of job ${job} for commit ${commit}</sub>`;
}

async function write(issue_number: number, markdown: string, create: boolean): Promise<void> {
  const { issues } = connect();
  const start = marker();
  const body = `${start}\n${markdown}\n${footer()}`;
  for await (const comment of pages((page) => issues.listComments({ ...page, issue_number }))) {
    if (!comment.body?.startsWith(start)) continue;
    await issues.updateComment({ ...call(), comment_id: comment.id, body });
    return;
  }
  if (create) await issues.createComment({ ...call(), issue_number, body });
}

/** Edits this leg's comment. Starts one only if `create` is set. */
export async function comment(markdown: string, create: boolean): Promise<void> {
  const pull = context.payload.pull_request;
  if (!pull) return;
  try {
    await write(pull.number, markdown, create);
  } catch (error) {
    const { status, message } = error as Error & { status?: number };
    if (status !== 403 || /rate limit/i.test(message)) throw error;
    log("No comment was posted: the token is read-only, as it is for forks. Commenting needs pull-requests: write.");
  }
}
