import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { annotate } from "../src/action/annotations.ts";
import { createHost } from "../src/action/host.ts";
import { buildReport } from "../src/report/model.ts";
import { finding } from "../src/verdict/catalogue/index.ts";
import { folderWith, workflowCommands } from "./support/github-runner.ts";

function captureLog(): () => string {
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  return () => write.mock.calls.map(([text]) => text).join("");
}

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

test("a set-up command gets no token, issues no workflow command, and fails with the end of its output", async () => {
  vi.stubEnv("INPUT_TOKEN", "withheld");
  const log = captureLog();
  const node = join(folderWith(), "node with spaces");
  symlinkSync(process.execPath, node);
  const code = String.raw`process.exitCode = 1; process.stdout.write(
    "::error::a\nb\r ::error::c ##[error]d\n" + process.env.INPUT_TOKEN + " " + process.env.EXTRA)`;
  const { setUp, signal } = createHost(new AbortController().signal, false);
  await expect(setUp(node, ["-e", code], { env: { EXTRA: "given" }, signal })).rejects.toThrow(/\nundefined given$/);
  expect(log()).toContain("::error::a");
  expect(workflowCommands(log())).toEqual([]);
});

test("cancelling ends a set-up command", async () => {
  const log = captureLog();
  const cancellation = new AbortController();
  const code = "process.on('SIGTERM', () => {}); console.log(process.pid); setTimeout(() => {}, 60000)";
  const running = createHost(cancellation.signal, false).setUp(process.execPath, ["-e", code], {
    env: { FORCE_COLOR: "0" },
    signal: cancellation.signal,
  });
  await expect.poll(log, { timeout: 20_000 }).toMatch(/^\d+\n/);
  cancellation.abort(new Error("cancelled"));
  await expect(running).rejects.toThrow("cancelled");
  await vi.waitFor(() => expect(() => process.kill(Number(log()), 0)).toThrow("ESRCH"), 20_000);
});

test("annotations stay within GitHub's limits, and a file's name cannot add properties", () => {
  const log = captureLog();
  const location = { file: "a,line=1::b\n.py", line: 14 };
  const findings = Array.from({ length: 30 }, (_, index) =>
    finding("clipping", `${index}\n`.padEnd(9000, "x"), { location }),
  );
  annotate(buildReport([{ kind: "case", status: "fail", findings }]), ({ file }) => file);
  const expected = /^::error title=[^,]+,file=a%2Cline=1%3A%3Ab .py,line=14::\d%0Ax{1,4090}…$/;
  expect(workflowCommands(log())).toEqual(Array(10).fill(expect.stringMatching(expected)));
});
