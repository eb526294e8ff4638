// A check, through the built command, changes nothing of the user's.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { fixture, snapshot } from "./fixtures/guard/project.ts";
import { caseText, onRankOne } from "./support/cases.ts";
import { CLI, check, PYTHON, project } from "./support/cli.ts";
import { folderWith } from "./support/github-runner.ts";
import { startObjectStore } from "./support/object-store.ts";
import { createScript } from "./support/training-script.ts";

test("a case's ranks and reference leave the repository as it was", async () => {
  const extra = `
def build_model():
    torch.save(1, "saved/last.pt")
    open("saved/new.txt", "w").close()
    return nn.Linear(12, 3)`;
  const cwd = project({
    "case.py": caseText({ ...onRankOne("os.replace('saved/old.pt', 'saved/x')"), extra }),
    "saved/last.pt": "1",
    "saved/old.pt": "2",
  });
  const before = snapshot(join(cwd, "saved"));
  const { exitCode, all } = await check(cwd, ["case.py", "--steps", "1"]);
  expect(exitCode, all).toBe(0);
  expect(snapshot(join(cwd, "saved"))).toEqual(before);
});

test("the user's files in a cache, in TMPDIR and in site-packages are readable, and stay as they were", async () => {
  const names = ["TRANSFORMERS_CACHE", "HF_HUB_CACHE", "TORCH_HOME", "TRITON_CACHE_DIR", "NUMBA_CACHE_DIR", "TMPDIR"];
  const storage = folderWith({ "run/last.pt": "trained" });
  const prologue = `import shutil, site
for name in ${JSON.stringify(names)}:
    assert open(os.path.join(os.environ[name], "run/last.pt")).read() == "trained"
    os.system(f"echo new > {os.environ[name]}/run/last.pt")
assert os.system(f"touch {site.getsitepackages()[0]}/planted.txt") != 0
dist.barrier()
if rank == 0:
    torch.save(1, os.path.join(os.environ["HF_HUB_CACHE"], "run/last.pt"))
    shutil.rmtree(os.path.join(os.environ["TMPDIR"], "run"))`;
  const before = snapshot(join(storage, "run"));
  const env = Object.fromEntries(names.map((name) => [name, storage]));
  const { exitCode, all } = await check(project({ "train.py": createScript({ prologue }) }), ["--", "train.py"], env);
  expect(exitCode, all).toBe(0);
  expect(snapshot(join(storage, "run"))).toEqual(before);
});

test("torch.hub finds the user's downloads, and fetches another once, into our own cache", async () => {
  const { url, requests } = await startObjectStore({ "/new.bin": "fetched" });
  const torchHome = folderWith({ "hub/checkpoints/old.bin": "cached" });
  const prologue = `directory = os.path.join(torch.hub.get_dir(), "checkpoints")
assert open(f"{directory}/old.bin").read() == "cached"
if rank == 0 and not os.path.exists(f"{directory}/new.bin"):
    torch.hub.download_url_to_file("${url}/new.bin", f"{directory}/new.bin")`;
  const cwd = project({ "train.py": createScript({ prologue }) });
  const env = { TORCH_HOME: torchHome, DDP_REGRESSION_CACHE: folderWith() };
  for (const _ of [1, 2]) expect((await check(cwd, ["--", "train.py"], env)).exitCode).toBe(0);
  expect(requests).toEqual(["GET /new.bin"]);
  expect(existsSync(join(torchHome, "hub/checkpoints/new.bin"))).toBe(false);
});

test("a write reaches only the hosts that `writable-hosts` names, and a crash for want of its response is not a failure", async () => {
  const { url, listWrites } = await startObjectStore();
  const prologue = `import urllib.request
assert urllib.request.urlopen("${url}/reward", b"{}").read() == b"from the server"`;
  const cwd = project({ "train.py": createScript({ prologue }) });
  const { last } = await check(cwd, ["--", "train.py"]);
  expect([last.status, listWrites()]).toEqual(["inconclusive", []]);
  expect(last.findings[0].remedy).toContain("writable-hosts");
  expect((await check(cwd, ["--writable-hosts", `${url}/`, "--", "train.py"])).exitCode).toBe(0);
  expect(listWrites()).toEqual(["POST /reward", "POST /reward"]);
});

describe.runIf(process.platform === "linux")("on a kernel without", () => {
  async function checkWithout(features: string, ...flags: string[]) {
    const prologue = `import ctypes
open("saved/metrics.txt", "w").write("new")
assert os.access("saved", os.W_OK)
ctypes.CDLL(None).creat(b"saved/last.pt", 0o644)`;
    const cwd = project({ "train.py": createScript({ prologue }), "saved/last.pt": "trained" });
    const command = [process.execPath, CLI, "check", "--python", PYTHON, "--report", "report.json", ...flags];
    await execa(PYTHON, [fixture("restrict_kernel.py"), features, ...command, "--", "train.py"], {
      cwd,
      reject: false,
    });
    const { status, findings, notes } = JSON.parse(readFileSync(join(cwd, "report.json"), "utf8")).checks.at(-1);
    const files = [readFileSync(join(cwd, "saved/last.pt"), "utf8"), existsSync(join(cwd, "saved/metrics.txt"))];
    return { status, cause: findings[0]?.cause, notes, files };
  }

  test("mount namespaces, Landlock refuses native code", async () => {
    expect(await checkWithout("namespaces")).toMatchObject({ status: "pass", files: ["trained", false] });
  });

  test("Landlock, read-only mounts refuse native code", async ({ skip }) => {
    const { failed } = await execa("unshare", ["--map-current-user", "--mount", "true"], { reject: false });
    skip(failed, "this user may not create a mount namespace");
    expect(await checkWithout("landlock")).toMatchObject({ status: "pass", files: ["trained", false] });
  });

  test("either, the check refuses to run, unless `require-isolation` is false", async () => {
    const refused = { status: "error", cause: "isolation_unavailable", files: ["trained", false] };
    expect(await checkWithout("landlock,namespaces")).toMatchObject(refused);
    const { status, notes, files } = await checkWithout("landlock,namespaces", "--require-isolation", "false");
    expect([status, files]).toEqual(["pass", ["", false]]);
    expect(notes.join()).toContain("no isolation");
  });
});
