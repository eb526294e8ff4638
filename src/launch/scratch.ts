// The temporary directory of one worker.
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";

/** Libraries bind Unix sockets in a rank's TMPDIR, which lies below this path, and a socket's path holds 107 bytes. */
const MAX_PATH_BYTES = 40;

function createShortLink(directory: string): string | undefined {
  const link = join("/tmp", basename(directory));
  try {
    symlinkSync(directory, link);
    return link;
  } catch {
    return undefined; // /tmp is read-only, and most code binds no socket.
  }
}

export function createScratch(): { path: string; remove(): void } {
  const directory = mkdtempSync(resolve(tmpdir(), "ddp-"));
  const link = Buffer.byteLength(directory) > MAX_PATH_BYTES ? createShortLink(directory) : undefined;
  return {
    path: link ?? directory,
    remove() {
      rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
      if (link) rmSync(link, { force: true });
    },
  };
}
