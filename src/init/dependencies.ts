// Finds how a repository's Python and packages are installed.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { globSync } from "tinyglobby";
import { isFile } from "../files.ts";

export interface Dependencies {
  /** The value of the `requirements` input. */
  requirements?: string;
  /** A command that creates `.venv` from a lock file, which `requirements` cannot read. */
  installCommand?: string;
  pythonVersion: string;
}

const LATEST_PYTHON = "3.15";
/** Every supported torch has wheels for it. Only torch 2.15 and later have them for LATEST_PYTHON. */
const WIDELY_SUPPORTED_PYTHON = "3.12";
const OLDER_PIN =
  /\btorch\b["']?\s*(==|~=|<=?|=\s*["'])\s*2\.(\d|1[0-4])\b|name = "torch"\s+version = "2\.(\d|1[0-4])\.|requires-python.*(<|==|~=)/;

const LOCK_FILES = {
  "uv.lock": "pip install uv && uv sync --frozen",
  "poetry.lock": "pip install poetry && POETRY_VIRTUALENVS_IN_PROJECT=true poetry install",
};
/** In order of preference. */
const REQUIREMENTS_FILES = [
  "requirements.txt",
  "requirements{-,_,/}{train,training}.txt",
  "requirements{-,_,/}{base,common,main,runtime,requirements}.txt",
];

function readText(root: string, name: string): string {
  return isFile(join(root, name)) ? readFileSync(join(root, name), "utf8") : "";
}

function findRequirements(root: string): string | undefined {
  const [file] = REQUIREMENTS_FILES.flatMap((pattern) => globSync(pattern, { cwd: root }).sort());
  // Many a pyproject.toml only configures tools, and cannot be installed.
  const isProject = /^\[(project|build-system)\]/m.test(readText(root, "pyproject.toml"));
  return file ?? (isProject || existsSync(join(root, "setup.py")) ? "." : undefined);
}

export function findDependencies(root: string): Dependencies {
  const [lockFile = "", installCommand] = Object.entries(LOCK_FILES).find(([name]) => isFile(join(root, name))) ?? [];
  const requirements = installCommand ? undefined : findRequirements(root);
  const declarations = [lockFile, requirements ?? "", "pyproject.toml", "setup.py"].map((name) => readText(root, name));
  const inferred = declarations.some((text) => OLDER_PIN.test(text)) ? WIDELY_SUPPORTED_PYTHON : LATEST_PYTHON;
  const pythonVersion = /^\s*(3\.\d+)/.exec(readText(root, ".python-version"))?.[1] ?? inferred;
  return { requirements, installCommand, pythonVersion };
}
