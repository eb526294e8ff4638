// `check --watch`: one warm Python parent, and a fresh fork of the user's code for every save.
import { once } from "node:events";
import { type FSWatcher, watch as watchFolder } from "node:fs";
import { dirname, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import type { Config } from "../config/config.ts";
import { UsageError } from "../errors.ts";
import { provision } from "../provision/provision.ts";
import type { Outcome } from "../report/model.ts";
import { maskSecrets } from "../report/secrets.ts";
import { printable } from "../report/text.ts";
import { runChecks } from "../run.ts";
import type { TerminalHost } from "./host.ts";

const CODE = /\.(py|ya?ml|toml|cfg|ini)$/;
/** An editor's save is several writes. */
const SETTLE_MS = 15;

/** Runs until interrupted. */
export async function watch(config: Config, host: TerminalHost, publish: (outcome: Outcome) => void): Promise<never> {
  if (config.cases.length === 0 && !config.script) throw new UsageError("watch needs a case or a script.");
  const saves = new EventTarget();
  const watchers = new Map<string, FSWatcher>();
  let changed = false;
  // Folders, because editors replace a file to save it; and not the whole tree, which may hold a data set.
  const follow = (file: string): void => {
    const folder = dirname(resolve(config.workingDirectory, file));
    if (watchers.has(folder)) return;
    const watcher = watchFolder(folder, (_, name) => {
      changed ||= CODE.test(name ?? "");
      if (changed) saves.dispatchEvent(new Event("save"));
    });
    watchers.set(folder, watcher);
  };
  const following = { ...host, sources: (files: string[]) => files.forEach(follow) };
  const provisioned = provision(config, host);
  try {
    for (;;) {
      changed = false;
      try {
        publish(await runChecks(config, provisioned, following));
      } catch (error) {
        // Half-written code is normal here.
        if (!(error instanceof UsageError) || watchers.size === 0) throw error;
        host.clear();
        console.error(`ddp-regression: ${printable(maskSecrets(error.message))}`);
      }
      console.error("Watching for changes. Ctrl-C stops.");
      if (!changed) await once(saves, "save", { signal: host.signal });
      await setTimeout(SETTLE_MS);
    }
  } finally {
    for (const watcher of watchers.values()) watcher.close();
    await provisioned.close();
  }
}
