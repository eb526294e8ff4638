// The commands that a launcher started, joined into one run. Rank 0 leads; the others serve its calls.
import { once } from "node:events";
import { hostname } from "node:os";
import type { TLSSocket } from "node:tls";
import { RunnerError } from "../errors.ts";
import { capital, onRanks } from "../words.ts";
import { isLoopback } from "./interfaces.ts";
import { findKey } from "./key.ts";
import type { Place } from "./launchers.ts";
import { Link, type Services } from "./link.ts";
import { dial, type Endpoint, LOOPBACK, listen } from "./transport.ts";

export interface Member<S extends Services> {
  rank: number;
  localRank: number;
  /** Such as "rank 1 (gpu07)". */
  name: string;
  /** Its address on the network that joins the ranks; equal for ranks on one machine. */
  address: string;
  call<Name extends keyof S & string>(
    name: Name,
    ...argument: Parameters<S[Name]>
  ): Promise<Awaited<ReturnType<S[Name]>>>;
}

interface Hello {
  rank: number;
  localRank: number;
  host: string;
  address: string;
}

/** Shares of the time limit. Rank 0 gives up first, so that it reports before a launcher ends it for another's exit. */
function deadlines(timeout: number, leading: boolean) {
  const join = Math.ceil(Math.min(0.6 * timeout, Math.max(20, timeout / 6)));
  const silence = Math.ceil(Math.min(15, Math.max(2, timeout / 4)));
  const grace = leading ? 0 : 2;
  return { join: join + grace, silence: silence + grace };
}

function findMaster({ master, port, launcher }: Place): Endpoint {
  if (master) return { host: master === "localhost" ? LOOPBACK : master, port };
  const message = `${launcher} does not say where rank 0 runs. Export MASTER_ADDR, the job's first machine, to every rank.`;
  throw new RunnerError("missing_rank_variable", message);
}

const plainAddress = (address = LOOPBACK) => address.replace(/^::ffff:/, "");

/** This process as rank 0, whose calls cross no socket. */
export function ownMember<S extends Services>(services: S, localRank = 0, address = LOOPBACK): Member<S> {
  const call = async (name: string, argument: never) => services[name]?.(argument);
  return { rank: 0, localRank, name: `rank 0 (${hostname()})`, address, call } as Member<S>;
}

/** Rank 0's end. It keeps the links, so that ranks which joined get an exit code even when others never did. */
export class Leader<S extends Services> {
  private readonly joined = new Map<number, Hello & { link: Link; reachedAt: string }>();
  private readonly place: Place;
  private readonly timeout: number;

  constructor(place: Place, timeout: number) {
    this.place = place;
    this.timeout = timeout;
  }

  /** Waits for every rank. `own` serves calls to rank 0 itself. */
  async gather(own: S, signal: AbortSignal): Promise<Member<S>[]> {
    await this.admitAll(signal);
    const others = [...this.joined.values()].sort((a, b) => a.rank - b.rank);
    const address = others.find(({ reachedAt }) => !isLoopback(reachedAt))?.reachedAt ?? LOOPBACK;
    const members = [
      ownMember(own, this.place.localRank, address),
      ...others.map(({ rank, localRank, link, ...other }) => ({
        rank,
        localRank,
        name: link.peer,
        address: isLoopback(other.address) ? address : other.address,
        call: link.call.bind(link),
      })),
    ];
    return members as Member<S>[];
  }

  /** Call this last: a launcher may kill every rank as soon as one exits with a code other than 0. */
  async dismiss(exitCode: number): Promise<void> {
    const links = [...this.joined.values()].map(({ link }) => link);
    await Promise.allSettled(links.map((link) => link.call("exit", exitCode)));
    for (const link of links) link.close();
  }

  private async admitAll(signal: AbortSignal): Promise<void> {
    const { join, silence } = deadlines(this.timeout, true);
    const endpoint = findMaster(this.place);
    const server = await listen(endpoint, findKey(this.place));
    const over = new AbortController();
    const stop = () => over.abort();
    const timer = setTimeout(stop, join * 1000);
    signal.addEventListener("abort", stop);
    server.on("secureConnection", (socket) => this.admit(socket, silence, stop));
    if (!signal.aborted) await once(over.signal, "abort");
    clearTimeout(timer);
    server.close();
    signal.throwIfAborted();
    const ranks = Array.from({ length: this.place.worldSize }, (_, rank) => rank);
    const missing = ranks.filter((rank) => rank > 0 && !this.joined.has(rank));
    if (missing.length === 0) return;
    const who = `${capital(onRanks(missing))} of ${ranks.length}`;
    const message = `${who} did not reach rank 0 at ${endpoint.host}:${endpoint.port} in ${join} s.`;
    throw new RunnerError("master_unreachable", message);
  }

  private admit(socket: TLSSocket, silence: number, onComplete: () => void): void {
    const hello = (hello: Hello) => {
      if (this.joined.has(hello.rank)) {
        throw new RunnerError("port_in_use", `Another job's rank ${hello.rank} has joined. Set DDP_REGRESSION_PORT.`);
      }
      socket.ref();
      link.peer = `rank ${hello.rank} (${hello.host})`;
      this.joined.set(hello.rank, { ...hello, link, reachedAt: plainAddress(socket.localAddress) });
      if (this.joined.size === this.place.worldSize - 1) onComplete();
    };
    const link: Link = new Link(socket, "a rank", { hello }, silence);
  }
}

/** Serves rank 0 until it sends the run's exit code. */
export async function follow(
  place: Place,
  timeout: number,
  services: Services & { stop(): Promise<void> },
  signal: AbortSignal,
): Promise<number> {
  const { join, silence } = deadlines(timeout, false);
  const endpoint = findMaster(place);
  const socket = await dial(endpoint, findKey(place), join, signal);
  let exitCode: number | undefined;
  const exit = async (code: number) => {
    exitCode = code;
    await services.stop();
  };
  const link = new Link(socket, `rank 0 (${endpoint.host})`, { ...services, exit }, silence);
  const leave = () => link.close();
  signal.addEventListener("abort", leave);
  try {
    const { rank, localRank } = place;
    await link.call("hello", { rank, localRank, host: hostname(), address: plainAddress(socket.localAddress) });
    if (!link.lost.aborted) await once(link.lost, "abort");
    if (exitCode !== undefined) return exitCode;
    signal.throwIfAborted();
    throw link.lost.reason;
  } finally {
    leave();
  }
}
