// Scripts written on the spot, checked on one warm worker.
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { checker } from "./checker.ts";
import { createScript, type ScriptParts } from "./training-script.ts";

/** Gives `check(parts, options, files)` for the tests of one file. Each call has a directory of its own. */
export function useScripts() {
  let root: string;
  let warm: ReturnType<typeof checker>;
  beforeAll(() => {
    root = realpathSync(mkdtempSync(join(tmpdir(), "scripts-")));
    warm = checker(root);
  });
  afterAll(async () => {
    await warm.close();
    rmSync(root, { recursive: true });
  });
  return (parts: ScriptParts, options = {}, files: Record<string, string | Buffer> = {}) => {
    const workingDirectory = mkdtempSync(join(root, "project-"));
    for (const [name, content] of Object.entries({ "train.py": createScript(parts), ...files })) {
      mkdirSync(dirname(join(workingDirectory, name)), { recursive: true });
      writeFileSync(join(workingDirectory, name), content);
    }
    return warm.check({ script: "train.py", workingDirectory, ...options });
  };
}
