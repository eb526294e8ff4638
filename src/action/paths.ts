// Decides which changed files count as training code. Every doubt is settled in favour of running the check.
import { posix } from "node:path";
import picomatch from "picomatch";
import { UsageError } from "../errors.ts";

type Matcher = (file: string) => boolean;

/** Changes to these can alter a verdict whatever `paths` says. */
export const alwaysCounts: Matcher = picomatch(
  [
    ".github/workflows/*",
    "**/*{requirements,constraints}*.{txt,in}",
    "**/requirements/**",
    "**/{pyproject.toml,setup.py,setup.cfg,Pipfile,pixi.toml,pylock*.toml,.python-version}",
    "**/{uv,poetry,pdm,pixi,Pipfile,requirements*}.lock",
    "**/{environment,conda-lock}.{yml,yaml}",
  ],
  { dot: true },
);

/** Also true of a folder's files, and of a submodule that holds the path: GitHub lists a submodule as one file. */
export function overlaps(path: string, file: string): boolean {
  return `${file}/`.startsWith(`${path}/`) || path.startsWith(`${file}/`);
}

function matcherFrom(base: string, typed: string): Matcher {
  const path = posix.normalize(typed.replaceAll("\\", "/").replace(/^\/+/, "")).replace(/\/$/, "");
  // In a workflow's own filter, `**.py` reaches into folders.
  const glob = path === "." ? "**" : path.replace(/\*\*(?=[^/*])/g, "**/*");
  const matches = picomatch([glob, `${glob}/**`], { dot: true });
  return (file) => {
    const fromBase = posix.relative(`/${base}`, `/${file}`);
    return overlaps(path, fromBase) || (fromBase !== "" && matches(fromBase));
  };
}

/**
 * As in a workflow's own filter, the last pattern that matches decides, and `!` excludes. People write patterns from
 * the repository's root and from the working directory, so a pattern that includes is read both ways.
 */
export function compilePaths(patterns: string[], workingDirectory: string, tracked: string[]): Matcher {
  const rules = patterns.map((pattern) => {
    const includes = !pattern.startsWith("!");
    const readings = [workingDirectory, ""].map((base) => matcherFrom(base, pattern.replace(/^!\s*/, "")));
    const live = readings.filter((matches) => tracked.some(matches));
    if (includes && live.length === 0) {
      throw new UsageError(
        `The paths pattern ${pattern} matches no tracked file, so it could switch the check off. Correct or remove it.`,
      );
    }
    return { includes, readings: includes ? readings : live.slice(0, 1) };
  });
  const otherwise = rules.every(({ includes }) => !includes);
  return (file) => rules.findLast(({ readings }) => readings.some((matches) => matches(file)))?.includes ?? otherwise;
}
