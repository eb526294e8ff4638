// Turns the `case` option into the files to check.
import { existsSync } from "node:fs";
import { posix, relative, resolve } from "node:path";
import { globSync, isDynamicPattern } from "tinyglobby";
import { UsageError } from "../errors.ts";
import { isFile } from "../files.ts";
import { patterns } from "./values.ts";

/** A line that names a file is not split at its commas. */
function entriesOf(list: string, cwd: string): string[] {
  const lines = list.split(/[\r\n]+/).map((line) => line.trim());
  return lines.flatMap((line) => (isFile(resolve(cwd, line)) ? [line] : patterns.parse(line)));
}

export function findCases(list: string, cwd: string): string[] {
  const files = entriesOf(list, cwd).flatMap((typed) => {
    const pattern = typed.replaceAll("\\", "/");
    if (isFile(resolve(cwd, pattern))) return [pattern];
    if (existsSync(resolve(cwd, pattern))) {
      throw new UsageError(
        `The case ${typed} is a folder. Name its cases with a pattern, such as '${posix.join(pattern, "ddp_*.py")}'.`,
      );
    }
    if (!isDynamicPattern(pattern)) throw new UsageError(`There is no case file ${typed} in ${cwd}.`);
    const matches = globSync(pattern, { cwd, expandDirectories: false }).filter((file) => file.endsWith(".py"));
    if (matches.length === 0) throw new UsageError(`The case pattern ${typed} matches no Python file in ${cwd}.`);
    return matches.sort();
  });
  return [...new Set(files.map((file) => relative(cwd, resolve(cwd, file))))];
}
