import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { Config } from "../config/config.ts";
import { UsageError } from "../errors.ts";
import { findOnPath, isProgram } from "../files.ts";

export const pythonIn = (environment: string) => join(environment, "bin", "python");

/** `python` may be a command, a path or an environment's folder. Links stay unresolved: a venv's python is one. */
function givenPython(typed: string, workingDirectory: string): string {
  const path = resolve(workingDirectory, typed.replace(/^~(?=\/)/, homedir()));
  const command = typed.includes("/") ? undefined : (findOnPath(typed) ?? findOnPath(`python${typed}`));
  const python = command ?? [path, pythonIn(path)].find(isProgram);
  if (!python) throw new UsageError(`python ${typed} was not found, or is not a program.`);
  return python;
}

/** The user's interpreters, in the order in which they are tried. */
export function userPythons({ python, workingDirectory }: Config): string[] {
  if (python !== undefined) return [givenPython(python, workingDirectory)];
  const environments = [process.env.VIRTUAL_ENV, process.env.CONDA_PREFIX, join(workingDirectory, ".venv"), ".venv"];
  const pythons = environments.map((folder) => folder && pythonIn(resolve(folder)));
  const found = [...pythons, findOnPath("python3"), findOnPath("python")].filter((path): path is string => !!path);
  return [...new Set(found)].filter(isProgram);
}
