// Commands as a shell would read and write them.
import { parse } from "shell-quote";
import { UsageError } from "../errors.ts";

/** A `NAME=value` word ahead of a command. */
export const ASSIGNMENT = /^([A-Za-z_]\w*)=(.*)$/s;

const QUOTED = String.raw`'[^']*'|"(?:\\.|[^"\\])*"`;
const SKIPPED = String.raw`\\[ \t]*\r?\n|(?<=^|\s)#[^\n]*`;
const PIECE = new RegExp(String.raw`${QUOTED}|(${SKIPPED})|\\.|#`, "gs");

/** The parser knows no continued lines, and takes any `#` for a comment that runs to the end of the text. */
function withoutBreaksAndComments(command: string): string {
  return command.replace(PIECE, (piece, skipped) => (skipped ? " " : piece === "#" ? "'#'" : piece));
}

function variable(name: string): string {
  const value = name === "" ? "$" : process.env[name];
  if (value === undefined) throw new Error(`$${name} is not set`);
  return value;
}

/** Splits a command as a shell would, without running one. Line breaks, continued or not, are spaces. */
export function splitWords(command: string, option: string): string[] {
  try {
    if (command.includes("\0")) throw new Error("it holds a null character");
    return parse(withoutBreaksAndComments(command), variable).flatMap((word) => {
      if (typeof word === "string") return [word];
      if ("pattern" in word) return [word.pattern];
      if ("comment" in word) return [];
      throw new Error(`it is one command, not a shell line, so remove or quote its "${word.op}"`);
    });
  } catch (error) {
    throw new UsageError(`${option} cannot be read: ${(error as Error).message}.`);
  }
}

/** Whether a shell would only split `command` at its spaces and remove its single quotes. */
export const isPlainCommand = (command: string): boolean => /^([\w@%+=:,./ \t-]|'[^'\0]*')*$/.test(command);

const LINE_PIECE = new RegExp(String.raw`${QUOTED}|(${SKIPPED})|\\.|(\r?\n|\r)`, "gs");

/** The lines of shell code, with continued lines joined and without comments. */
export function splitLines(code: string): string[] {
  return code.replace(LINE_PIECE, (piece, skipped, lineEnd) => (skipped ? " " : lineEnd ? "\0" : piece)).split("\0");
}

export function joinWords(words: string[]): string {
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`)).join(" ");
}
