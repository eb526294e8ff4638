// Real launchers, in network namespaces that hold them to their own addresses. Creating those takes root.
import { existsSync, globSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { CLI, PYTHON, until } from "../support/cli.ts";
import { createJob, rowsOf, verdictsOf } from "../support/job.ts";
import { ADDRESSES, createMachines, createNamespace, type Namespace, NOBODY } from "../support/namespaces.ts";
import { startSlurm } from "../support/slurm.ts";

const unprivileged = process.getuid?.() !== 0;
const TORCHRUN = [PYTHON, "-m", "torch.distributed.run"];
const OPEN_MPI = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "2"];
const BOTH = ["check", "ddp_case.py", "unsynced.py"];
const reports = (output: string) => output.match(/^(\S+ )?(Passed|Failed|Runner error):/gm)?.length ?? 0;

describe.skipIf(unprivileged)("on one machine", () => {
  let machine: Namespace;
  let slurm: Awaited<ReturnType<typeof startSlurm>>;
  beforeAll(async () => {
    machine = createNamespace();
    slurm = await startSlurm(machine);
  });
  afterAll(async () => {
    await slurm?.stop();
    machine?.remove();
  });

  test.each([
    ["Open MPI", OPEN_MPI],
    ["MPICH", ["mpiexec.mpich", "-n", "3"]],
    ["srun", ["srun", "-n", "2"]],
  ])("%s: a right case passes, a wrong one fails, and rank 0 reports once", async (name, launcher) => {
    const job = createJob();
    const { all, exitCode } = await job.start([...machine.enter, ...launcher, ...job.command(...BOTH)], slurm.env);
    expect(verdictsOf(job.report()), all).toEqual(["pass", "gradient_not_synced"]);
    expect(job.report().checks[1].notes).toContain(`${name} started ${launcher.at(-1)} ranks on 1 machine.`);
    expect([reports(all), exitCode]).toEqual([1, 1]);
  });

  test("a batch script's own variables start no job", async () => {
    const job = createJob();
    const wrapped = job.command("check", "ddp_case.py").join(" ");
    await job.start([...machine.enter, "sbatch", "--ntasks=3", "--wrap", wrapped], slurm.env);
    const queue = () => job.start([...machine.enter, "squeue", "--noheader"], slurm.env);
    await vi.waitUntil(async () => (await queue()).stdout === "", { timeout: 120_000, interval: 500 });
    expect(job.report().checks[1]).toMatchObject({ status: "pass", ranks: 2 });
  });

  // The scripts run as they are, but this Slurm has no GPUs to request, and PBS is only its variables.
  test.each([
    ["Slurm", ["salloc", "--ntasks=2", "bash", "cluster/slurm.sbatch", "ddp_case.py"], "srun"],
    ["PBS", ["bash", "cluster/pbs.sh"], "MPICH"],
  ])("the %s example passes", async (_, words, launcher) => {
    const job = createJob();
    const program = (name: string, line: string) =>
      writeFileSync(join(job.cwd, name), `#!/bin/sh\n${line}\n`, { mode: 0o755 });
    program("ddp-regression", `exec "${process.execPath}" "${CLI}" "$@" --python "${PYTHON}"`);
    program("mpiexec", 'exec mpiexec.mpich "$@"');
    writeFileSync(join(job.cwd, "nodes"), "localhost\nlocalhost\n");
    const pbs = { PBS_O_WORKDIR: job.cwd, PBS_NODEFILE: "nodes", PBS_JOBID: "7", CASE: "ddp_case.py" };
    const env = { ...slurm.env, ...pbs, PATH: `${job.cwd}:${process.env.PATH}` };
    const { all, exitCode } = await job.start([...machine.enter, ...words], env);
    expect([reports(all), exitCode], all).toEqual([2, 0]);
    expect(all).toContain(`${launcher} started 2 ranks`);
  });

  test.each([
    ["torchrun", [...TORCHRUN, "--master-addr=127.0.0.1", "--nproc-per-node=2"]],
    ["srun", ["srun", "-n", "2"]],
  ])("the launcher option starts %s, and reads the report and the logs back", async (_, launcher) => {
    const job = createJob();
    const command = job.command(...BOTH, "--launcher", launcher.join(" "), "--results", "out");
    const { all, exitCode } = await job.start([...machine.enter, ...command], slurm.env);
    expect(verdictsOf(job.report()), all).toEqual(["pass", "gradient_not_synced"]);
    expect([reports(all), exitCode]).toEqual([1, 1]);
    expect(existsSync(join(job.cwd, "out/logs/case-2/rank-1.log"))).toBe(true);
    expect(readdirSync(job.cwd).filter((name) => name.startsWith(".ddp"))).toEqual([]);
  });
});

