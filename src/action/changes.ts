import { context } from "@actions/github";
import { call, connect, pages } from "./github.ts";

// The API cuts its lists off here without saying so.
const MOST_PULL_FILES = 3000;
const MOST_COMPARED_FILES = 300;

interface Change {
  filename: string;
  previous_filename?: string;
}

async function* pullRequestChanges(pull_number: number, expected?: number): AsyncGenerator<Change> {
  if (expected !== undefined && expected > MOST_PULL_FILES) {
    throw new Error(`GitHub lists only ${MOST_PULL_FILES} of the ${expected} changed files`);
  }
  const { pulls } = connect();
  let listed = 0;
  for await (const change of pages((page) => pulls.listFiles({ ...page, pull_number }))) {
    listed++;
    yield change;
  }
  if (listed >= MOST_PULL_FILES || listed !== (expected ?? listed)) {
    throw new Error(`GitHub listed ${listed} changed files, which may not be those of this commit`);
  }
}

async function* comparedChanges(base?: string, head?: string): AsyncGenerator<Change> {
  if (!base || !head || /^0+$/.test(base)) throw new Error("there is no earlier commit to compare with");
  const { data } = await connect().repos.compareCommitsWithBasehead({ ...call(), basehead: `${base}...${head}` });
  const { files = [], status } = data;
  yield* files;
  // After a forced push, the comparison leaves out what the dropped commits had changed.
  if (status === "diverged" || status === "behind") throw new Error("the history was rewritten");
  if (files.length >= MOST_COMPARED_FILES) throw new Error(`GitHub lists only ${MOST_COMPARED_FILES} changed files`);
}

/** The files that this event changed. Throws, at the latest after the last one, unless the list is known to be whole. */
export async function* changedFiles(): AsyncGenerator<string> {
  const { pull_request: pull, merge_group: group, before, after } = context.payload;
  // A merge group's `base_sha` is the entry ahead of it, whose changes are merged with it.
  const base = group ? group.base_ref?.replace(/^refs\/heads\//, "") : before;
  const changes = pull
    ? pullRequestChanges(pull.number, pull.changed_files)
    : comparedChanges(base, group?.head_sha ?? after);
  for await (const { filename, previous_filename } of changes) {
    yield filename;
    if (previous_filename) yield previous_filename;
  }
}
