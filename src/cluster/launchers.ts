// Reads from the environment which rank a launcher has made of this process.
import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { UsageError } from "../errors.ts";

type Variables = Record<string, string | undefined>;

export interface Place {
  launcher: string;
  rank: number;
  worldSize: number;
  localRank: number;
  /** Rank 0's machine; loopback when the launcher says that there is only one. Undefined if nothing names it. */
  master?: string;
  /** Where rank 0 listens for the other ranks' commands. */
  port: number;
  /** Tells this job from others of the same user. */
  job: string;
  /** The variables that were read, for `doctor`. */
  shown: string[];
}

interface Launcher {
  name: string;
  rank: string;
  size: string;
  /** The first that is set counts. */
  localRank: string[];
  localSize?: string[];
  /** Variables that are the same on every rank of a job, and differ between jobs. */
  ids: string[];
  /** Any further proof that this launcher started this process. */
  started?: (env: Variables) => unknown;
}

/** With this variable set, the command prints STARTED, so that whoever ran the launcher knows that it got that far. */
export const ANNOUNCE = "DDP_REGRESSION_ANNOUNCE";
export const STARTED = "A rank of ddp-regression has started.";

/** Slurm numbers its batch, extern and interactive steps from here up. */
const FIRST_SPECIAL_STEP = 0xfffffff0;

// Innermost first: torchrun may run under mpirun or srun, and mpirun starts its daemons with srun.
const LAUNCHERS: Launcher[] = [
  {
    name: "torchrun",
    rank: "RANK",
    size: "WORLD_SIZE",
    localRank: ["LOCAL_RANK"],
    localSize: ["LOCAL_WORLD_SIZE"],
    ids: ["MASTER_PORT"],
    started: (env) => env.MASTER_ADDR && env.MASTER_PORT,
  },
  {
    name: "Open MPI",
    rank: "OMPI_COMM_WORLD_RANK",
    size: "OMPI_COMM_WORLD_SIZE",
    localRank: ["OMPI_COMM_WORLD_LOCAL_RANK"],
    localSize: ["OMPI_COMM_WORLD_LOCAL_SIZE"],
    ids: ["PMIX_NAMESPACE"],
  },
  {
    name: "MPICH",
    rank: "PMI_RANK",
    size: "PMI_SIZE",
    localRank: ["MPI_LOCALRANKID", "PMI_LOCAL_RANK"],
    localSize: ["MPI_LOCALNRANKS", "PMI_LOCAL_SIZE"],
    ids: [],
    // srun --mpi=pmi2 sets PMI_RANK too.
    started: (env) => env.MPI_LOCALRANKID ?? !env.SLURM_STEP_ID,
  },
  {
    name: "srun",
    rank: "SLURM_PROCID",
    size: "SLURM_STEP_NUM_TASKS",
    localRank: ["SLURM_LOCALID"],
    ids: ["SLURM_JOB_ID", "SLURM_STEP_ID"],
    // A batch script has a SLURM_PROCID but no step, and a shell from srun --pty runs commands on task 0 alone.
    started: (env) => Number(env.SLURM_STEP_ID) < FIRST_SPECIAL_STEP && !env.SLURM_PTY_PORT,
  },
];

/** Below the ports that Linux hands to outgoing connections. */
const PORTS = { first: 20_000, count: 9000 };

/** The first name of a Slurm host list such as `gpu[07-09,12],login1`. */
export function firstHost(list: string): string {
  return list.replace(/\[(\d+)[^\]]*\]/g, "$1").split(",")[0] ?? list;
}

function firstMachine(env: Variables, launcher: Launcher): string | undefined {
  // mpirun starts its daemons with a step that leaves out its own machine, where rank 0 runs.
  const list = (launcher.name === "srun" ? env.SLURM_STEP_NODELIST : undefined) ?? env.SLURM_JOB_NODELIST;
  if (list) return firstHost(list);
  if (!env.PBS_NODEFILE || !existsSync(env.PBS_NODEFILE)) return undefined;
  return readFileSync(env.PBS_NODEFILE, "utf8").trim().split(/\s/)[0];
}

function readNumber(env: Variables, name: string, least: number, most: number): number {
  const value = Number(env[name]);
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw new UsageError(`${name} must be a whole number from ${least} to ${most}, not ${JSON.stringify(env[name])}.`);
}

function findPort(env: Variables, launcher: Launcher, job: string): number {
  if (env.DDP_REGRESSION_PORT) return readNumber(env, "DDP_REGRESSION_PORT", 1, 65_535);
  // torchrun's own store holds MASTER_PORT, and people give the next one to their next job.
  if (env.MASTER_PORT && launcher.name !== "torchrun") return readNumber(env, "MASTER_PORT", 1, 65_535);
  return PORTS.first + (createHash("sha256").update(job).digest().readUInt32BE() % PORTS.count);
}

/** Undefined unless a launcher started this process as one of several. */
export function findPlace(env: Variables): Place | undefined {
  const launcher = LAUNCHERS.find(({ rank, size, started }) => env[rank] && env[size] && (!started || started(env)));
  if (!launcher) return undefined;
  const worldSize = readNumber(env, launcher.size, 1, 256);
  if (worldSize === 1) return undefined;
  const [localRank, localSize] = [launcher.localRank, launcher.localSize].map((names) =>
    names?.find((name) => env[name]),
  );
  const oneMachine = launcher.localSize ? Number(env[localSize ?? ""]) === worldSize : env.SLURM_STEP_NUM_NODES === "1";
  // MPICH gives a job no id. On one machine its folder is the next best thing.
  const job = launcher.ids.map((name) => env[name]).join(" ") || (oneMachine ? process.cwd() : "");
  const names = [launcher.rank, launcher.size, ...launcher.localRank, "MASTER_ADDR", "MASTER_PORT"];
  return {
    launcher: launcher.name,
    rank: readNumber(env, launcher.rank, 0, worldSize - 1),
    worldSize,
    localRank: localRank ? readNumber(env, localRank, 0, worldSize - 1) : 0,
    master: oneMachine ? "127.0.0.1" : env.MASTER_ADDR?.trim() || firstMachine(env, launcher),
    port: findPort(env, launcher, job),
    job,
    shown: names.filter((name) => env[name]).map((name) => `${name}=${env[name]}`),
  };
}
