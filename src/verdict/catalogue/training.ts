import type { CauseEntry } from "./entry.ts";

export const TRAINING_CAUSES = {
  gradient_scale: {
    group: "Gradient",
    effect: "fail",
    meaning: "The gradient, or one tensor or loss term of it, is a multiple of the right one.",
    remedy: "Divide each loss exactly once by the number of microbatches, and leave the average over ranks to DDP.",
  },
  gradient_not_synced: {
    group: "Gradient",
    effect: "fail",
    meaning: "Ranks hand different gradients to their optimizers.",
    remedy:
      "Run the last backward of each step outside no_sync, through the wrapped model, and wrap the model after choosing what to train.",
  },
  gradient_incomplete: {
    group: "Gradient",
    effect: "fail",
    meaning: "Some samples, microbatches or tensors never reach the gradient.",
    remedy: "Make every sample reach one backward pass, and clear gradients only between optimizer steps.",
  },
  stale_gradient: {
    group: "Gradient",
    effect: "fail",
    meaning: "The previous step's gradient is still there when the next backward adds to it.",
    remedy: "Call zero_grad() on every optimizer once a step.",
  },
  sample_weighting: {
    group: "Gradient",
    effect: "fail",
    meaning: "Samples or tokens count unequally: a mean of means over parts of different sizes.",
    remedy:
      "Sum the loss over each microbatch, multiply by the number of ranks, and divide by the item count of the whole step, all-reduced over ranks.",
  },
  cross_sample_loss: {
    group: "Gradient",
    effect: "fail",
    meaning: "The loss couples samples, so it is not the average of the ranks' losses.",
    remedy:
      "Gather features or statistics with a collective that carries gradients, such as torch.distributed.nn.functional.all_gather or all_reduce.",
  },
  clipping: {
    group: "Gradient",
    effect: "fail",
    meaning: "The gradient is right until it is clipped.",
    remedy:
      "Clip once a step, by the norm of the whole gradient, after the last backward, the all-reduce and scaler.unscale_().",
  },
  non_finite: {
    group: "Gradient",
    effect: "fail",
    meaning: "A gradient or a parameter holds NaN or infinity.",
    remedy: "Look for a division by a count that can be zero on one rank, such as a shard with no labelled tokens.",
  },
  unexplained: {
    group: "Gradient",
    effect: "fail",
    meaning: "The gradient differs from the reference, and no known cause fits the numbers.",
    remedy: "Compare the loss in train_step with the reference's, starting from the tensors listed.",
  },
  step_count: {
    group: "Update",
    effect: "fail",
    meaning: "The optimizer steps more or less often than it should.",
    remedy: "Call optimizer.step() once for each global batch, on every rank.",
  },
  update_mismatch: {
    group: "Update",
    effect: "fail",
    meaning: "The gradient is right and the update is not, or ranks update differently.",
    remedy:
      "Give every rank the same optimizer settings and schedule, and build the optimizer after wrapping the model.",
  },
  init_mismatch: {
    group: "Update",
    effect: "fail",
    meaning: "Ranks start from different weights.",
    remedy: "Broadcast rank 0's weights before training, or build the model from one seed on every rank.",
  },
  collective_mismatch: {
    group: "Process",
    effect: "fail",
    meaning: "Ranks call different collectives, or one waits in a collective that another never joins.",
    remedy:
      "Call every collective on every rank, in the same order and with the same shapes; keep only the printing under `if rank == 0`.",
  },
  unused_parameters: {
    group: "Process",
    effect: "fail",
    meaning: "DDP waits for the gradient of a parameter that took no part in the loss.",
    remedy:
      "Freeze the unused parameters before wrapping, or pass find_unused_parameters=True to DistributedDataParallel.",
  },
  rank_crashed: {
    group: "Process",
    effect: "fail",
    meaning: "A rank raised an exception, exited or was killed.",
    remedy: "Fix the error in that rank's traceback; errors on other ranks only follow from it.",
  },
  timeout: {
    group: "Process",
    effect: "fail",
    meaning: "The check did not finish in time, and no collectives disagree.",
    remedy: "See where the ranks were. If the step is only slow, use a smaller model or batch, or raise `timeout`.",
  },
  data_mismatch: {
    group: "Data",
    effect: "fail",
    meaning: "The order of a set gives each rank another data set, which a sampler then deals out as one.",
    remedy: "Sort the files, classes or vocabulary before you number them.",
  },
  data_overlap: {
    group: "Data",
    effect: "fail",
    meaning: "Ranks train on the same samples.",
    remedy:
      "Give each rank its own share: a DistributedSampler with one seed for all ranks, or a random generator seeded by rank.",
  },
  data_dropped: {
    group: "Data",
    effect: "fail",
    meaning: "Samples of the data set are drawn by no rank.",
    remedy: "Shard the data exactly once. Accelerate and Lightning shard a loader themselves.",
  },
  shuffle_frozen: {
    group: "Data",
    effect: "fail",
    meaning: "Every epoch repeats the same shuffled order.",
    remedy: "Call sampler.set_epoch(epoch) at the start of every epoch.",
  },
  uneven_batches: {
    group: "Data",
    effect: "fail",
    meaning: "Ranks have different numbers of batches in an epoch.",
    remedy: "Give every rank the same number of batches, or train inside model.join().",
  },
  batch_statistics: {
    group: "Warnings",
    effect: "warning",
    meaning: "BatchNorm normalises over each shard or microbatch, so results depend on how the batch is split.",
    remedy: "This is common practice. If results must not depend on the split, use SyncBatchNorm or GroupNorm.",
  },
  loss_weight: {
    group: "Warnings",
    effect: "warning",
    meaning: "A script's loss has a total weight other than 1 that follows neither the ranks nor the microbatches.",
    remedy:
      "Check that the divisor counts exactly the items that the loss sums. If the factor is deliberate, state it with `loss-weight`.",
  },
  straggler: {
    group: "Warnings",
    effect: "warning",
    meaning: "The other ranks wait for one rank.",
    remedy:
      "Look at what that rank alone does in the phase named: data loading, logging, checkpoints or a slow device.",
  },
  zero_gradient: {
    group: "Inconclusive",
    effect: "inconclusive",
    meaning: "The gradient is zero, so any code would match it.",
    remedy: "Use a loss and data that move the weights. Cross entropy over a single logit, for one, is constant.",
  },
  shards_alike: {
    group: "Inconclusive",
    effect: "inconclusive",
    meaning: "Every rank computes the same gradient by itself, so a missing sync would not show.",
    remedy: "Make build_batch return samples that differ, and shard give each rank its own.",
  },
  reference_unstable: {
    group: "Inconclusive",
    effect: "inconclusive",
    meaning: "The reference gives a different gradient each time it runs on one batch.",
    remedy: "Draw random noise and masks in build_batch and pass them in, so that both sides see the same ones.",
  },
  reference_not_independent: {
    group: "Inconclusive",
    effect: "inconclusive",
    meaning: "The reference calls train_step, so the two would share any bug.",
    remedy: "Write the reference as the plain loss over the whole batch.",
  },
  reference_failed: {
    group: "Inconclusive",
    effect: "inconclusive",
    meaning: "The reference crashed or is not finite, so there is nothing to compare with.",
    remedy: "Fix the reference. It runs on the plain model, on the whole batch, with no process group.",
  },
  nothing_compared: {
    group: "Inconclusive",
    effect: "inconclusive",
    meaning: "No optimizer step of data-parallel training was seen.",
    remedy: "Make sure that the code joins a process group, runs backward and steps a torch.optim optimizer.",
  },
  undecidable: {
    group: "Inconclusive",
    effect: "inconclusive",
    meaning: "The code does something whose intent one run cannot show.",
    remedy: "Write a case, whose reference states the intent.",
  },
  worker_lost: {
    group: "Set-up",
    effect: "error",
    meaning: "The Python process that imports torch and starts the ranks failed or was killed.",
    remedy: "Run `ddp-regression doctor` with the same interpreter, and check that the machine has memory to spare.",
  },
} satisfies Record<string, CauseEntry>;

/** Data causes, and those that the reference can be corrected for, so that everything else is still checked. */
export const ACCEPTABLE_CAUSES = [
  "gradient_scale",
  "sample_weighting",
  "cross_sample_loss",
  "data_overlap",
  "data_dropped",
  "shuffle_frozen",
  "uneven_batches",
  "data_mismatch",
] as const;
