import type { FileChange, Launcher } from "../config/script.ts";

/** What a verdict may change between one probe and the next. */
export interface Settings {
  ranks: number;
  steps: number;
  /** The ranks only time their steps, and nothing is compared. */
  timed?: boolean;
  /** Null leaves it to the case's `BATCH_SIZE`, then to `defaultBatchSize`. */
  batchSize: number | null;
  defaultBatchSize: number;
  seed: number;
  /** Autocast is off, and narrower types are widened, in any precision but `as_written`. */
  precision: "as_written" | "float32" | "float64";
  /** Replaces BatchNorm by a normalisation that mixes no samples. */
  perSampleNorm: boolean;
  /** Factor on every backward pass. A tiny one keeps gradients below any clipping threshold. */
  backwardScale: number;
  /** On a CPU, tells the user's own code that CUDA is available, so that it takes the path it takes on GPUs. */
  pretendCuda: boolean;
  /**
   * The order of a set of strings. With `apart`, the other ranks differ from rank 0, as separate processes do. That and
   * `alike` hold in the file that builds the set; to rewrite every file is slow.
   */
  sets: "as_written" | "alike" | "apart" | "apart_in_every_file";
  /** Every rank's tensors go to the reference, not only rank 0's. */
  everyRank: boolean;
  /** The script is known to start its own processes, so it runs as their one parent would until it does. */
  spawns: boolean;
  /** The reference's gradient: over the whole batch, with the ranks' sample weights, or averaged over shards. */
  reference: "whole" | "reweighed" | "per_shard";
  referenceScale: number;
  /** In a case's steps, a tensor that is created without a device goes to the rank's GPU. */
  defaultDevice: boolean;
  /** Paths that the subject must not find, each with the entries beside it whose names differ only in digits. */
  hiddenPaths: string[];
}

/** One request to the worker: run this subject with these settings, and measure. */
export interface Probe extends Settings {
  kind: "case" | "script";
  /** A file, or a module's name if `module`. */
  target: string;
  module: boolean;
  args: string[];
  env: Record<string, string>;
  launcher: Launcher;
  workingDirectory: string;
  fileChanges: FileChange[];
  requireIsolation: boolean;
  writableHosts: string[];
  device: "cpu" | "cuda";
  backend: "gloo" | "nccl";
  gpuCount: number;
  /** A GPU in exclusive mode admits only the rank's process. */
  referenceOnCpu: boolean;
  /** Imports torch's compiler, which takes a second. Without it, a process that needs it says so and stops. */
  compiler: boolean;
  rankEnv: Record<string, string>[];
  /** On parameters, by dtype. */
  tolerances: Record<string, { rtol: number; atol: number }>;
}

/** Loopback ports of the ranks' store, and of the reference. */
export interface Ports {
  store: number;
  reference: number;
}

/** Under a launcher, the one rank that a parent forks. Rank 0's also forks the reference, and binds the ports itself. */
interface Share {
  rank: number;
  token: string;
  ports: Ports | null;
  /** Where a script's writes go, so that ranks of other parents can read them. */
  overlay: string | null;
}

export type Request = { type: "start"; probe: Probe; share?: Share } | { type: "stop" };
