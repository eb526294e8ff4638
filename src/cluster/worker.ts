// Every rank's Python parent, as one worker. Each forks its own rank, and rank 0's also the reference.
import { randomBytes } from "node:crypto";
import { EventEmitter, on, once } from "node:events";
import { RunnerError } from "../errors.ts";
import { type Message, message } from "../launch/events.ts";
import type { Ports, Request } from "../launch/probe.ts";
import type { Worker } from "../launch/worker.ts";
import type { NetworkWatch } from "./network.ts";
import type { CheckServices } from "./services.ts";
import type { Member } from "./team.ts";
import { openExit } from "./tunnel.ts";

type Checker = Member<CheckServices>;
type Answer = Extract<Message, { type: "started" | "stopped" }>;

function merge(answers: Answer[]): Answer {
  const started = answers.find((answer) => answer.type === "started");
  if (started) return { ...started, pids: [], ports: undefined };
  return { type: "stopped", logs: Object.assign({}, ...answers.map((answer) => "logs" in answer && answer.logs)) };
}

async function startAll(members: Checker[]): Promise<string> {
  const [own = "", ...others] = await Promise.all(members.map(({ call }) => call("startWorker")));
  const odd = others.findIndex((version) => version !== own);
  if (odd < 0) return own;
  throw new RunnerError(
    "environment_mismatch",
    `Rank 0 has torch ${own}, but ${members[odd + 1]?.name} has ${others[odd]}.`,
  );
}

/** `gpuCounts` is by rank. */
export async function startTeamWorker(
  members: Checker[],
  gpuCounts: number[],
  key: Buffer,
  watch?: NetworkWatch,
): Promise<Worker> {
  const torchVersion = await startAll(members);
  const news = new EventEmitter().setMaxListeners(0);
  const messages = on(news, "message");
  let failure: unknown = watch?.lost.reason;
  const fail = (error: unknown): void => {
    failure ??= error;
    news.emit("message");
  };
  watch?.lost.addEventListener("abort", () => fail(watch.lost.reason));

  // Rank 0's parent binds new ports for each probe, and other ranks may call before it has.
  let bound: Promise<Ports[]> = Promise.resolve([]);
  const host = members[0]?.address ?? "";
  const exit = (name: keyof Ports) => openExit(host, key, async () => (await bound)[0]?.[name] ?? 0);
  const ports = { store: await exit("store"), reference: await exit("reference") };
  const entrances = await Promise.all(
    members.map(({ rank, call }) => (rank > 0 ? call("openEntrances", { host, ports }) : null)),
  );

  let answers: Answer[] = [];
  /** Holds each rank's later messages back until all have answered, so that they follow the one answer. */
  async function meet(answer: Answer): Promise<void> {
    if (answer.type === "started" && answer.ports) news.emit("bound", answer.ports);
    if (answers.push(answer) < members.length) return void (await once(news, "met"));
    // A cut link makes ranks hang or crash, and that must not be blamed on their code.
    if (answer.type === "stopped") await watch?.verify();
    news.emit("message", merge(answers));
    answers = [];
    news.emit("met");
  }
  async function relay({ call }: Checker): Promise<never> {
    for (;;) {
      // Parsed again, because a NaN has crossed the link as null.
      const next = message.parse(JSON.parse(JSON.stringify(await call("next"))));
      if (next.type === "started" || next.type === "stopped") await meet(next);
      else news.emit("message", next);
    }
  }
  for (const member of members) relay(member).catch(fail);

  function send(request: Request): void {
    const token = randomBytes(16).toString("hex");
    if (request.type === "start") bound = once(news, "bound");
    for (const { rank, call } of members) {
      const share = { rank, token, ports: entrances[rank] ?? null, overlay: null };
      const own = request.type === "start" && {
        ...request,
        share,
        probe: { ...request.probe, gpuCount: gpuCounts[rank] ?? 0 },
      };
      call("send", own || request).catch(fail);
    }
  }
  async function next(): Promise<Message> {
    const value = failure ? undefined : (await messages.next()).value?.[0];
    if (failure) throw failure;
    return value;
  }
  // Each rank closes its own parent when the run ends.
  return { torchVersion, send, next, close: async () => undefined };
}
