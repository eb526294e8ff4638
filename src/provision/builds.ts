// Which build of torch fits this machine, and where to get it.
import { readFileSync } from "node:fs";
import { globSync } from "tinyglobby";
import { RunnerError } from "../errors.ts";
import type { Machine } from "./gpus.ts";
import { reachTorchIndex } from "./indexes.ts";

/**
 * A driver runs every build of its own major CUDA version, and older ones. No supported torch is built for CUDA 11.
 * CUDA 13 builds have kernels from compute capability 7.5, PyPI's CUDA 12.8 builds from 7.0, and CUDA 12.6 builds from
 * 5.0 to 9.0.
 */
export const BUILDS = ["cuda13", "cuda12", "cuda12-blackwell", "cuda12-pascal", "cpu"] as const;
export type Build = (typeof BUILDS)[number];

export function buildFor({ gpus, driverCudaVersion = 0 }: Machine): Build {
  if (gpus.length === 0 || driverCudaVersion < 12_000) return "cpu";
  const capabilities = gpus.map(({ computeCapability }) => computeCapability);
  if (Math.min(...capabilities) < 7) return "cuda12-pascal";
  if (driverCudaVersion >= 13_000 && Math.min(...capabilities) >= 7.5) return "cuda13";
  return Math.max(...capabilities) >= 10 ? "cuda12-blackwell" : "cuda12";
}

const TORCH_INDEXES = { cuda12: "cu126", "cuda12-blackwell": "cu128", "cuda12-pascal": "cu126", cpu: "cpu" };

/** One way to get the wanted build: a bound on torch's version, and an index beside the default one. */
interface Source {
  bound?: string;
  index?: string;
}

/** The sources to try, best first. `ownIndex` says that the user has chosen where packages come from. */
export async function* sourcesOf(build: Build, ownIndex: boolean, signal: AbortSignal): AsyncGenerator<Source> {
  if (build === "cuda13") return yield {};
  // PyPI's wheels are built for CUDA 12.8 up to torch 2.10, and for CUDA 13 after it.
  if (build === "cuda12" || build === "cuda12-blackwell") yield { bound: "<2.11" };
  if (ownIndex) return yield {};
  const index = await reachTorchIndex(TORCH_INDEXES[build], signal);
  // At an equal version, the index's 2.9.0+cpu outranks PyPI's 2.9.0.
  if (index) yield { bound: `<=${index.newest}`, index: index.url };
  // The default index's wheels are far larger, but run without a GPU too.
  if (build === "cpu") yield {};
  // Nothing that is in reach has kernels for this GPU, so the check will fall back to the CPU and say why.
  if (build === "cuda12-pascal" && !index) yield { bound: "<2.11" };
}

export function requireDriverFits(environment: string, build: Build): void {
  const [file] = globSync("lib/*/site-packages/torch/version.py", { cwd: environment, absolute: true });
  const cuda = file && /^cuda\b.*= *['"]([\d.]+)/m.exec(readFileSync(file, "utf8"))?.[1];
  if (cuda && build.startsWith("cuda12") && Number.parseInt(cuda, 10) > 12) {
    throw new RunnerError("torch_build_too_new", `torch is built for CUDA ${cuda}; this driver or GPU needs CUDA 12.`);
  }
}