describe.skipIf(unprivileged)("on two machines", () => {
  function setUp() {
    const machines = createMachines();
    onTestFinished(() => {
      for (const machine of machines) machine.remove();
    });
    const job = createJob();
    const torchrun = (words: string[], env = {}, perMachine = 1) =>
      machines.map((machine, index) => {
        const flags = ["--nnodes=2", `--node-rank=${index}`, `--master-addr=${ADDRESSES[0]}`, "--no-python"];
        const launcher = [...TORCHRUN, `--nproc-per-node=${perMachine}`, ...flags];
        return job.start([...machine.enter, ...launcher, ...job.command(...words)], env);
      });
    return { machines, job, torchrun };
  }

  test("torchrun: a right case passes, and wrong ones fail with their causes", async () => {
    const { job, torchrun } = setUp();
    const [first, second] = await Promise.all(torchrun([...BOTH, "crash.py", "--device", "cpu"], {}, 2));
    expect(verdictsOf(job.report()), first.all).toEqual(["pass", "gradient_not_synced", "rank_crashed"]);
    const [native, passed, , crashed] = job.report().checks;
    expect(native.notes.join()).toContain("2 of 2 passed");
    expect(passed.notes).toContain("torchrun started 4 ranks on 2 machines.");
    expect(crashed.findings[0].ranks).toEqual([1, 2, 3]);
    expect([reports(first.all), reports(second.all)]).toEqual([1, 0]);
    expect(second.all).toMatch(/exitcode *: 1\b/);
  });

  test("a script passes, reads what another machine's rank wrote, and leaves no file", async () => {
    const { job, torchrun } = setUp();
    const [first] = await Promise.all(torchrun(["check", "--script", "handover.py"]));
    expect(verdictsOf(job.report()), first.all).toEqual(["pass"]);
    expect(existsSync(join(job.cwd, "prepared.txt"))).toBe(false);
    expect(readdirSync(join(job.cwd, "home/.cache")).filter((name) => name.includes("overlay"))).toEqual([]);
  });

  test("doctor tries Gloo and the frameworks across the machines", async () => {
    const { job, torchrun } = setUp();
    const [first] = await Promise.all(torchrun(["doctor"], { GLOO_SOCKET_IFNAME: "fabric0" }));
    expect(job.report()?.status, first.all).toBe("pass");
    const rows = rowsOf(job.report());
    expect(rows.Gloo.value).toBe("all-reduce is right on 2 ranks");
    expect(rows.Master.value).toContain("from 2 machines");
    for (const name of ["Accelerate", "Lightning"]) expect(["ok", "skipped"]).toContain(rows[name].status);
  });

  test.each([
    ["ib7", /names no interface that is up. There are: .*fabric0/],
    ["island0", /no way to rank \d .* on its interface island0/],
    ["lo", /no way to rank \d .* on its interface lo/],
  ])("the wrong interface %s is named", async (name, message) => {
    const { job, torchrun } = setUp();
    await Promise.all(torchrun(["check", "ddp_case.py", "--timeout", "60"], { GLOO_SOCKET_IFNAME: name }));
    expect(job.report().checks).toMatchObject([
      { status: "error", findings: [{ cause: "wrong_socket_interface", message: expect.stringMatching(message) }] },
    ]);
  });

  test("an unreachable master is named by the rank that cannot reach it, and by rank 0", async () => {
    const { machines, job } = setUp();
    const ranks = machines.map((machine, rank) => {
      const env = { OMPI_COMM_WORLD_RANK: `${rank}`, OMPI_COMM_WORLD_SIZE: "2", MASTER_ADDR: NOBODY };
      return job.start([...machine.enter, ...job.command("check", "ddp_case.py", "--timeout", "10")], env);
    });
    const [first, second] = await Promise.all(ranks);
    expect(first.all).toContain(`Rank 1 of 2 did not reach rank 0 at ${NOBODY}`);
    expect(second.all).toContain(`Rank 0 was not reached at ${NOBODY}`);
    expect([first.exitCode, second.exitCode, ...verdictsOf(job.report())]).toEqual([3, 3, "master_unreachable"]);
  });

  test("the launcher option names a master that torchrun itself cannot reach", async () => {
    const { machines, job } = setUp();
    const launcher = [...TORCHRUN, "--nnodes=2", "--node-rank=1", `--master-addr=${NOBODY}`].join(" ");
    const command = job.command("check", "ddp_case.py", "--timeout", "20", "--launcher", launcher);
    const { all } = await job.start([...machines[1].enter, ...command]);
    expect(verdictsOf(job.report()), all).toEqual(["master_unreachable"]);
  });

  test.each([
    ["that joins the commands", "fabric0", ["resume"]],
    ["that only Gloo uses", "data0", ["resume"]],
    ["that only Gloo uses, even if ranks then crash,", "data0", ["crash", "resume"]],
  ])("a cut in the link %s is named, and nothing is left running", async (_, link, signals) => {
    const { machines, job, torchrun } = setUp();
    machines[0].ip("link", "add", "data0", "type", "veth", "peer", "name", "data0", "netns", machines[1].name);
    machines.forEach((machine, index) => {
      machine.ip("address", "add", `10.79.0.${index + 1}/24`, "dev", "data0");
      machine.ip("link", "set", "data0", "up");
    });
    const ranks = torchrun(["check", "pause.py", "--timeout", "30"], { GLOO_SOCKET_IFNAME: link });
    await until(() => globSync(`${job.temporary}/*/*/t/paused`).length === 2);
    machines[1].ip("link", "set", link, "down");
    for (const name of signals) writeFileSync(join(job.cwd, name), "");
    const [first, second] = await Promise.all(ranks);
    expect(verdictsOf(job.report()), first.all).toEqual(["link_lost"]);
    expect(job.report().status).toBe("error");
    expect(second.failed).toBe(true);
    expect(machines.flatMap((machine) => machine.processes())).toEqual([]);
  });
});
