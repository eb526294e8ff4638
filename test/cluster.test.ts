import { once } from "node:events";
import { existsSync, readdirSync, statSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { openPort, selectInterface, tryPort } from "../src/cluster/interfaces.ts";
import { launcherWords } from "../src/cluster/launch.ts";
import { findPlace, firstHost } from "../src/cluster/launchers.ts";
import { placeSeats } from "../src/cluster/placement.ts";
import { until } from "./support/cli.ts";
import { createJob, verdictsOf } from "./support/job.ts";

const TORCHRUN = { RANK: "1", WORLD_SIZE: "4", LOCAL_RANK: "1", MASTER_ADDR: "n1", MASTER_PORT: "29500" };
const BATCH = { SLURM_JOB_ID: "7", SLURM_PROCID: "0", SLURM_NTASKS: "8", SLURM_JOB_NODELIST: "gpu[07-08]" };
const STEP = { ...BATCH, SLURM_STEP_ID: "0", SLURM_STEP_NUM_TASKS: "8", SLURM_PROCID: "5", SLURM_LOCALID: "1" };
const OPEN_MPI = { OMPI_COMM_WORLD_RANK: "2", OMPI_COMM_WORLD_SIZE: "3" };

describe("the rank that the environment names", () => {
  test.each([
    [TORCHRUN, { launcher: "torchrun", rank: 1, worldSize: 4, master: "n1" }],
    [
      { ...STEP, ...TORCHRUN },
      { launcher: "torchrun", rank: 1, worldSize: 4 },
    ],
    [{ ...TORCHRUN, LOCAL_WORLD_SIZE: "4" }, { master: "127.0.0.1" }],
    [STEP, { launcher: "srun", rank: 5, worldSize: 8, localRank: 1, master: "gpu07" }],
    [{ ...STEP, PMI_RANK: "5", PMI_SIZE: "8" }, { launcher: "srun" }],
    [
      { ...STEP, RANK: "0" },
      { launcher: "srun", rank: 5 },
    ],
    [
      { ...STEP, ...OPEN_MPI, SLURM_JOB_NODELIST: "gpu[06-08]" },
      { launcher: "Open MPI", rank: 2, master: "gpu06" },
    ],
    [{ PMI_RANK: "3", PMI_SIZE: "4", PMI_LOCAL_RANK: "1", PMI_LOCAL_SIZE: "2" }, { localRank: 1 }],
    [
      { PMI_RANK: "0", PMI_SIZE: "2", MASTER_ADDR: " n2 ", MASTER_PORT: "1234" },
      { launcher: "MPICH", master: "n2", port: 1234 },
    ],
  ])("%j", (env, place) => {
    expect(findPlace(env)).toMatchObject(place);
  });

  test.each([
    ["a stray RANK", { RANK: "3", WORLD_SIZE: "4" }],
    ["a batch script", BATCH],
    ["salloc's shell", { ...STEP, SLURM_STEP_ID: "4294967290" }],
    ["a shell from srun --pty", { ...STEP, SLURM_PTY_PORT: "4000" }],
    ["one process of torchrun inside a step", { ...STEP, ...TORCHRUN, RANK: "0", WORLD_SIZE: "1" }],
  ])("%s is no job", (_, env) => {
    expect(findPlace(env)).toBeUndefined();
  });

  test("ranks of one job agree on a port, which is not torchrun's own or the next job's", () => {
    const port = (env: object) => findPlace({ ...TORCHRUN, ...env })?.port;
    expect(port({ RANK: "0" })).toBe(port({ RANK: "3" }));
    expect([29_500, 29_501, port({ MASTER_PORT: "29501" })]).not.toContain(port({}));
    expect(port({ DDP_REGRESSION_PORT: "4100" })).toBe(4100);
  });

  test("a rank outside the world is refused", () => {
    expect(() => findPlace({ ...TORCHRUN, RANK: "4" })).toThrow('RANK must be a whole number from 0 to 3, not "4".');
  });

  test("the first host of any Slurm list is found", async () => {
    const [word, digits] = [fc.stringMatching(/^[a-z][a-z-]{0,5}$/), fc.stringMatching(/^\d{1,3}$/)];
    const property = fc.property(word, digits, word, fc.constantFrom("", "-999", ",998-999"), (a, first, b, rest) => {
      expect(firstHost(`${a}[${first}${rest}]${b}[${first}${rest}],login[1-2]`)).toBe(`${a}${first}${b}${first}`);
    });
    await fc.assert(property, { seed: 6 });
  });
});

test.each([
  ["gloo", "ib0", "ib0"],
  ["gloo", "ib", undefined],
  ["gloo", "ib0,ib9", undefined],
  ["nccl", "en,ib", "ib0"],
  ["nccl", "=ib", undefined],
  ["nccl", "^lo,docker", "ib0"],
  ["nccl", "^=lo", "docker0"],
] as const)("%s reads the interface setting %s as %s", (backend, setting, name) => {
  const interfaces = ["lo", "docker0", "ib0"].map((name) => ({ name, address: "" }));
  expect(selectInterface(backend, setting, interfaces)?.name).toBe(name);
});

test("torchrun is told not to run Node as Python, and variables may lead the launcher", () => {
  expect(launcherWords("srun torchrun --nnodes 2")).toEqual(["srun", "torchrun", "--nnodes", "2", "--no-python"]);
  expect(launcherWords("A=1 mpirun -n 2")).toEqual(["env", "A=1", "mpirun", "-n", "2"]);
});

describe("ranks on machines with GPUs", () => {
  const gpu = { name: "T4", computeCapability: 7.5, memoryBytes: 1 };
  const seat = (address: string, gpus: number, visible?: string) => ({
    name: address,
    address,
    visible,
    machine: { gpus: Array(gpus).fill(gpu) },
  });
  const place = (...seats: ReturnType<typeof seat>[]) => placeSeats({ backend: "auto" }, "srun", seats);

  test("use NCCL when each has its own, and Gloo when they share", () => {
    const spread = place(seat("a", 2), seat("b", 2), seat("a", 2), seat("b", 2));
    expect(spread).toMatchObject({ backend: "nccl", label: "4 × T4" });
    expect(spread.rankEnv.map(({ GROUP_RANK, LOCAL_RANK }) => `${GROUP_RANK}.${LOCAL_RANK}`)).toEqual([
      "0.0",
      "1.0",
      "0.1",
      "1.1",
    ]);
    expect(place(seat("a", 1, "0"), seat("a", 1, "1")).backend).toBe("nccl");
    expect(place(seat("a", 1), seat("a", 1)).backend).toBe("gloo");
  });

  test("are refused when only some have one", () => {
    expect(() => place(seat("a", 1), seat("b", 0))).toThrow("b has none");
  });
});

describe("real ranks on loopback", () => {
  async function setUp() {
    const job = createJob();
    const { server, port } = await openPort("127.0.0.1");
    server.close();
    const start = (rank: number, words: string[], env = {}) =>
      job.start(job.command(...words), {
        OMPI_COMM_WORLD_RANK: `${rank}`,
        OMPI_COMM_WORLD_SIZE: "2",
        OMPI_COMM_WORLD_LOCAL_SIZE: "2",
        MASTER_PORT: `${port}`,
        ...env,
      });
    return { job, port, start };
  }

  test("rank 0 reports once, both exit with its code, and strangers change nothing", async () => {
    const { job, port, start } = await setUp();
    const words = ["check", "ddp_case.py", "unsynced.py"];
    const leader = start(0, words);
    await vi.waitUntil(async () => !(await tryPort("127.0.0.1", port, 1)), 60_000);
    const stranger = connect(port, "127.0.0.1").on("error", () => undefined);
    stranger.resume().write('{"id":0,"name":"hello","argument":{"rank":1}}\n');
    await once(stranger, "close");
    const impostor = await start(1, words, { DDP_REGRESSION_KEY: "not the key of this job" });
    expect([impostor.exitCode, ...verdictsOf(job.report())]).toEqual([3, "cluster_key"]);

    const [first, second] = await Promise.all([leader, start(1, words)]);
    expect(verdictsOf(job.report()), first.all).toEqual(["pass", "gradient_not_synced"]);
    expect([first.exitCode, second.exitCode, second.stdout]).toEqual([1, 1, ""]);
    expect(statSync(join(job.cwd, "home/.config/ddp-regression/key")).mode & 0o777).toBe(0o600);
  });

  test("a rank whose command is killed in a step is named, and cleans up", async () => {
    const { job, start } = await setUp();
    const [leader, other] = [0, 1].map((rank) => start(rank, ["check", "pause.py"]));
    await until(() => existsSync(join(job.cwd, "paused1")));
    other.kill("SIGKILL");
    expect([(await leader).exitCode, ...verdictsOf(job.report())]).toEqual([3, "link_lost"]);
    expect(await until(() => readdirSync(job.temporary).length === 0, 20)).toBe(true);
  });

  test("a rank that finds no rank 0 says so itself", async () => {
    const { job, start } = await setUp();
    const { exitCode } = await start(1, ["check", "--timeout", "1"]);
    expect([exitCode, job.report().checks[0].findings[0].cause]).toEqual([3, "master_unreachable"]);
  });

  test("ranks must agree with the launcher", async () => {
    const { start } = await setUp();
    const { exitCode, stderr } = await start(0, ["check", "--ranks", "4"]);
    expect([exitCode, stderr]).toEqual([2, "ddp-regression: ranks is 4, but Open MPI started 2. Drop ranks."]);
  });

  test("a launcher that is missing, or fails, is named", async () => {
    const job = createJob();
    const missing = await job.start(job.command("check", "--launcher", "no-such-launcher -n 2"));
    expect([missing.exitCode, missing.stderr]).toEqual([2, "ddp-regression: launcher no-such-launcher was not found."]);
    await job.start(job.command("check", "ddp_case.py", "--launcher", "sh -c 'echo no slots; exit 9'"));
    expect(job.report().checks[0].findings).toMatchObject([{ cause: "launcher_failed", detail: "no slots" }]);
  });
});
