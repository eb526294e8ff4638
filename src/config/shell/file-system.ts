// The files that shell code sees: an in-memory copy of each real one that it touches. The disk is only read.
import { readdirSync, readFileSync, type Stats, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { type IFileSystem, InMemoryFs } from "just-bash/browser";
import { detectLanguage, isLauncher } from "../commands.ts";
import type { FileChange } from "../script.ts";

/** Records a program that is started by its path. */
export const RECORD_COMMAND = "ddp-regression-record";
/** Prints the running script's arguments as shell code. */
export const ARGUMENTS_COMMAND = "ddp-regression-arguments";

/** The interpreter gives a script that is started by its path the caller's options, and only nine arguments. */
const PROLOGUE = `set +aeu; ddp_regression_arguments=$(${ARGUMENTS_COMMAND}) || exit; eval "set -- $ddp_regression_arguments"`;
const STUB = `${PROLOGUE}\n${RECORD_COMMAND} "$0" "$@"\n`;
/** A larger file is data, whose content no launch script needs. */
const MAX_FILE_BYTES = 1 << 20;
/** The check provides the Python environment, so these scripts are empty, and need not exist. */
const ACTIVATION_SCRIPT = /\/(bin\/activate|profile\.d\/\w+\.sh|\.bashrc|\.bash_profile)$/;
const DEVICES = /^\/(dev|proc)\//;

function readStatus(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined; // As for a shell's `test`, an unreachable path does not exist.
  }
}

export class ShellFileSystem {
  readonly changes: FileChange[] = [];
  readonly inputFiles = new Set<string>();
  private readonly memory = new InMemoryFs();
  private readonly visited = new Set<string>(["/"]);
  private readonly removed: string[] = [];

  /** The interpreter resolves a path that the code spells out, but not one that it tries while searching PATH. */
  private lastResolvedPath: unknown;
  /** Gets the name of each program that is searched for on PATH. */
  private readonly onLookup: (name: string) => void;

  constructor(onLookup: (name: string) => void) {
    this.onLookup = onLookup;
  }

  /** Pass this to the interpreter. */
  readonly interface = new Proxy(this.memory, {
    get: (memory, name: keyof IFileSystem) => {
      const member = Reflect.get(memory, name) as (...args: unknown[]) => unknown;
      if (typeof member !== "function") return member;
      if (name === "resolvePath") return (...args: unknown[]) => (this.lastResolvedPath = member.apply(memory, args));
      const isAsync = member.constructor.name === "AsyncFunction";
      return isAsync ? (...args: unknown[]) => this.call(name, member, args) : member.bind(memory);
    },
  });

  private async call(name: keyof IFileSystem, method: (...args: unknown[]) => unknown, args: unknown[]) {
    const paths = args.slice(0, ["cp", "mv", "symlink", "link"].includes(name) ? 2 : 1) as string[];
    const [path = "", destination = ""] = paths;
    for (const one of paths.filter((candidate) => candidate.startsWith("/"))) await this.load(one);
    if (name.startsWith("readdir") && readStatus(path)?.isDirectory()) {
      for (const entry of readdirSync(path)) await this.load(join(path, entry));
    }
    const result = await method.apply(this.memory, args);
    if (name.startsWith("readFile")) this.inputFiles.add(path);
    if (destination) this.changes.push({ kind: "link", path: destination, content: path });
    else if (!DEVICES.test(path)) await this.recordChange(name, path);
    return result;
  }

  private async recordChange(name: keyof IFileSystem, path: string): Promise<void> {
    if (name === "rm") {
      this.removed.push(path);
      this.changes.push({ kind: "removed", path, content: "" });
    } else if (["writeFile", "appendFile", "mkdir", "createExclusive"].includes(name)) {
      const { isDirectory } = await this.memory.stat(path);
      await this.recordDirectory(isDirectory ? path : dirname(path));
      if (!isDirectory) this.changes.push({ kind: "file", path, content: await this.memory.readFile(path) });
    }
  }

  private async recordDirectory(path: string): Promise<void> {
    if (readStatus(path) && !this.isRemoved(path)) return;
    await this.recordDirectory(dirname(path));
    this.changes.push({ kind: "directory", path, content: "" });
  }

  private isRemoved(path: string): boolean {
    return this.removed.some((root) => path === root || path.startsWith(`${root}/`));
  }

  private async load(path: string): Promise<void> {
    if (this.visited.has(path) || DEVICES.test(path) || this.isRemoved(path)) return;
    const name = basename(path);
    const isInstalled = /^s?bin$|^shims$/.test(basename(dirname(path))) && !/\.(sh|bash)$/.test(name);
    if (isInstalled && path !== this.lastResolvedPath && !ACTIVATION_SCRIPT.test(path)) return this.onLookup(name);
    this.visited.add(path);
    await this.load(dirname(path));
    if (await this.memory.exists(path)) return;
    const status = readStatus(path);
    const isExecutable = status?.isFile() && (status.mode & 0o111) !== 0;
    if (ACTIVATION_SCRIPT.test(path)) this.memory.writeFileSync(path, "");
    else if (status?.isDirectory()) this.memory.mkdirSync(path, { recursive: true });
    else if (isInstalled && (isExecutable || isLauncher(name)))
      this.memory.writeFileSync(path, STUB, undefined, { mode: 0o755 });
    else if (status?.isFile()) this.addFile(path, status);
  }

  private addFile(path: string, { size, mtime }: Stats): void {
    const read = (): string | Uint8Array => {
      const language = detectLanguage(path);
      if (language === "python") return STUB;
      if (size > MAX_FILE_BYTES) return "\0";
      if (language !== "shell") return readFileSync(path);
      const code = new TextDecoder().decode(readFileSync(path)).replaceAll("\r\n", "\n");
      // The interpreter sets BASH_SOURCE only in a file that is sourced.
      return code
        .replace(/^#!.*/, () => PROLOGUE)
        .replace(/\$\{BASH_SOURCE(\[0\])?\}|\$BASH_SOURCE\b/g, () => `\${BASH_SOURCE:-$0}`);
    };
    this.memory.writeFileLazy(path, read, { mode: 0o755, mtime });
  }
}
