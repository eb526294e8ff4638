// A comment is sent by mail and outlives the run, so it quotes nothing that a worker printed.
import type { Report } from "../report/model.ts";

/** A message may quote its traceback's `SomeError: text`. That text is worker output too. */
function withoutQuotation(message: string, detail: string): string {
  const quoted = [...message.matchAll(/\b(\w+): \S/g)].find(([start]) => detail.includes(start));
  return quoted ? `${message.slice(0, quoted.index)}${quoted[1]}. The job summary has the error.` : message;
}

export function removeWorkerOutput(report: Report): Report {
  const checks = report.checks.map((check) => ({
    ...check,
    findings: check.findings.map(({ detail = "", ...finding }) => ({
      ...finding,
      message: withoutQuotation(finding.message, detail),
    })),
  }));
  return { ...report, checks };
}
