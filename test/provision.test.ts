import * as fs from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { UsageError } from "../src/errors.ts";
import { redact } from "../src/provision/indexes.ts";
import { writeRecipe } from "../src/provision/recipe.ts";
import { logicalLines, readRequirements } from "../src/provision/requirements.ts";
import { formatClauses, parseTorchVersion, satisfies } from "../src/provision/versions.ts";
import { evaluate, makeMachine, WHEELS } from "./fixtures/provision/machine.ts";

const never = new Promise<undefined>(() => {});

describe("torch-version", () => {
  test.each([
    ["2.8", "==2.8.*"],
    ["v2.10.X", "==2.10.*"],
    ["2.9.1", "==2.9.1"],
    ["Torch == 2.9.1+cpu", "==2.9.1+cpu"],
    ['">= 2.9, <2.12"', ">=2.9,<2.12"],
    [">=2.0 <3", ">=2.0,<3"],
    ["latest", ""],
  ])("reads %s", (typed, specifier) => expect(formatClauses(parseTorchVersion(typed))).toBe(specifier));

  test.each([
    ["2.7", /too old/],
    ["<2.8", /too old/],
    ["2.1", /unquoted 2\.10/],
    ["2.8 --pre", /must be like/],
  ])("refuses %s", (typed, message) => expect(() => parseTorchVersion(typed)).toThrow(message));

  test("compares by number, and a series holds only its own releases", async () => {
    const minor = fc.integer({ min: 8, max: 120 });
    const property = fc.property(
      minor,
      minor,
      fc.constantFrom(".0", ".1+cu126", ".0a0+git1"),
      (wanted, actual, rest) => {
        const meets = (prefix: string) => satisfies(`2.${actual}${rest}`, parseTorchVersion(`${prefix}2.${wanted}`));
        expect([meets(""), meets(">="), meets("~=")]).toEqual([actual === wanted, actual >= wanted, actual >= wanted]);
      },
    );
    await fc.assert(property, { seed: 1 });
  });
});

describe("requirements", () => {
  test("read alike whatever their line ends, comments and spaces", async () => {
    const lines = fc.array(fc.constantFrom("a==1", "-r b.txt", "git+https://host/c#egg=c"));
    const ends = fc.constantFrom("\n", "\r\n", "  # why\r\n", "\n\n# note\n\t", " \\\n\n");
    await fc.assert(
      fc.property(lines, ends, (list, end) => void expect(logicalLines(`\ufeff${list.join(end)}`)).toEqual(list)),
      { seed: 1 },
    );
  });

  test("lose any credential when redacted", async () => {
    const urls = (secret: string) => [
      `https://me:${secret}@host/x`,
      `http://${secret}@host`,
      `https://host/x?key=${secret}`,
    ];
    const property = fc.property(fc.stringMatching(/^Z[\w@:%+=!-]{8,20}$/), (secret) => {
      expect(redact(urls(secret).join(" "))).toBe("https://***@host/x http://***@host https://host/x?***");
    });
    await fc.assert(property, { seed: 1 });
  });

  test("yield the projects that they name, and refuse what cannot be installed", async () => {
    const { project, write } = await makeMachine();
    const lines =
      "-e .[a,b]\n./sub ; python_version>'3'\nsub @ file:sub\ngit+https://host/x.git\nx @ https://host/x.whl";
    write({ "setup.py": "", "sub/setup.py": "", "all.txt": Buffer.from(`\ufeff${lines}`, "utf16le") });
    write({ "loop.txt": "-r loop.txt", "gap.txt": "-c gone.txt", "uv.lock": "", "empty/file": "" });
    const read = (...entries: string[]) => readRequirements(entries, project);
    const sub = { folder: join(project, "sub"), extras: "" };
    expect(read("al*.txt")).toMatchObject({
      projects: [{ folder: project, extras: "[a,b]" }, sub, sub],
      lines: lines.split("\n").slice(3),
    });
    expect(read(".[a", "b]", "sub/setup.py").projects).toEqual([{ folder: project, extras: "[a,b]" }, sub]);
    const refusals = {
      "typo.txt": /matches no/,
      "loop.txt": /itself/,
      "gap.txt": /gone/,
      "uv.lock": /format/,
      empty: /has no/,
    };
    for (const [entry, message] of Object.entries(refusals)) expect(() => read(entry)).toThrow(message);
  });

  test("decide the cache key, nested files too, while code and credentials do not", async () => {
    const { config, write } = await makeMachine();
    write({ "a.txt": "-r in/b.txt\n-e .", "in/b.txt": "-c c.txt", "in/c.txt": "x<2", "setup.py": "", "train.py": "" });
    const keys: unknown[] = [];
    const changes = async (change: () => void, torchVersion?: string) => {
      change();
      keys.push((await writeRecipe(config({ requirements: "a.txt", torchVersion })))?.key);
      return keys.at(-1) !== keys.at(-2);
    };
    await changes(() => {});
    expect(await changes(() => write({ "in/c.txt": "x<3" }))).toBe(true);
    expect(await changes(() => write({ "setup.py": "# new" }))).toBe(true);
    expect(await changes(() => write({ "train.py": "# new", "in/c.txt": "x<3  # why\r\n" }))).toBe(false);
    expect(await changes(() => vi.stubEnv("PIP_INDEX_URL", "http://me:one@127.0.0.1/simple"))).toBe(true);
    expect(await changes(() => vi.stubEnv("PIP_INDEX_URL", "http://me:two@127.0.0.1/simple"))).toBe(false);
    vi.stubEnv("PIP_CONSTRAINT", "limits.txt");
    await changes(() => write({ "limits.txt": "y<2" }));
    expect(await changes(() => write({ "limits.txt": "y<3" }))).toBe(true);
    expect(await changes(() => {}, "2.9")).toBe(true);
  });
});

