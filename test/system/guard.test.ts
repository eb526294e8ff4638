import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { fixture, makeProject, snapshot } from "../fixtures/guard/project.ts";
import { PYTHON } from "../support/cli.ts";
import { startObjectStore } from "../support/object-store.ts";

const PYTHONPATH = resolve(process.env.DDP_TOOLS ?? ".tools", "guard-libraries");

// The product imports a script's libraries before it forks, and so before the guard is in place.
const IMPORTED_FIRST = ["torch", "transformers.trainer"];

test.each(IMPORTED_FIRST)(
  "frameworks save, rotate, resume and push without a trace, with %s imported first",
  async (first) => {
    const { requests, url } = await startObjectStore();
    const env = { PYTHONPATH, HF_ENDPOINT: url, IMPORT_FIRST: first };
    const { project, run, protect } = makeProject();
    await run([fixture("frameworks.py")], { ...env, STEPS: "3" });
    const before = snapshot(project);
    const output = await protect([fixture("frameworks.py")], { ...env, STEPS: "6" });

    expect(output.match(/(?<=^kept ).*/gm)).toEqual([
      "['checkpoint-5', 'checkpoint-6']",
      "['checkpoint_60', 'checkpoint_61']",
      "['last.ckpt', 'step=6.ckpt']",
    ]);
    expect(snapshot(project)).toEqual(before);
    expect(requests.filter((request) => !/^(GET|HEAD) /.test(request))).toEqual([]);
  },
  300_000,
);

test("wandb and MLflow reach no server, even when the script asks them to", async () => {
  const { requests, url } = await startObjectStore();
  const { project, home, run, protect } = makeProject();
  const quiet = { WANDB_ERROR_REPORTING: "false", MLFLOW_DISABLE_TELEMETRY: "true" };
  const env = { PYTHONPATH, HOME: home, SERVER: url, WANDB_BASE_URL: url, ...quiet };

  expect(await protect([fixture("track.py")], env)).toBe("logged to wandb\nlogged to mlflow");
  expect([requests, snapshot(project), snapshot(home)[".netrc"]]).toEqual([[], {}, undefined]);
  await run([fixture("track.py")], env);
  expect(requests.join()).toMatch(/graphql.*mlflow/);
}, 300_000);

const CLIENTS = ["urllib", "requests", "httpx", "httpx2", "async-httpx", "aiohttp", "boto3", "s3fs"];

test.each(CLIENTS)("%s reads from a store, and sees its own writes and deletes, which never arrive", async (CLIENT) => {
  const { url, requests, listWrites } = await startObjectStore({
    "/bucket/config.json": "settings",
    "/bucket/last.pt": "old",
  });
  const output = await makeProject().protect([fixture("clients.py")], { PYTHONPATH, SERVER: url, CLIENT });
  expect(output).toBe("b'settings' True\nNone");
  expect(listWrites()).toEqual([]);
  expect(requests).toContain("GET /bucket/config.json");
});

test.each(["urllib", "requests", "httpx", "boto3"])("%s sends no write through a proxy either", async (CLIENT) => {
  const { url, listWrites } = await startObjectStore({ "/bucket/config.json": "settings" });
  const env = { PYTHONPATH, CLIENT, SERVER: "http://store.invalid", http_proxy: url, no_proxy: "", NO_PROXY: "" };
  expect(await makeProject().protect([fixture("clients.py")], env)).toBe("b'settings' True\nNone");
  expect(listWrites()).toEqual([]);
});

test("fsspec reads over FTP, and its writes are refused", async () => {
  const { project, protectCode } = makeProject({ "last.pt": "old" });
  const server = execa(PYTHON, ["-m", "pyftpdlib", "-w", "-i", "127.0.0.1", "-p", "0", "-d", project], {
    env: { PYTHONPATH },
    reject: false,
  });
  onTestFinished(() => void server.kill());
  let port: string | undefined;
  for await (const line of createInterface({ input: server.stderr })) {
    port = /127\.0\.0\.1:(\d+)/.exec(line)?.[1];
    if (port) break;
  }
  const before = snapshot(project);
  const output = await protectCode(
    `
import fsspec
store = fsspec.filesystem("ftp", host="127.0.0.1", port=${port})
for change in (lambda: store.pipe_file("/last.pt", b"new"), lambda: store.rm("/last.pt"), lambda: store.mv("/last.pt", "/x")):
    try:
        change()
    except PermissionError:
        print(store.cat_file("/last.pt"))`,
    { PYTHONPATH },
  );
  expect(output).toBe("b'old'\nb'old'\nb'old'");
  expect(snapshot(project)).toEqual(before);
});
