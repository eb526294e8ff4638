// Installs a project so that its checkout is imported but never written to. The installer makes an editable install of
// a copy, which is then pointed at the checkout. Only what the build generated is kept of the copy.
import { copyFileSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { execa, execaSync } from "execa";
import { escapePath, globSync } from "tinyglobby";
import { digest, type Project } from "./requirements.ts";

const METADATA = ["{pyproject.toml,setup.py,setup.cfg}", "*{requirements,constraints}*.{txt,in}", "requirements/**"];
const COMPILED = ["**/*.{c,cc,cpp,cxx,h,hpp,cu,cuh,pyx,pxd,rs,cmake}", "**/{CMakeLists.txt,Cargo.toml,meson.build}"];
// What else a build may read. With the limit on size, this leaves out data sets and checkpoints.
const READ = ["*", "**/*.{py,pyi,typed,toml,cfg,in,md,rst}", "**/{README,LICENSE,VERSION,version,requirements}*"];
const LARGEST_READ = 1 << 20;

/** Lists a project's files by pattern, without entering environments or what git ignores, such as a data set. */
export function createFileLister(directory: string): (patterns: string[]) => string[] {
  const query = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
  const { stdout = "" } = execaSync("git", query, { cwd: directory, reject: false });
  const environments = globSync(["*/pyvenv.cfg", "*/conda-meta/history"], { cwd: directory });
  const ignored = [
    ...stdout.split("\0").flatMap((path) => /^(.+)\/$/.exec(path)?.[1] ?? []),
    ...environments.map((file) => file.replace(/\/.*/, "")),
  ];
  const ignore = ["**/node_modules", "**/*.egg-info", "build", ...ignored.map(escapePath)];
  return (patterns) => globSync(patterns, { cwd: directory, ignore, followSymbolicLinks: false }).sort();
}

/** Everything that an install takes from a project. Its Python code is not among it. */
export function describeProject({ folder, extras }: Project): unknown {
  const list = createFileLister(folder);
  const files = list([...METADATA, ...COMPILED]).map((file) => [file, digest(readFileSync(join(folder, file)))]);
  return { folder, extras, files, packages: list(["*/__init__.py"]) };
}

/** Copies keep their whole path under this folder, so one prefix maps every checkout to its copy. */
const copiesIn = (environment: string) => join(environment, "projects");

/** Copies a project's sources. Gives the requirement that installs the copy, and what to remove afterwards. */
export async function copyProject({ folder, extras }: Project, environment: string) {
  const copy = join(copiesIn(environment), folder);
  // For builds that take their version from git. Outside a repository this fails, and does no harm.
  await execa("git", ["clone", "--quiet", "--shared", "--no-checkout", folder, copy], { reject: false });
  const list = createFileLister(folder);
  const small = list(READ).filter((file) => statSync(join(folder, file)).size <= LARGEST_READ);
  const files = [...list([...METADATA, ...COMPILED]), ...small];
  for (const file of files) {
    mkdirSync(dirname(join(copy, file)), { recursive: true });
    copyFileSync(join(folder, file), join(copy, file));
  }
  return { requirement: copy + extras, copied: [".git", "build", ...files].map((file) => join(copy, file)) };
}

// Last on the meta path, so it only serves modules that the checkout lacks: a generated _version.py, an extension.
const GENERATED_FINDER = `import sys
from importlib.machinery import PathFinder


class GeneratedModules:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [f"{sys.prefix}/projects{folder}" for folder in path or sys.path if folder])


sys.meta_path.append(GeneratedModules)
`;

export function pointAtCheckouts(environment: string, copied: string[]): void {
  for (const path of copied) rmSync(path, { recursive: true, force: true });
  const [packages = ""] = globSync("lib/*/site-packages", { cwd: environment, absolute: true, onlyDirectories: true });
  for (const file of globSync(["*.pth", "*.egg-link", "_*.py"], { cwd: packages, absolute: true })) {
    const text = readFileSync(file, "utf8");
    if (!text.includes(copiesIn(environment))) continue;
    writeFileSync(file, text.replaceAll(copiesIn(environment), ""));
    rmSync(join(packages, "__pycache__"), { recursive: true, force: true });
  }
  const finder = join(packages, "_ddp_regression_generated");
  writeFileSync(`${finder}.py`, GENERATED_FINDER);
  writeFileSync(`${finder}.pth`, `import ${basename(finder)}\n`);
}
