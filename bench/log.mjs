// Time and peak memory of `doctor --log` on 1 GB in each of three forms. Needs GNU time at /usr/bin/time.
import { appendFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execaSync } from "execa";

const folder = mkdtempSync(join(tmpdir(), "ddp-bench-"));
const step = (n) =>
  `[rank${n % 8}]: 2026-01-02 10:11:12 INFO step ${n} loss ${(1 / (n + 1)).toFixed(4)} tokens/s 12345`;
const FORMS = {
  "many lines": (n) => `${step(n)}\n`,
  "one line": (n) => `${step(n)} `,
  "an exception on every line": (n) => `[rank${n % 8}]: WARNING retrying request ${n} after TimeoutError: timed out\n`,
};
try {
  for (const [name, formatLine] of Object.entries(FORMS)) {
    const file = join(folder, "job.log");
    const block = Array.from({ length: 10_000 }, (_, n) => formatLine(n)).join("");
    for (let bytes = 0; bytes < 1e9; bytes += block.length) appendFileSync(file, block);
    appendFileSync(file, "RuntimeError: CUDA out of memory.");
    const command = ["-f", "%e %M", process.execPath, "dist/cli.js", "doctor", "--log", file];
    const { stdout, stderr } = execaSync("/usr/bin/time", command, { reject: false });
    if (!stdout?.includes("cuda_out_of_memory")) throw new Error(`The cause was not found. ${stderr}`);
    const [seconds, kilobytes] = stderr.split("\n").at(-1).split(" ");
    console.log(`${name}: ${seconds} s, ${Math.round(kilobytes / 1000)} MB`);
    rmSync(file);
  }
} finally {
  rmSync(folder, { recursive: true });
}
