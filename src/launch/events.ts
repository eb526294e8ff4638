// What the PyTorch worker sends: one JSON object a line, on a descriptor of its own.
import * as z from "zod/mini";
import { measured } from "./messages.ts";

const site = z.nullable(z.object({ file: z.string(), line: z.int(), function: z.string() }));
const names = z.array(z.string());
const summaries = z.record(z.string(), z.object({ digest: z.number(), norm: measured }));

/** One reduction to a scalar within a loss. */
const term = z.object({
  name: z.string(),
  site,
  reduction: z.enum(["mean", "sum", "other"]),
  value: z.nullable(z.number()),
  /** Items reduced. For a sum the candidates: items that count, elements, rows. */
  counts: z.array(measured),
  /** Constants that it was multiplied by on the way to the loss. */
  factors: z.array(measured),
  /** The gradient that it received, without any loss scale. */
  coefficient: measured,
});

const backward = z.object({
  site,
  terms: z.array(term),
  /** It followed a forward pass under DDP's `no_sync`. */
  deferred: z.optional(z.boolean()),
  /** Its gradient was cleared before any optimizer used it. */
  erased: z.optional(z.boolean()),
  /** It reached no parameter, only inputs or detached features, and so also counts as erased. */
  empty: z.optional(z.boolean()),
  /** Another optimizer has already stepped on it. */
  spent: z.optional(z.boolean()),
  /** In a script: the kinds of model called since the last pass, and a digest of the inputs that it reached. */
  models: z.optional(names),
  batch: z.nullish(z.number()),
  /** In a script: a loader had given a batch by then. */
  fed: z.optional(z.boolean()),
  /** Its loss used features from other ranks, whose gradient was sent back, was cut off, or was never wanted. */
  gathered: z.nullish(z.enum(["returned", "cut", "constant"])),
});

/** One call of `optimizer.step()`, and what led up to it. */
const update = z.object({
  site,
  /** GradScaler found an overflow and left the weights alone. */
  skipped: z.boolean(),
  learningRates: z.array(measured),
  lossScale: measured,
  backwards: z.array(backward),
  /** A projection of the gradient that this rank computed by itself. */
  localPrint: z.array(measured),
  /** Tensors whose gradient still held what an earlier update had used. */
  stale: names,
  /** Tensors that DDP waits for, and that got no gradient. */
  unused: names,
  /** Calls of `clip_grad_norm_`. One is `final` if no backward pass came after it. */
  clips: z.array(z.object({ site, limit: measured, norm: measured, tensors: names, final: z.boolean() })),
});

/** One pass over a script's training loader. */
const epoch = z.object({
  number: z.int(),
  site,
  batches: z.nullable(z.number()),
  /** Digest of the order of samples; null for an iterable data set. */
  order: z.nullable(z.number()),
  shuffles: z.boolean(),
  /** The script asks for each batch, where a loop over the loader would end with it. */
  onDemand: z.boolean(),
  /** Batches that the script has taken so far. */
  fetched: z.int(),
  /** The loader has said that it has no more. */
  exhausted: z.boolean(),
  /** It follows one that we cut short, in a script that may count steps to know when an epoch ends. */
  counted: z.boolean(),
});

const step = z.object({
  step: z.int(),
  /** Of a case's global batch. */
  batchDigest: z.optional(z.number()),
  updates: z.array(update),
  /** The most times that any one tensor was stepped. */
  updateCount: z.int(),
  /** As the optimizer received them. */
  gradients: summaries,
  /** After the step. */
  weights: summaries,
  script: z.optional(
    z.object({
      /** For each forward pass: a digest of its inputs, their sample count, and a digest of each leading sample. */
      inputs: z.array(z.object({ site, digest: z.number(), samples: z.number(), rows: z.array(z.number()) })),
      epoch: z.nullable(epoch),
      /** Norm of the gradient as the last backward pass left it, or as clipping by value found it. */
      unclippedNorm: measured,
      /** Of this rank's own gradient, folded. */
      localNorms: z.record(z.string(), measured),
      /** Where the script clipped while no gradient was waiting for a step. */
      idleClip: z.nullable(z.object({ site, limit: measured })),
      /** Tensors that got a gradient and that no optimizer holds. */
      unheld: names,
      /** Tensors that got a gradient and whose optimizer has never stepped. */
      unstepped: names,
    }),
  ),
});

/** L2 norms of the ranks' tensor, the reference's and their difference, and the dot product of the two. */
const distance = z.object({ actual: measured, expected: measured, dot: measured, error: measured });
/** The distance between two updates, and the worst element of the parameters that they lead to. */
const updateDistance = z.extend(distance, { largest: measured, share: measured, dtype: z.string() });

/** The ranks' and the reference's gradients as weighted sums of single samples' gradients. */
const fit = z.object({
  /** Relative difference between two runs of the reference on one batch. */
  repeatError: measured,
  parts: z.optional(
    z.object({
      unit: z.enum(["sample", "shard"]),
      expected: z.array(measured),
      actual: z.array(measured),
      rank: z.int(),
      dimensions: z.int(),
      /** The share of the reference's gradient that no weighted sum gives. */
      residual: measured,
    }),
  ),
});

const comparison = z.object({
  step: z.int(),
  ranks: z.array(
    z.object({ gradients: z.record(z.string(), distance), weights: z.optional(z.record(z.string(), updateDistance)) }),
  ),
  /** What a case's reference did itself. */
  own: z.optional(
    z.object({
      batchDigest: z.number(),
      updateCount: z.int(),
      learningRates: z.array(z.array(measured)),
      backwards: z.array(backward),
      /** It changed its gradient between backward and the optimizer, as clipping does. */
      altered: z.boolean(),
      fit: z.nullable(fit),
    }),
  ),
});

