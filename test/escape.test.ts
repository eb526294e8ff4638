// Whatever a user names a tensor, a file or an error, it stays text in every format.
import * as fc from "fast-check";
import { XMLParser, XMLValidator } from "fast-xml-parser";
import { expect, test } from "vitest";
import { escapeBlock, escapeCode, escapeLineStart, escapeProse } from "../src/report/escape.ts";
import { renderJunit } from "../src/report/junit.ts";
import { renderMarkdown } from "../src/report/markdown.ts";
import { buildReport, type Report } from "../src/report/model.ts";
import { renderTerminal } from "../src/report/terminal.ts";
import { disarm, oneLine, printable } from "../src/report/text.ts";
import { tagsOf, textOf, toHtml } from "./support/github-markdown.ts";
import { workflowCommands } from "./support/github-runner.ts";

const PIECES = [
  ..."\\`*_[]()<>&|~#!-+=:@$\"' \t\n\r\0\x1b\x85\u2028\u202e\ud800\uffffa1é",
  ...["```", "__", "1. ", "---", "    ", "&lt;", "<!--", "<b>", "</code>", "]]>", "[x](y)", "![", "\x1b[31m"],
  ...["https://example.com", "www.example.com", "a@example.com", "@team", "#12", ":tada:", "::error::", "##[error]"],
];
const hostile = fc.string({ unit: fc.constantFrom(...PIECES), maxLength: 12 });

async function forAllText(holds: (text: string) => void, numRuns = 1000): Promise<void> {
  await fc.assert(fc.property(hostile, holds), { seed: 1, numRuns });
}

function reportOf(text: string): Report {
  const location = { file: text, line: 1 };
  const finding = { cause: "unexplained", message: text, remedy: text, detail: `x${text}`, tensors: [text], location };
  return buildReport([
    {
      kind: "case",
      status: "fail",
      subject: text,
      device: text,
      findings: [{ ...finding, effect: "fail", remedy: `${text}.` }],
      tensors: [{ name: text, quantity: "gradient", rank: 0, step: 1, error: 1, share: 2 }],
      notes: [text],
      reproduce: `x${text}`,
      rows: [{ name: text, status: "warning", value: text, reason: `x${text}` }],
    },
    { kind: "native", status: "skipped", skipReason: "cpu_only", skip: { message: text, remedy: text }, findings: [] },
  ]);
}

test("a name in a table cell renders as exactly that name", async () => {
  await forAllText((text) => {
    const cells = [...toHtml(`| a | b |\n|-|-|\n| ${escapeCode(text)} | end |`).matchAll(/<td>(.*)<\/td>/g)];
    expect(cells.map(([, cell = ""]) => [tagsOf(cell), textOf(cell)])).toEqual([
      [["code"], oneLine(text)],
      [[], "end"],
    ]);
  });
});

test("prose renders as one paragraph of the same text", async () => {
  await forAllText((text) => {
    const html = toHtml(escapeLineStart(escapeProse(`${text}.`)));
    expect(tagsOf(html).filter((tag) => tag !== "code")).toEqual(["p"]);
    expect(textOf(html).replaceAll("`", "").trim()).toBe(`${oneLine(text).replaceAll("`", "")}.`.trim());
  });
});

test("what GitHub would turn into a mention, a link, an emoji or maths is set as code", async () => {
  await forAllText((text) => {
    const outsideCode = textOf(toHtml(escapeLineStart(escapeProse(text))).replace(/<code>.*?<\/code>/g, " "));
    expect(outsideCode).not.toMatch(/[@$]|#\d|:\/\/|www\.|:tada:/);
  });
});

test("a traceback cannot close its code block", async () => {
  await forAllText((text) => {
    const html = toHtml(escapeBlock(text, "text"));
    expect(tagsOf(html)).toEqual(["pre", "code"]);
    expect(textOf(html).trimEnd()).toBe(printable(text).trimEnd());
  });
});

test("no text changes the structure of a summary", async () => {
  const structure = (text: string) => tagsOf(toHtml(renderMarkdown(reportOf(text)))).filter((tag) => tag !== "code");
  const plain = structure("name");
  await forAllText((text) => {
    expect(structure(text)).toEqual(plain);
  }, 300);
});

test("the terminal report holds no control character and no workflow command", async () => {
  await forAllText((text) => {
    // biome-ignore lint/suspicious/noControlCharactersInRegex: these are our own colours
    const printed = renderTerminal(reportOf(text)).replace(/\x1b\[(1|2|22|3\d)m/g, "");
    expect(printed).not.toMatch(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/u);
    expect(workflowCommands(printed)).toEqual([]);
  }, 300);
});

test("a workflow command behind a colour is disarmed too", () => {
  expect(disarm("  \x1b[1m\x1b[36m::error::")).toBe("  \x1b[1m\x1b[36m\\::error::");
});

test("JUnit is well-formed XML that gives the text back", async () => {
  const parser = new XMLParser({ ignoreAttributes: false, trimValues: false });
  await forAllText((text) => {
    const xml = renderJunit(reportOf(text));
    expect(XMLValidator.validate(xml)).toBe(true);
    expect(xml).not.toMatch(/(?![\n\t])[\p{Cc}\p{Cs}\uffff]/u);
    const [first] = parser.parse(xml).testsuites.testsuite.testcase;
    expect(first["@_name"]).toBe(oneLine(text));
    expect(first.failure["#text"]).toContain(printable(`x${text}`).trim());
  }, 300);
});

test("ordinary messages stay readable as Markdown source", () => {
  const message = "The gradient is 2.00× the reference under no_sync (src/training.py:14). Raise `timeout`.";
  expect(escapeProse(message)).toBe(message);
});
