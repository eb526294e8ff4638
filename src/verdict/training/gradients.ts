// Explanations of a gradient that differs from the reference's. Each holds only if the numbers support it.
import { type Measurements, ranksSaw } from "../../launch/measurements.ts";
import { near } from "../../numbers.ts";
import type { Finding } from "../../report/model.ts";
import { figure, listed, percent, plural, times } from "../../words.ts";
import { finding } from "../catalogue/index.ts";
import { at, lineOf } from "./sites.ts";
import { backwardsOf, clipsOf, evidenceOf, microbatchesOf, type Step, wasCleared } from "./steps.ts";
import { groupTerms, totalWeight } from "./terms.ts";
import { bestScale, commonScale, differing, overall, relativeError, rescale, rescaleAll } from "./tolerance.ts";

export function erasedMicrobatch(step: Step): Finding | undefined {
  const rank = step.ranks.find((taken) => backwardsOf(taken).some(wasCleared));
  const all = rank ? backwardsOf(rank) : [];
  const erased = all.filter(wasCleared);
  if (erased.length === 0) return undefined;
  const message = `The gradient of ${erased.length} of ${plural(all.length, "microbatch")} is cleared before the optimizer steps.`;
  const remedy = "Call zero_grad() once a step, just after optimizer.step(), not for every microbatch.";
  return finding("gradient_incomplete", message, { ...evidenceOf(step), remedy, ...at(erased[0]?.site) });
}

/** What is too much in each tensor is as large as the step before's gradient, wherever the code kept that. */
export function carriedOver(step: Step, previous: Step): Finding | undefined {
  const tensors = differing(step.gradients);
  const fits = (name: string) => near(step.gradients[name]?.error ?? 0, previous.gradients[name]?.actual ?? 0);
  if (overall(step.gradients).actual === 0 || tensors.length === 0 || !tensors.every(fits)) return undefined;
  const message = `Step ${previous.number} is right, but step ${step.number} is off by exactly that step's gradient in ${listed(tensors)}.`;
  const remedy = "Clear every buffer that gradients are summed in, and not only .grad, after each step.";
  return finding("stale_gradient", message, { ...evidenceOf(step, tensors), remedy });
}

/** What a wrong factor coincides with, and what to do about it. */
export function scaleReason(step: Step, factor: number, inLoss: boolean): [string, string?] {
  const microbatches = microbatchesOf(step.first).length;
  const ranks = step.ranks.length;
  const lossScale = step.first.updates[0]?.lossScale ?? 1;
  const ran = `${plural(microbatches, "microbatch")} ran`;
  const averaged = "Do not scale the loss by the number of ranks: DDP already averages over them.";
  if (lossScale !== 1 && near(factor, lossScale)) {
    return [
      "that is GradScaler's loss scale",
      "Call scaler.step(optimizer) and scaler.update(), not optimizer.step().",
    ];
  }
  if (near(factor, microbatches) && (inLoss || microbatches !== ranks)) {
    return [ran, "Divide each microbatch's loss by the number of microbatches."];
  }
  if (near(factor, 1 / microbatches)) {
    const once = "Divide the loss by the number of microbatches only once.";
    return microbatches === ranks ? [`${ran} on ${ranks} ranks`, `${once} ${averaged}`] : [ran, once];
  }
  if (near(factor, ranks)) {
    return [`there are ${ranks} ranks`, inLoss ? averaged : "Divide the all-reduced gradient by the number of ranks."];
  }
  if (near(factor, 1 / ranks)) return [`there are ${ranks} ranks`, averaged];
  if (near(factor, ranks * microbatches)) return [`${ran} on each of ${ranks} ranks`];
  return [
    "",
    "Check what the loss is divided by: it must count exactly the items that the loss sums, over the whole step.",
  ];
}

/** In a deep network some ReLU flips in every batch, which leaves a little that no factor explains. */
function dominantScale({ gradients }: Step): number | undefined {
  const whole = overall(gradients);
  const factor = bestScale(whole);
  const left = rescale(whole, factor);
  return factor && relativeError(left) < 0.005 && left.error < 0.02 * whole.error ? factor : undefined;
}

export function wrongScale(step: Step): Finding | undefined {
  const factor = commonScale(step.gradients) ?? dominantScale(step);
  if (factor === undefined) return undefined;
  const [own] = groupTerms(step.ranks.map(microbatchesOf));
  const [reference] = groupTerms([step.comparison.own?.backwards ?? []]);
  const inLoss = !own || !reference || near(totalWeight(own) / totalWeight(reference), factor, 0.01);
  const [reason, remedy] = scaleReason(step, factor, inLoss);
  const message = `The gradient is ${times(factor)} the reference on every rank${reason && `, and ${reason}`}.`;
  return finding("gradient_scale", message, { ...evidenceOf(step), remedy });
}