const call = z.object({
  group: z.string(),
  sequence: z.int(),
  operation: z.string(),
  elements: z.int(),
  dtype: z.string(),
  pending: z.boolean(),
  /** Called from Python, unlike those of DDP's reducer. */
  explicit: z.boolean(),
  site,
});

const collectives = z.object({
  /** The latest, oldest first. */
  calls: z.array(call),
  groups: z.record(z.string(), z.array(z.int())),
  /** Inside torch, and using no processor time. */
  blocked: z.boolean(),
  /** It will call no further collective. */
  finished: z.boolean(),
  site,
});

/** A script's training loader on one rank, once its steps are done. */
const loader = z.object({
  size: z.nullable(z.int()),
  /** Digest of a few samples of the underlying data set: ranks that agree index the same data. */
  print: z.nullable(z.number()),
  batchSize: z.int(),
  /** In an epoch; null for an endless sampler. */
  batches: z.nullable(z.number()),
  /** A sampler that deals the samples out among several ranks is in use. */
  dealt: z.boolean(),
});

/** Sample indices of the first epoch: on each rank, over all ranks, and in the data set. */
const indices = z.object({
  drawn: z.array(z.int()),
  distinct: z.array(z.int()),
  together: z.int(),
  available: z.nullable(z.int()),
});

/** A stretch of one phase. Every time is in milliseconds. */
const span = z.object({
  phase: z.enum(["data", "forward", "backward", "optimizer", "waiting", "other"]),
  milliseconds: z.number(),
  /** The parts of it that went to waiting for a processor, and to Python's garbage collector. */
  descheduled: z.number(),
  collecting: z.number(),
});

/** The spans follow one another without a gap. `frozen` is how long even an idle thread of the rank could not run. */
const timedStep = z.object({ spans: z.array(span), frozen: z.number() });

const error = z.object({
  stage: z.string(),
  message: z.string(),
  traceback: z.string(),
  site,
  /** The worker's own work raised it, and not a call that the worker passed on. */
  isInternal: z.boolean(),
  /** It comes from a `raise` or an `assert` in the user's code. */
  isExplicit: z.boolean(),
  /** It is an OSError, a SubprocessError or a SystemExit. */
  isSystemError: z.boolean(),
  /** Code that bypasses the overlay raised it, and it names a path that exists only there. */
  namesUnwrittenPath: z.boolean(),
});
const exit = z.object({ code: z.optional(z.int()), signal: z.optional(z.string()) });

function tagged<Type extends string, Shape extends z.core.$ZodShape>(type: Type, body: z.ZodMiniObject<Shape>) {
  return z.extend(body, { type: z.literal(type), seen: z.optional(names) });
}

const event = z.discriminatedUnion("type", [
  tagged("batch", z.object({ size: z.int(), stated: z.boolean() })),
  tagged("start", z.object({ weights: summaries })),
  tagged("step", step),
  tagged("comparison", comparison),
  tagged("collectives", collectives),
  tagged("timings", z.object({ steps: z.array(timedStep) })),
  tagged("loader", loader),
  tagged("indices", indices),
  tagged("spawn", z.object({ processes: z.int() })),
  /** The script was let run on to its next epoch; null if it had none. */
  tagged("next_epoch", z.object({ epoch: z.nullable(epoch) })),
  tagged("done", z.object({ seeksEpoch: z.optional(z.boolean()) })),
  tagged("set_order", z.object({ site })),
  /** Before it trained, the script loaded weights from this file, which existed before the check. */
  tagged("checkpoint_loaded", z.object({ path: z.string() })),
  tagged("needs_compiler", z.object({})),
  tagged("error", error),
  tagged("exited", exit),
]);

/** The CUDA that torch is built for, such as "12.8", and its kernels' targets, such as sm_90 or compute_120. */
const cudaBuild = z.object({ version: z.string(), architectures: names });

export const message = z.discriminatedUnion("type", [
  z.object({ type: z.literal("hello"), torchVersion: z.string(), nccl: z.nullable(z.string()) }),
  z.object({ type: z.literal("broken"), traceback: z.string() }),
  z.object({ type: z.literal("ready") }),
  z.object({
    type: z.literal("started"),
    pids: z.array(z.int()),
    sources: names,
    ports: z.nullish(z.object({ store: z.int(), reference: z.int() })),
    cudaBuild: z.nullable(cudaBuild),
  }),
  z.object({ type: z.literal("event"), source: z.union([z.int(), z.literal("reference")]), event }),
  z.object({ type: z.literal("stopped"), logs: z.record(z.string(), z.string()) }),
]);

export type Message = z.infer<typeof message>;
export type Event = z.infer<typeof event>;
export type Site = z.infer<typeof site>;
export type Summaries = z.infer<typeof summaries>;
export type Term = z.infer<typeof term>;
export type Backward = z.infer<typeof backward>;
export type Update = z.infer<typeof update>;
export type Epoch = z.infer<typeof epoch>;
export type RankStep = z.infer<typeof step>;
export type Distance = z.infer<typeof distance>;
export type UpdateDistance = z.infer<typeof updateDistance>;
export type Fit = z.infer<typeof fit>;
export type Comparison = z.infer<typeof comparison>;
export type Call = z.infer<typeof call>;
export type Collectives = z.infer<typeof collectives>;
export type Loader = z.infer<typeof loader>;
export type Indices = z.infer<typeof indices>;
export type Span = z.infer<typeof span>;
export type Phase = Span["phase"];
export type TimedStep = z.infer<typeof timedStep>;
export type Raised = z.infer<typeof error>;
export type Exit = z.infer<typeof exit>;
export type CudaBuild = z.infer<typeof cudaBuild>;
