import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { evaluate, makeMachine } from "../fixtures/provision/machine.ts";

const UV = resolve(process.env.DDP_TOOLS ?? ".tools", "uv/bin/uv");

describe.each([
  ["pip", undefined],
  ["uv", UV],
])("installing with %s", { timeout: 120_000 }, (installer, uv) => {
  test("chooses the build by the driver, and by what is in reach", async () => {
    const { provision, address, log } = await makeMachine(uv);
    const torch = async (driver?: number, torchVersion?: string) =>
      (await provision({ torchVersion }, driver)).torchVersion;
    expect(await torch()).toBe("2.10.0+cpu");
    expect(log[0]).toContain(`with ${installer} `);
    expect(await torch(13_000)).toBe("2.12.0");
    expect(await torch(12_040)).toBe("2.10.0");
    expect(await torch(12_040, "2.12")).toBe("2.12.0+cu126");
    expect(await torch(undefined, "2.12")).toBe("2.12.0");
    vi.stubEnv("DDP_REGRESSION_TORCH_INDEX", `http://${address}/unreachable`);
    expect(await torch(undefined, "2.10")).toBe("2.10.0");
  });

  test("keeps to the user's index, and never shows its credentials", async () => {
    const { provision, address, log, write, environments } = await makeMachine(uv);
    vi.stubEnv(uv ? "UV_DEFAULT_INDEX" : "PIP_INDEX_URL", `http://me:s3cret@${address}/simple`);
    write({ "a.txt": `--extra-index-url http://s3cret@${address}/private\nmissing` });
    const failure = await provision({ requirements: "a.txt" }).catch((error) => error);
    expect(failure).toMatchObject({ causeId: "install_failed", detail: expect.stringContaining("missing") });
    await expect(provision({ torchVersion: "2.12" }, 12_040)).rejects.toMatchObject({ causeId: "torch_build_too_new" });
    expect(environments()).toEqual([]);
    expect((await provision()).torchVersion).toBe("2.12.0");
    expect([...log, failure.message, failure.detail].join("\n")).not.toContain("s3cret");
  });

  test("chooses a build that has kernels for the GPU", async () => {
    const { provision } = await makeMachine(uv);
    expect((await provision({}, 13_000, 7)).torchVersion).toBe("2.10.0");
    expect((await provision({}, 13_000, 6)).torchVersion).toBe("2.12.0+cu126");
    expect((await provision({ torchVersion: ">=2.11" }, 12_080, 10)).torchVersion).toBe("2.11.0+cu128");
  });

  test("takes a version from whichever index of a requirements file has it", async () => {
    const { provision, address, write } = await makeMachine(uv);
    write({ "a.txt": `--extra-index-url http://${address}/partial\nextra==2.0` });
    const { python } = await provision({ requirements: "a.txt" });
    expect(await evaluate(python, "__import__('extra').__version__")).toBe("2.0");
  });

  test("installs requirements that carry hashes", async () => {
    const { provision, top, write } = await makeMachine(uv);
    const hash = createHash("sha256").update(fs.readFileSync(join(top, "simple/torch-2.8.0-py3-none-any.whl")));
    write({ "lock.txt": `torch==2.8.0 \\\n    --hash=sha256:${hash.digest("hex")}\n` });
    expect((await provision({ requirements: "lock.txt" })).torchVersion).toBe("2.8.0");
    await expect(provision({ requirements: "lock.txt", torchVersion: "2.10" })).rejects.toMatchObject({
      causeId: "install_failed",
    });
  });
});

describe("an environment of our own", { timeout: 120_000 }, () => {
  test("is installed by pip when only pip knows the user's index", async () => {
    const { provision, address, log, write } = await makeMachine(UV);
    write({ "../.config/pip/pip.conf": `[global]\nindex-url = http://${address}/simple` });
    await provision();
    expect(log[0]).toContain("with pip");
  });

  test.each(["target", "prefix", "root"])("gets the packages when pip.conf sets %s", async (setting) => {
    const { provision, address, top, write } = await makeMachine();
    const index = `[global]\nindex-url = http://${address}/simple\nextra-index-url =\n  http://${address}/cu126`;
    write({ "../.config/pip/pip.conf": `${index}\n[install]\n${setting} = ${top}/elsewhere` });
    expect((await provision()).torchVersion).toBe("2.12.0+cu126");
    expect(fs.existsSync(join(top, "elsewhere"))).toBe(false);
  });

  test("is one and whole after concurrent installs, and is rebuilt when broken", async () => {
    const { provision, environments } = await makeMachine(UV);
    const pythons = (await Promise.all([provision(), provision(), provision()])).map(({ python }) => python);
    expect([new Set(pythons).size, environments().length]).toEqual([1, 1]);
    fs.rmSync(join(dirname(pythons[0] ?? ""), "../lib"), { recursive: true });
    expect((await provision()).torchVersion).toBe("2.10.0+cpu");
    expect(environments()).toHaveLength(1);
  });

  test("is not left behind by a cancelled install", async () => {
    const { provision, find, host, cancel, environments } = await makeMachine(UV);
    const { setUp } = host;
    host.setUp = (command, args, options) => {
      if (args.includes("install")) cancel.abort(new Error("cancelled"));
      return setUp(command, args, options);
    };
    await expect(provision()).rejects.toThrow("cancelled");
    expect([environments(), await find()]).toEqual([[], undefined]);
  });

  test("comes back from the host's cache, unless only part of it does", async () => {
    const { provision, top, host, installs, environments } = await makeMachine(UV);
    const copy = { recursive: true, verbatimSymlinks: true };
    let lost = "no file";
    host.cache = {
      save: async (folder, key) => {
        if (!fs.existsSync(join(top, key))) fs.cpSync(folder, join(top, key), copy);
      },
      restore: async (folder, key) => {
        if (fs.existsSync(join(top, key)))
          fs.cpSync(join(top, key), folder, { ...copy, filter: (path) => !path.endsWith(lost) });
      },
    };
    const nextJob = async () => {
      fs.rmSync(join(top, "cache"), { recursive: true, force: true });
      return [await evaluate((await provision()).python, "__import__('numpy').__version__"), installs()];
    };
    expect(await nextJob()).toEqual(["2.0", 1]);
    expect(await nextJob()).toEqual(["2.0", 1]);
    lost = "numpy";
    expect(await nextJob()).toEqual(["2.0", 2]);
    expect(environments()).toHaveLength(2);
  });

  test("is removed by a later install once unused for two weeks", async () => {
    const { provision } = await makeMachine(UV);
    const [old, recent] = [await provision({ torchVersion: "2.8" }), await provision({ torchVersion: "2.10" })];
    const age = (python: string, days: number) =>
      fs.utimesSync(join(python, "../.."), 0, Date.now() / 1000 - days * 86_400);
    age(old.python, 15);
    age(recent.python, 13);
    await provision();
    expect([old, recent].map(({ python }) => fs.existsSync(python))).toEqual([false, true]);
  });
});