export function missingTensors(step: Step, run: Measurements): Finding | undefined {
  const tensors = differing(step.gradients).filter((name) => step.gradients[name]?.actual === 0);
  if (tensors.length === 0) return undefined;
  const nothing = overall(step.gradients).actual === 0;
  if (nothing && ranksSaw(run, "sharded") && microbatchesOf(step.first).length > 0) {
    const remedy = "Call set_requires_gradient_sync(True) before the last microbatch's backward pass.";
    return finding("gradient_not_synced", "FSDP never reduced the gradient, so the optimizer got none.", {
      ...evidenceOf(step),
      remedy,
    });
  }
  const message = `The optimizer gets no gradient${nothing ? "" : ` for ${listed(tensors)}`}, though the reference has one.`;
  const remedy = "Look for a detach(), a no_grad block or a frozen layer between those tensors and the loss.";
  return finding("gradient_incomplete", message, { ...evidenceOf(step, tensors), remedy });
}

export function wrongTensorScales(step: Step): Finding | undefined {
  const tensors = differing(step.gradients);
  const fitted = rescaleAll(step.gradients, (name, distance) => (tensors.includes(name) ? bestScale(distance) : 1));
  const factors = tensors.map((name) => times(bestScale(step.gradients[name] ?? overall({}))));
  // With a factor of its own for each, any tensors of one value would fit.
  const few = new Set(factors).size < tensors.length || tensors.length < Object.keys(step.gradients).length;
  if (!few || differing(fitted).length > 0) return undefined;
  const message = `The gradient of ${listed(tensors)} is ${listed([...new Set(factors)])} the reference${tensors.length < Object.keys(step.gradients).length ? ", and the rest is right" : ""}.`;
  const remedy =
    "Those tensors are averaged or scaled differently from the rest. One that every rank applies to gathered features already gets the whole batch's gradient.";
  return finding("gradient_scale", message, { ...evidenceOf(step, tensors), remedy });
}

export function wrongTermScale(step: Step): Finding | undefined {
  const own = groupTerms(step.ranks.map(microbatchesOf));
  const reference = groupTerms([step.comparison.own?.backwards ?? []]);
  const comparable = [...own, ...reference].every(({ term }) => term.reduction === "mean");
  if (own.length < 2 || own.length !== reference.length || !comparable) return undefined;
  const unpaired = [...reference];
  const ratios = own.map((group) => {
    const [partner] = unpaired.splice(
      Math.max(
        0,
        unpaired.findIndex(({ term }) => term.name === group.term.name),
      ),
      1,
    );
    return { term: group.term, ratio: totalWeight(group) / totalWeight(partner ?? group) };
  });
  const wrong = ratios.find(({ ratio }) => !near(ratio, 1));
  const weights = (groups: typeof own): string => groups.map(totalWeight).sort().map(figure).join();
  if (!wrong || weights(own) === weights(reference)) return undefined;
  const [reason, remedy] = scaleReason(step, wrong.ratio, true);
  const message = `One term of the loss${wrong.term.site ? ` (${lineOf(wrong.term.site)})` : ""} weighs ${times(wrong.ratio)} what it does in the reference${reason && `, and ${reason}`}.`;
  return finding("gradient_scale", message, { ...evidenceOf(step), ...at(wrong.term.site), remedy });
}

function clippingMistake(step: Step, run: Measurements): string {
  const clips = clipsOf(step);
  const norms = step.ranks.map(({ updates }) => updates[0]?.clips.at(-1)?.norm);
  const lossScale = step.first.updates[0]?.lossScale ?? 1;
  const whole = overall(step.gradients);
  if (clips.some(({ final }) => !final)) return "It is clipped between microbatches.";
  if (lossScale !== 1 && bestScale(whole) < 0.1) return `It is clipped while still scaled by ${lossScale}.`;
  if (clips.length > 0 && norms.includes(undefined)) return "Only some ranks clip it.";
  if (norms.some((norm) => norm !== undefined && !near(norm, norms[0] ?? 0))) {
    return `Each rank clips by a norm of its own (${listed(norms.map((norm) => figure(norm ?? 0)))}), before the all-reduce.`;
  }
  const parallel = relativeError(rescale(whole, bestScale(whole))) < 1e-3;
  if (!parallel && ranksSaw(run, "sharded")) return "Each shard is scaled by itself, not by the whole gradient's norm.";
  const unclipped = step.comparison.own?.altered === false ? " The reference does not clip; a reference_step can." : "";
  return `Its norm is then ${figure(whole.actual)}, and the reference's ${figure(whole.expected)}.${unclipped}`;
}

/** For a gradient that is right once it is too small to be clipped. */
export function wrongClipping(step: Step, run: Measurements): Finding {
  const message = `The gradient is right until it is clipped. ${clippingMistake(step, run)}`;
  return finding("clipping", message, { ...evidenceOf(step), ...at(clipsOf(step)[0]?.site) });
}

export function unexplained(step: Step): Finding {
  const tensors = differing(step.gradients);
  const message = `The gradient differs from the reference by ${percent(relativeError(overall(step.gradients)))}, most in ${listed(tensors)}. No known cause fits the numbers.`;
  return finding("unexplained", message, evidenceOf(step, tensors));
}
