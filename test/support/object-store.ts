// An object store on loopback that answers reads as S3 does, and lists every request.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";

export async function startObjectStore(objects: Record<string, string> = {}) {
  const requests: string[] = [];
  const server = createServer(async (request, response) => {
    const { pathname } = new URL(request.url ?? "", "http://store");
    await buffer(request);
    requests.push(`${request.method} ${pathname}`);
    const body = ["GET", "HEAD"].includes(request.method ?? "") ? objects[pathname] : "from the server";
    const headers = { etag: '"1"', "last-modified": new Date(0).toUTCString(), "content-length": body?.length ?? 0 };
    response.writeHead(body === undefined ? 404 : 200, headers).end(body);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return {
    requests,
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    listWrites: () => requests.filter((request) => !/^(GET|HEAD) /.test(request)),
  };
}
