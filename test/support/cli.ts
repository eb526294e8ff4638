// Runs the built command as a user would, in a folder of its own.
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { execa } from "execa";
import { onTestFinished } from "vitest";
import { processesWith } from "../../bench/measure.mjs";

export const CLI = resolve("dist/cli.js");
export const PYTHON = process.env.DDP_TEST_PYTHON;

/** A temporary folder that holds a copy of `examples/` and these files. */
export function project(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), "project-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  cpSync("examples", folder, { recursive: true });
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

/** Replaces text that must be there. */
export function edit(file, before, after) {
  const text = readFileSync(file, "utf8");
  if (!text.includes(before)) throw new Error(`${file} does not hold ${before}`);
  writeFileSync(file, text.replace(before, after));
}

export async function until(condition, seconds = 120) {
  for (let waited = 0; !condition() && waited < seconds * 1000; waited += 20) await setTimeout(20);
  return condition();
}

/** Starts `check`. `finished` gives its result and report; `leftovers` what outlived it. */
export function startCheck(cwd, args, env = {}) {
  const temporary = mkdtempSync(join(tmpdir(), "t-"));
  onTestFinished(() => rmSync(temporary, { recursive: true, force: true }));
  const file = join(cwd, "report.json");
  rmSync(file, { force: true });
  const child = execa(process.execPath, [CLI, "check", "--python", PYTHON, "--report", file, ...args], {
    cwd,
    env: { TMPDIR: temporary, NO_COLOR: "1", ...env },
    reject: false,
    all: true,
  });
  const finished = child.then((result) => {
    const report = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
    return { ...result, report, last: report?.checks.at(-1) };
  });
  const remains = () => [...processesWith(temporary), ...readdirSync(temporary)];
  const leftovers = async () => {
    await until(() => remains().length === 0, 20);
    return remains();
  };
  return { child, finished, leftovers, temporary };
}

export const check = (cwd, args, env) => startCheck(cwd, args, env).finished;
