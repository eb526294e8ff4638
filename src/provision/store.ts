// Environments on disk. Each install fills a folder of its own inside its slot, and the link `<slot>.ready` is made
// only when that folder is whole. So an interrupted install is never trusted, and concurrent ones need no lock.
import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { globSync } from "tinyglobby";
import { getCacheDirectory } from "../paths.ts";

const DAY = 86_400_000;
const SEAL = "file-count";

export function slotOf(name: string): string {
  return join(getCacheDirectory(), "environments", name);
}

export const remove = (path: string) => fs.rmSync(path, { recursive: true, force: true });

export function readyEnvironment(slot: string): string | undefined {
  return fs.existsSync(`${slot}.ready`) ? fs.readlinkSync(`${slot}.ready`) : undefined;
}

export function newEnvironment(slot: string): string {
  fs.mkdirSync(slot, { recursive: true });
  return fs.mkdtempSync(join(slot, "env-"));
}

function countFiles(environment: string): string {
  const ignore = ["**/__pycache__", SEAL];
  return String(globSync("**", { cwd: environment, dot: true, followSymbolicLinks: false, ignore }).length);
}

/** Records what a whole environment holds, since an archive of it may later be unpacked only in part. */
export function seal(environment: string): void {
  fs.writeFileSync(join(environment, SEAL), countFiles(environment));
}

export function sealedEnvironment(slot: string): string | undefined {
  return globSync(`*/${SEAL}`, { cwd: slot, absolute: true })
    .map((file) => dirname(file))
    .find((environment) => fs.readFileSync(join(environment, SEAL), "utf8") === countFiles(environment));
}

/** Makes `environment` the slot's, unless another process was first. Gives the one to use. */
export function publish(slot: string, environment: string): string {
  try {
    fs.symlinkSync(environment, `${slot}.ready`);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
  return fs.readlinkSync(`${slot}.ready`);
}

export function withdraw(slot: string, environment: string): void {
  if (readyEnvironment(slot) === environment) remove(`${slot}.ready`);
  remove(environment);
}

/** Keeps an environment from being swept. A read-only cache still works. */
export function markUsed(environment: string): void {
  fs.utimes(environment, new Date(), new Date(), () => {});
}

/** Removes environments unused for two weeks, what killed installs left over a day ago, and links to nothing. */
export function sweep(root: string): void {
  for (const found of globSync("*/env-*", { cwd: root, absolute: true, onlyDirectories: true })) {
    const environment = resolve(found);
    const slot = dirname(environment);
    const idle = Date.now() - (fs.statSync(environment, { throwIfNoEntry: false })?.mtimeMs ?? 0);
    if (idle > (readyEnvironment(slot) === environment ? 14 * DAY : DAY)) withdraw(slot, environment);
  }
  for (const name of fs.readdirSync(root)) {
    if (!fs.existsSync(join(root, name))) remove(join(root, name));
  }
}
