// Whatever was changed to get an answer is in the report.
import { anyoneSaw, type Measurements } from "../../launch/measurements.ts";
import { plural } from "../../words.ts";
import { ratesOf } from "./replicas.ts";
import { setLines } from "./sets.ts";
import { appliedSteps, stepsOf } from "./steps.ts";

const SUBSTITUTIONS: Record<string, string> = {
  cuda_on_cpu: "CUDA devices were mapped to the CPU.",
  cuda_pretended: "torch.cuda.is_available() answered True to your code, so that it took its GPU path.",
  nccl_on_gloo: "NCCL was replaced by Gloo.",
  autocast_on_cpu: "CUDA autocast ran as CPU autocast of the same type.",
  products_widened: "Half-precision matrix products and convolutions were summed in float32, as on a GPU.",
  scaler_on_cpu: "The CUDA GradScaler ran as a CPU GradScaler.",
  sync_batch_norm_on_cpu: "SyncBatchNorm ran as a CPU equivalent.",
  tf32_off: "TF32 was kept off, so float32 products had full precision.",
  dropout_off: "Dropout was turned off on the ranks and in the reference.",
  compile_without_codegen: "torch.compile traced the model but generated no kernels (aot_eager in place of inductor).",
  compile_off: "torch.compile was turned off.",
  lightning_devices: "Lightning's devices and num_nodes were set to this check's ranks.",
  no_kernel_guard: "This kernel offers no isolation, so only writes made through Python were kept from your files.",
  remote_write: "Requests that write to a server were answered locally, and did not reach it.",
  workers_forked: "Worker processes were forked. This Python would pickle their arguments, which went untested.",
  spawn_as_ranks: "The processes that the script spawns ran as this check's ranks.",
};

export function substitutionNotes(run: Measurements): string[] {
  const { precision, pretendCuda, perSampleNorm, defaultDevice } = run.probe;
  const applied = appliedSteps(run);
  const skipped = stepsOf(run).filter(({ first }) => first.updates.length > 0).length - applied.length;
  return [
    ...Object.entries(SUBSTITUTIONS).map(([name, note]) => anyoneSaw(run, name) && note),
    defaultDevice && "The case creates tensors without a device, so the GPU was the default device in its steps.",
    !pretendCuda && "The code's CUDA path fails on a CPU, so it was told that there is no CUDA.",
    precision === "float32" &&
      anyoneSaw(run, "reduced_precision") &&
      "Logic was compared in float32, with autocast and narrower types off.",
    precision === "float64" && "A small difference in float32 vanished in float64, so it is rounding.",
    precision !== "as_written" &&
      anyoneSaw(run, "lossy_hook") &&
      "The compressing communication hook was left out of that comparison.",
    perSampleNorm && "BatchNorm was replaced, on both sides, by a normalisation that mixes no samples.",
    anyoneSaw(run, "sets_apart") &&
      `Ranks took a set of strings in different orders, as separate processes do${setLines(run)}.`,
    skipped > 0 && `GradScaler skipped ${plural(skipped, "step")}, which could not be compared.`,
    applied.length > 0 &&
      applied.every(({ first }) => ratesOf(first).every((rate) => rate === 0)) &&
      "The learning rate was zero in every step, so gradients were checked but no update was.",
  ].filter((note) => note !== false);
}
