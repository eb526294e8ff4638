// Calls in both directions between rank 0 and one other rank, as JSON lines on an authenticated socket.
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import { RunnerError, UsageError } from "../errors.ts";
import type { Cause } from "../verdict/catalogue/index.ts";

/** What one end lets the other call. Arguments and results are JSON. */
export type Services = Record<string, (argument: never) => unknown>;

interface Failure {
  message: string;
  cause?: Cause;
  detail?: string;
  usage?: boolean;
}
type Message = { id: number; name: string; argument: unknown } | { id: number; result?: unknown; failure?: Failure };

function pack(error: unknown): Failure {
  if (error instanceof RunnerError) return { message: error.message, cause: error.causeId, detail: error.detail };
  return { message: error instanceof Error ? error.message : String(error), usage: error instanceof UsageError };
}

function unpack({ message, cause, detail, usage }: Failure, peer: string): Error {
  const text = `On ${peer}: ${message}`;
  if (cause) return new RunnerError(cause, text, detail);
  return usage ? new UsageError(text) : new Error(text);
}

export class Link {
  private readonly loss = new AbortController();
  /** Fires, with a RunnerError, when the other end closes or falls silent. */
  readonly lost = this.loss.signal;
  private readonly waiting = new Map<number, { resolve(result: unknown): void; reject(error: unknown): void }>();
  private nextId = 0;
  private readonly socket: Socket;
  private readonly services: Services;
  /** Such as "rank 1 (gpu07)". */
  peer: string;

  constructor(socket: Socket, peer: string, services: Services, silenceSeconds: number) {
    this.socket = socket;
    this.peer = peer;
    this.services = services;
    // A cut link sends nothing, not even a reset. Counting beats, not time, forgives a pause of this process.
    let missed = 0;
    const beat = setInterval(() => {
      socket.write("\n");
      if (++missed > silenceSeconds) this.fail(`Nothing came from ${this.peer} for ${silenceSeconds} s.`);
    }, 1000).unref();
    socket.setNoDelay();
    socket.on("data", () => {
      missed = 0;
    });
    socket.on("close", () => {
      clearInterval(beat);
      this.fail(`The connection to ${this.peer} closed before the run was over.`);
    });
    createInterface({ input: socket })
      .on("line", (line) => line && this.receive(line).catch((error) => this.fail(`${this.peer}: ${error.message}`)))
      .on("error", (error) => this.fail(`The connection to ${this.peer} broke: ${error.message}.`));
  }

  call(name: string, argument?: unknown): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.lost.throwIfAborted();
      this.waiting.set(this.nextId, { resolve, reject });
      this.send({ id: this.nextId++, name, argument });
    });
  }

  close(): void {
    this.socket.destroy();
  }

  private send(message: Message): void {
    this.socket.write(`${JSON.stringify(message)}\n`);
  }

  private async receive(line: string): Promise<void> {
    const message: Message = JSON.parse(line);
    const { id } = message;
    if ("name" in message) {
      try {
        const service = this.services[message.name];
        if (!service) throw new UsageError("Every rank must run the same command of the same version.");
        this.send({ id, result: await service(message.argument as never) });
      } catch (error) {
        this.send({ id, failure: pack(error) });
      }
      return;
    }
    const caller = this.waiting.get(id);
    this.waiting.delete(id);
    if (message.failure) caller?.reject(unpack(message.failure, this.peer));
    else caller?.resolve(message.result);
  }

  private fail(message: string): void {
    this.loss.abort(new RunnerError("link_lost", message));
    for (const { reject } of this.waiting.values()) reject(this.lost.reason);
    this.waiting.clear();
    this.close();
  }
}
