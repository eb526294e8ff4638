// The files that a check depends on because its command names them, directly or through other files.
import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join, posix, relative, resolve } from "node:path";
import picomatch from "picomatch";
import type { Config } from "../config/config.ts";
import { isFile } from "../files.ts";
import { overlaps } from "./paths.ts";
import { repositoryRoot } from "./repository.ts";

const CONFIG_FILE = /\.(ya?ml|json|jsonnet|toml|ini|cfg|conf|gin|txt|args|env|sh|bash|sbatch|slurm)$/i;
/** A larger file is data. */
const MAX_FILE_BYTES = 1 << 20;
/** Past this many, the references count as unknown, and the check runs. */
const MAX_FILES_READ = 5000;

const SEPARATORS = /[\s"'`=:,;()[\]{}<>|&@$]+/;

/** In Python, only a string literal without spaces can name a file. */
function listTokens(file: string, text: string): string[] {
  if (file.endsWith(".py")) return [...text.matchAll(/(["'])([^\s"']+)\1/g)].map((match) => match[2] ?? "");
  return text.replace(/(^|\s)#.*/gm, "").split(SEPARATORS);
}

class References {
  /** From the repository's root. A directory stands for everything in it. */
  private readonly paths = new Set<string>();
  private readonly globs = new Set<string>();
  /** Hydra names a config by its stem alone, as in `model=tiny`. */
  private readonly stems = new Set<string>();
  private readonly root: string;

  constructor(root: string) {
    this.root = root;
  }

  private addPath(absolute: string): void {
    const real = existsSync(absolute) ? relative(realpathSync(this.root), realpathSync(absolute)) : "";
    for (const path of [relative(this.root, absolute), real]) {
      if (path !== "" && !path.startsWith("..")) this.paths.add(path.replaceAll("\\", "/"));
    }
  }

  /** `token` may be a path, a glob, a module or an object in one, relative to any of `directories`. */
  add(token: string, directories: string[]): void {
    if (token === "" || token.length > 255 || token.includes("\0")) return;
    this.stems.add(posix.basename(token).replace(CONFIG_FILE, ""));
    for (const directory of directories) {
      this.addPath(resolve(directory, token));
      if (/[*?]/.test(token) && /\w/.test(token)) this.globs.add(relative(this.root, resolve(directory, token)));
      const parts = /^\w+(\.\w+)+$/.test(token) ? token.split(".") : [];
      for (const count of parts.keys()) this.addModule(parts.slice(0, count + 1).join("/"), directory);
    }
  }

  addModule(path: string, directory: string): void {
    for (const root of [directory, join(directory, "src")]) {
      for (const file of [`${path}.py`, `${path}/__init__.py`, `${path}/__main__.py`]) this.addPath(join(root, file));
    }
  }

  createMatcher(): (file: string) => boolean {
    const matchesGlob = picomatch([...this.globs], { dot: true });
    const listAncestors = (file: string): string[] =>
      file === "." ? [] : [file, ...listAncestors(posix.dirname(file))];
    return (file) =>
      listAncestors(file).some((path) => this.paths.has(path)) ||
      (CONFIG_FILE.test(file) && this.stems.has(posix.basename(file).replace(CONFIG_FILE, ""))) ||
      matchesGlob(file);
  }

  /** GitHub lists a change inside a submodule as a change of the submodule's own path. */
  isInside(submodule: string): boolean {
    return [...this.paths].some((path) => overlaps(path, submodule));
  }
}

function addCommand(references: References, { cases, script, requirements, given, workingDirectory }: Config): void {
  const directories = [workingDirectory, script?.workingDirectory ?? workingDirectory];
  const words = [...cases, ...requirements, ...(script?.words ?? []), ...Object.values(script?.env ?? {})];
  const tokens = [...words, given.script ?? ""].flatMap((word) => word.split(SEPARATORS));
  const values = words.map((word) => word.replace(/^[^=]*=/, ""));
  for (const token of [...words, ...values, ...tokens, ...(script?.inputFiles ?? [])])
    references.add(token, directories);
  if (script?.module) references.addModule(script.target.replaceAll(".", "/"), script.workingDirectory);
}

/** Returns whether a changed file is one of them. `tracked` lists the repository's files. Throws if there are too many. */
export function compileReferences(config: Config, tracked: string[]): (file: string) => boolean {
  const root = repositoryRoot(config.workingDirectory);
  const references = new References(root);
  addCommand(references, config);
  const unread = new Set(tracked.filter((file) => file.endsWith(".py") || CONFIG_FILE.test(file)));
  for (let readCount = 0; ;) {
    const isReferenced = references.createMatcher();
    const files = [...unread].filter(isReferenced);
    if (files.length === 0) return (file) => isReferenced(file) || references.isInside(file);
    readCount += files.length;
    if (readCount > MAX_FILES_READ) throw new Error(`the command refers to over ${MAX_FILES_READ} files`);
    for (const file of files) {
      unread.delete(file);
      const path = join(root, file);
      if (!isFile(path) || statSync(path).size > MAX_FILE_BYTES) continue;
      const directories = [resolve(path, ".."), config.script?.workingDirectory ?? config.workingDirectory];
      for (const token of new Set(listTokens(file, readFileSync(path, "utf8")))) references.add(token, directories);
    }
  }
}
