import * as fs from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fixture, makeProject, snapshot } from "./fixtures/guard/project.ts";

const bytesIn = (folder: string) =>
  fs
    .readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .reduce((sum, entry) => sum + fs.statSync(join(entry.parentPath, entry.name)).size, 0);

describe("the write guard", { timeout: 60_000 }, () => {
  test("gives any file operations the results that they have unprotected, and changes nothing", async () => {
    const names = "write append create update truncate touch read exists resolve list glob mkdir makedirs remove rmdir";
    const paths = fc.tuple(
      fc.constantFrom("", "/", "./"),
      fc.constantFrom("a", "b", "f", "n", "l", "a/a", "a/f", "a/n", "a/a/f", "b/f", "b/a", "n/f", "n/a", "l/f", "l/n"),
    );
    const path = paths.map((parts) => parts.join(""));
    const name = fc.constantFrom(...`${names} rmtree rename rename rename copy symlink enter`.split(" "));
    const lists = await fc.sample(fc.array(fc.tuple(name, path, path), { minLength: 25, maxLength: 25 }), {
      seed: 1,
      numRuns: 200,
    });
    const files = lists.flatMap((_, at) =>
      ["f", "a/f", "a/a/f", "b/f"].map((file) => [`${at}/${file}`, `old ${file}`]),
    );
    const { top, project, run, protect } = makeProject(Object.fromEntries(files));
    for (const at of lists.keys()) fs.symlinkSync("a", join(project, `${at}/l`));
    const env = { OPERATIONS: join(top, "operations.json") };
    fs.writeFileSync(env.OPERATIONS, JSON.stringify(lists));

    const before = snapshot(project);
    const guarded = (await protect([fixture("operations.py")], env)).split("\n");
    expect(snapshot(project)).toEqual(before);
    const plain = (await run([fixture("operations.py")], env)).split("\n");
    expect(snapshot(project)).not.toEqual(before);
    for (const [at, list] of lists.entries()) {
      expect(JSON.parse(guarded[at] ?? ""), JSON.stringify(list)).toEqual(JSON.parse(plain[at] ?? ""));
    }
  });

  test("lets one rank load what another saved over existing checkpoints with torch and numpy", async () => {
    const names = "model.pt absolute.pt modèle.pt legacy.pt traced.pt array.npy array.txt array.bin shared.bin all.tar";
    const files = [...names.split(" "), "sharded/.metadata"].map((name) => [`out/${name}`, "weeks of training"]);
    const { project, protect } = makeProject(Object.fromEntries(files));
    const before = snapshot(project);
    const env = { IMPORT_FIRST: "torch tarfile torch.distributed.checkpoint" };
    const sums = await protect([fixture("save.py"), fixture("load.py")], env);
    expect(JSON.parse(sums.split("\n").at(-1) ?? "")).toEqual(Array(11).fill(6));
    expect(snapshot(project)).toEqual(before);
  });

  test("never copies a data set that is mapped for update, appended to, linked or moved", async () => {
    const { project, overlay, protectCode } = makeProject({ "data/train.bin": "\x07", "data/small.bin": "\x07" });
    fs.truncateSync(join(project, "data/train.bin"), 40 << 20);
    const before = snapshot(project);
    const output = await protectCode(`
import os, numpy as np
for name in ("data/train.bin", "data/small.bin"):
    tokens = np.memmap(name)
    tokens[0] += 1
    tokens.flush()
    print(tokens[0], np.memmap(name, mode="r")[0])
open("data/train.bin", "ab").write(b"more")
os.link("data/train.bin", "data/again.bin")
os.rename("data", "moved")
print(os.path.getsize("moved/again.bin") >> 20, os.path.islink("moved/train.bin"), os.path.exists("data"))`);
    expect(output.split("\n")).toEqual(["8 7", "8 8", "40 False False"]);
    expect(bytesIn(overlay)).toBeLessThan(100);
    expect(snapshot(project)).toEqual(before);
  });

  test("keeps every line when forked processes append to one log at once", async () => {
    const { protectCode } = makeProject({ "logs/train.log": "old\n" });
    const output = await protectCode(`
import multiprocessing, os
def work(rank):
    os.makedirs("logs/a/b", exist_ok=True)
    with open("logs/train.log", "a") as log:
        log.write(f"{rank}\\n")
with multiprocessing.get_context("fork").Pool(8) as pool:
    pool.map(work, range(8))
    print(*sorted(open("logs/train.log").read().split()), pool.apply(os.listdir, ["logs/a"]))`);
    expect(output).toBe("0 1 2 3 4 5 6 7 old ['b']");
  });

  test("names the script's own path in files and errors", async () => {
    const output = await makeProject().protectCode(`
import io
assert isinstance(open("new.txt", "wb").raw, io.FileIO)
print(io.FileIO("new.txt").name)
try:
    open("missing.txt")
except FileNotFoundError as error:
    print(error)`);
    expect(output).toBe("new.txt\n[Errno 2] No such file or directory: 'missing.txt'");
  });

  test("leaves devices and the scratch directory writable, but not what a link there leads to", async () => {
    const { project, protectCode } = makeProject({ "model.pt": "old" });
    const before = snapshot(project);
    await protectCode(`
import os, pathlib, shutil, tempfile
open("/dev/null", "w").write("x")
with tempfile.TemporaryDirectory() as folder:
    os.symlink(os.path.abspath("model.pt"), folder + "/link")
    pathlib.Path(folder, "link").write_text("new")
    shutil.move("model.pt", folder + "/moved")
    os.replace(folder + "/moved", "back.pt")
assert open("back.pt").read() == "new"`);
    expect(snapshot(project)).toEqual(before);
  });

  test("has the kernel refuse a subprocess and native code", async () => {
    const { project, protectCode } = makeProject({ "model.pt": "old" });
    const before = snapshot(project);
    const output = await protectCode(`
import ctypes, os
commands = ["echo new > model.pt", "rm model.pt", "mv model.pt x", "mkdir x", "cat model.pt > $TMPDIR/copy"]
print([*(os.system(command) == 0 for command in commands), ctypes.CDLL(None).unlink(b"model.pt")])
os.fchmod(os.open("model.pt", os.O_RDONLY), 0o600)`);
    expect(output).toBe("[False, False, False, False, True, -1]");
    expect(snapshot(project)).toEqual(before);
  });

  test("extends to Python subprocesses and to imports, and keeps the user's sitecustomize", async () => {
    const { project, protectCode } = makeProject({ "model.pt": "old", "site/sitecustomize.py": "print('customized')" });
    const before = snapshot(project);
    const output = await protectCode(
      `
import os, subprocess, sys
os.mkdir("made")
open("made/generated.py", "w").write("value = 7")
subprocess.run([sys.executable, "-c", "open('../model.pt', 'w').write('new')"], cwd="made", env={}, check=True)
subprocess.run([sys.executable, "-c", "print(open('model.pt').read())"], check=True)
sys.path.append("made")
import generated
print(generated.value, os.environ["PYTHONPATH"])`,
      { PYTHONPATH: "site", PYTHONUNBUFFERED: "1", PYTHONDONTWRITEBYTECODE: "1" },
    );
    expect(output.split("\n")).toEqual(["customized", "customized", "new", "7 site"]);
    expect(snapshot(project)).toEqual(before);
  });
});
