// In `script`, a command may go on over several lines without backslashes, as a YAML block tempts people to write it.
import { parse } from "shell-quote";
import { findProgram, isLauncher, resolveWord } from "../commands.ts";
import { ASSIGNMENT, splitLines } from "../shell.ts";

/** Words that start a shell statement, and that no script takes as an argument. */
const SHELL_WORDS = /^(if|then|else|elif|fi|for|while|do|done|esac|cd|export|source|echo|wait|exit|[{}])$/;

/** The words of the last command of a line, unexpanded. */
function readLastCommand(line: string): string[] {
  const tokens = parse(line.replaceAll("$", "_"));
  const start = tokens.findLastIndex((token) => typeof token !== "string" && "op" in token && /^[;&|]/.test(token.op));
  return tokens.slice(start + 1).map((token) => (typeof token === "string" ? token : "_"));
}

function isContinuation(previous: string, line: string, workingDirectory: string): boolean {
  const [next = ""] = parse(line.replaceAll("$", "_")).filter((token) => typeof token === "string");
  const words = readLastCommand(previous);
  const first = words.find((word) => !ASSIGNMENT.test(word));
  if (first === undefined || SHELL_WORDS.test(next)) return false;
  if (next.startsWith("-")) return true;
  const program = findProgram({ words, workingDirectory, env: {} });
  // A launcher still lacks its script, unless it only manages an environment.
  if (!program) return first.startsWith("-") || (isLauncher(first) && !isComplete(words, workingDirectory));
  const following = readLastCommand(line).find((word) => !ASSIGNMENT.test(word)) ?? next;
  const startsProgram = (word: string) => isLauncher(word) || resolveWord(word, workingDirectory) !== undefined;
  return program.kind !== "unknown" && !startsProgram(next) && !startsProgram(following);
}

const isComplete = (words: string[], workingDirectory: string): boolean =>
  findProgram({ words: [...words, "train.py"], workingDirectory, env: {} }) === undefined;

/** `code` as a shell must read it: a line that is not a command of its own belongs to the command before it. */
export function joinContinuedLines(code: string, workingDirectory: string): string {
  const lines: string[] = [];
  for (const line of splitLines(code).filter((text) => text.trim() !== "")) {
    const previous = lines.at(-1);
    if (previous !== undefined && isContinuation(previous, line, workingDirectory))
      lines.splice(-1, 1, `${previous} ${line}`);
    else lines.push(line);
  }
  return lines.map((line) => line.replace(/^(\s*(?:\w+=\S*\s+)*)(?=-)/, "$1python ")).join("\n");
}
