// Progress and set-up output on stderr, so that stdout holds only the report.
import { execa } from "execa";
import type { Host } from "../host.ts";
import { childEnvironment } from "../launch/environment.ts";
import { redact } from "../provision/indexes.ts";
import { maskSecrets } from "../report/secrets.ts";
import { oneLine } from "../report/text.ts";

export interface TerminalHost extends Host {
  /** Ends the progress display, before anything else is printed. */
  clear(): void;
}

const CLEAR_LINE = "\r\x1b[K";
/** Without a terminal to redraw, only work that has lasted this long gets a line. */
const WORTH_A_LINE_MS = 10_000;

export function terminalHost(signal: AbortSignal): TerminalHost {
  const { stderr } = process;
  let timer: NodeJS.Timeout | undefined;
  let underWay: string | undefined;
  const clear = (): void => {
    clearInterval(timer);
    if (stderr.isTTY) stderr.write(CLEAR_LINE);
  };
  return {
    signal,
    clear,
    progress(text) {
      clear();
      underWay = text;
      const started = Date.now();
      const show = (): void => {
        const line = `${oneLine(maskSecrets(text))} … ${Math.round((Date.now() - started) / 1000)} s`;
        stderr.write(stderr.isTTY ? CLEAR_LINE + line.slice(0, stderr.columns - 1) : `${line}\n`);
      };
      if (stderr.isTTY) show();
      timer = setInterval(show, stderr.isTTY ? 1000 : WORTH_A_LINE_MS).unref();
    },
    async setUp(command, args, { cwd, env, signal }) {
      clear();
      // The command's output would otherwise come with no word of why.
      if (underWay) console.error(oneLine(maskSecrets(underWay)));
      underWay = undefined;
      const running = execa(command, args, {
        cwd,
        env: childEnvironment(env),
        extendEnv: false,
        stdin: "ignore",
        all: true,
        reject: false,
        cancelSignal: signal,
      });
      for await (const line of running.iterable({ from: "all" })) console.error(maskSecrets(redact(line)));
      const { failed, all, shortMessage } = await running;
      signal.throwIfAborted();
      if (failed) throw new Error(all?.slice(-4000) || shortMessage);
    },
  };
}
