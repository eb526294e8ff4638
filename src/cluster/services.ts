// What `check` does on one rank's machine. Rank 0 calls this on every rank.
import { createHash } from "node:crypto";
import { mkdirSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { checkNative } from "../checks/native.ts";
import type { Config } from "../config/config.ts";
import type { Host } from "../host.ts";
import type { Ports, Request } from "../launch/probe.ts";
import { provision } from "../provision/provision.ts";
import { findKey } from "./key.ts";
import type { Place } from "./launchers.ts";
import { networkServices } from "./network.ts";
import { openEntrance } from "./tunnel.ts";

/** A script may write a file on one rank and read it on another, and home is the folder that clusters share. */
function makeOverlay(token: string): string | null {
  const name = createHash("sha256").update(token).digest("hex").slice(0, 16);
  const folder = join(homedir(), ".cache", `ddp-regression-overlay-${name}`);
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    return folder;
  } catch {
    return null; // Each rank then keeps its writes to itself, as it would without a shared disk.
  }
}

export function checkServices(config: Config, place: Place, host: Host) {
  const closing = new AbortController();
  const signal = AbortSignal.any([host.signal, closing.signal]);
  const provisioned = provision(config, host);
  let overlay: string | null = null;
  const removeOverlay = (): void => {
    try {
      if (overlay) rmSync(overlay, { recursive: true, force: true });
    } catch {
      // Another rank is still writing there, and removes it in turn.
    }
  };
  return {
    ...networkServices(),
    describe: async () => ({ machine: await provisioned.machine, visible: process.env.CUDA_VISIBLE_DEVICES }),
    /** On this machine's GPUs alone, whatever the size of the job. */
    async checkNative() {
      const alone = { ...config, ranks: undefined, script: undefined };
      return checkNative(alone, await provisioned.machine, provisioned.findNccl, { ...host, signal });
    },
    startWorker: async () => (await provisioned.worker()).torchVersion,
    async openEntrances({ host, ports }: { host: string; ports: Ports }): Promise<Ports> {
      const open = (port: number) => openEntrance({ host, port }, findKey(place), signal);
      return { store: await open(ports.store), reference: await open(ports.reference) };
    },
    async send(request: Request) {
      if (request.type === "start" && request.share) {
        removeOverlay();
        request.share.overlay = overlay = makeOverlay(request.share.token);
      }
      (await provisioned.worker()).send(request);
    },
    next: async () => (await provisioned.worker()).next(),
    async stop() {
      closing.abort();
      await provisioned.close();
      removeOverlay();
    },
  };
}

export type CheckServices = ReturnType<typeof checkServices>;