describe("the search for Python", () => {
  test("prefers the one given, then the active environment, .venv and PATH, without asking the driver", async () => {
    const { provision, find, makeVenv } = await makeMachine();
    const found = async (options = {}) => (await provision(options, never)).torchVersion;
    expect(await find()).toBeUndefined();
    vi.stubEnv("PATH", `${await makeVenv("path", "2.8.0")}/bin`);
    vi.stubEnv("VIRTUAL_ENV", await makeVenv("no torch"));
    expect(await found()).toBe("2.8.0");
    await makeVenv(".venv", "2.9.0");
    expect(await found()).toBe("2.9.0");
    vi.stubEnv("CONDA_PREFIX", await makeVenv("conda", "2.10.0"));
    expect(await found()).toBe("2.10.0");
    expect(await found({ torchVersion: "2.8" })).toBe("2.8.0");
    expect(await found({ python: "path" })).toBe("2.8.0");
    expect(await found({ python: ".venv/bin/python" })).toBe("2.9.0");
  });

  test("explains a Python that is missing, lacks torch or has the wrong one", async () => {
    const { provision, makeVenv } = await makeMachine();
    await makeVenv(".venv", "2.7.1");
    await expect(provision({ python: "nowhere" })).rejects.toEqual(
      new UsageError("python nowhere was not found, or is not a program."),
    );
    await expect(provision({ python: "python3" })).rejects.toThrow("has no torch");
    await expect(provision({ python: ".venv", torchVersion: "2.9" })).rejects.toThrow(
      "has torch 2.7.1, but torch-version",
    );
    await expect(provision()).rejects.toMatchObject({ causeId: "torch_too_old" });
    vi.stubEnv("PATH", "");
    await expect(provision({ workingDirectory: "/" })).rejects.toMatchObject({ causeId: "python_not_found" });
  });
});

test("pip installs CPU wheels and the project once, and the checkout's current code is imported", async () => {
  const { provision, find, project, write, installs } = await makeMachine();
  write({
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "wheels"\nbackend-path = ["."]',
    "wheels.py": fs.readFileSync(WHEELS),
    "lib/project/__init__.py": "from ._version import version\ncode = 'old'",
    "requirements.txt": "-c limits.txt\r\n-e .[train]\r\n",
    "limits.txt": "extra<2",
  });
  const options = { requirements: "requirements.txt" };
  const tree = fs.readdirSync(project, { recursive: true });
  const { python, torchVersion } = await provision(options);
  expect(torchVersion).toBe("2.10.0+cpu");
  expect(fs.readdirSync(project, { recursive: true })).toEqual(tree);

  write({ "lib/project/__init__.py": "from ._version import version\ncode = 'new'" });
  expect([(await provision(options)).python, (await find(options))?.python, installs()]).toEqual([python, python, 1]);
  const facts =
    "(p := __import__('project')).code, p.version, p.__file__, *(__import__(m).__version__ for m in ('extra', 'numpy'))";
  expect(await evaluate(python, facts)).toBe(`new generated ${project}/lib/project/__init__.py 1.0 2.0`);
}, 60_000);
