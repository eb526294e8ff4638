// Removes secrets from everything that is published. GitHub masks them only in logs and summaries, and only its own.
import { existsSync } from "node:fs";
import { parse } from "shell-quote";
import type { Outcome } from "./model.ts";
import { mapStrings } from "./shrink.ts";

const MASK = "***";
/** A shorter value is masked only beside its name: elsewhere it would match ordinary text. */
const MIN_SECRET_LENGTH = 8;

/** A tokenizer's special tokens are not among them. */
const SECRET_WORD =
  "(?:(?<!(?:[be]os|pad|unk|sep|cls|mask)[-_])token|secret|passw(?:or)?d|passphrase|credentials?|signature|authorization|cookie|webhook|dsn|(?:api|access|private|secret|license|account)[-_]?key)";
/** Too common to mark a secret in free text, unlike in a variable's or a flag's name. */
const WEAK_SECRET_WORD = "(?:^|[-_.])(?:key|pass|pwd?|auth|pat|sas|sig)";
const SECRET_NAME = new RegExp(`(?:${SECRET_WORD}|${WEAK_SECRET_WORD})(?:[-_]?(?:id|url|value|\\d+))?$`, "i");
const VALUE = String.raw`"[^"]*"|'[^']*'|(?!--)[^\s'"&,)]+`;

/** Each keeps its first group, and the rest of its match is the secret. */
const SECRET_PATTERNS = [
  new RegExp(String.raw`(${SECRET_WORD}\\?=|--[\w-]{0,40}${SECRET_WORD} )(?!\$)(?:${VALUE})`, "gi"),
  new RegExp(String.raw`(${SECRET_WORD}["']: ?["'])[^"'\s]{8,}`, "gi"),
  /(:\/\/)[^\s/@]+(?=@)/g,
  /([?&](?:sig|key|code)=)[^\s&'"]+/gi,
  /(\b(?:Bearer|Basic) )[\w.~+/=-]{16,}/g,
  /(\b)(?:(?:hf|gh[pousr]|github_pat|wandb_v1)_\w{20,}|sk-[\w-]{20,}|A[KS]IA[A-Z\d]{16}|eyJ[\w-]{10,}\.[\w.-]{20,})/g,
  /()-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*-----|$)/g,
];

const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/gi;
const LONG_WORD = /[A-Za-z\d+/_=-]{16,}/g;
const CLASS_CHANGE = /(?=[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z])/g;
/** The runner's own variables, whose random values are commit ids and temporary paths. */
const PUBLIC_VARIABLE = /^(GITHUB|RUNNER)_/;
/** Fields whose values are ours, and which readers compare exactly. */
const FIXED_FIELDS = ["kind", "status", "skipReason", "cause", "effect", "quantity"];

const secrets = new Set<string>();
let hasReadEnvironment = false;

/** Random text changes between digits, lower case and upper case at about 45% of its characters, and a name rarely. */
function isRandom(word: string): boolean {
  const runs = word.match(/[A-Za-z\d+/]{24,}|[A-Za-z\d]{12,}/g) ?? [];
  return runs.some((run) => (run.match(CLASS_CHANGE)?.length ?? 0) > run.length / 5);
}

const isPath = (value: string): boolean => value.includes("/") && value.split(":").some((path) => existsSync(path));

function addSecret(value: string): void {
  const lines = value.split(/\r?\n/).map((line) => line.trim());
  for (const secret of lines.filter((line) => line.length >= MIN_SECRET_LENGTH && !isPath(line))) {
    for (const form of [secret, encodeURIComponent(secret.toWellFormed()), JSON.stringify(secret).slice(1, -1)]) {
      secrets.add(form);
    }
    secrets.add(Buffer.from(secret).toString("base64").replace(/=+$/, ""));
  }
}

function registerValue(name: string, value: string): void {
  if (SECRET_NAME.test(name) && !/^(--|\$)/.test(value)) addSecret(value);
  for (const [, password = ""] of value.matchAll(/:\/\/[^\s/@:]*:([^\s/@]+)@/g)) addSecret(password);
  if (PUBLIC_VARIABLE.test(name) || isPath(value)) return;
  for (const word of [...(value.match(UUID) ?? []), ...(value.match(LONG_WORD) ?? []).filter(isRandom)])
    addSecret(word);
}

/** Notes the secrets among a command's words: `--flag value`, `name=value`, and any word that looks random. */
export function registerSecrets(words: string[]): void {
  for (const [index, word] of words.entries()) {
    const previous = words[index - 1] ?? "";
    const [, name = "", value = word] = /^([\w.+-]+)=(.+)/s.exec(word) ?? [];
    registerValue(name || (/^-[\w.-]+$/.test(previous) ? previous : ""), value);
  }
}

/** For a command as it was typed. A variable that it expands is a secret, whatever its name. */
export function registerCommandSecrets(command: string): void {
  for (const [, name = ""] of command.matchAll(/\$\{?(\w+)/g)) {
    if (!PUBLIC_VARIABLE.test(name)) addSecret(process.env[name] ?? "");
  }
  registerSecrets(
    parse(command.replaceAll("$", "\\$").replaceAll("#", "\\#")).filter((word) => typeof word === "string"),
  );
}

export function maskSecrets(text: string): string {
  if (!hasReadEnvironment) {
    for (const [name, value = ""] of Object.entries(process.env)) registerValue(name, value);
    hasReadEnvironment = true;
  }
  const known = [...secrets].sort((one, other) => other.length - one.length);
  const masked = known.reduce((rest, secret) => rest.replaceAll(secret, MASK), text);
  return (
    SECRET_PATTERNS.reduce((rest, pattern) => rest.replace(pattern, `$1${MASK}`), masked)
      // A message or a log that was cut to length can end inside a secret.
      .replace(/[A-Za-z\d]{12,}/g, (run) => (isRandom(run) && known.some((one) => one.includes(run)) ? MASK : run))
  );
}

export function maskOutcome({ report, attachments }: Outcome): Outcome {
  return {
    report: mapStrings(report, (text, field) => (FIXED_FIELDS.includes(field) ? text : maskSecrets(text))),
    attachments: attachments.map(({ name, content }) => ({
      name,
      content: name.endsWith(".log") ? maskSecrets(content) : content,
    })),
  };
}
