// An environment of our own: from the disk, else from the host's cache, else installed.
import { mkdirSync } from "node:fs";
import { basename, dirname } from "node:path";
import type { Config } from "../config/config.ts";
import { RunnerError } from "../errors.ts";
import type { Host } from "../host.ts";
import { BUILDS, type Build, buildFor } from "./builds.ts";
import type { Machine } from "./gpus.ts";
import { install } from "./install.ts";
import { pythonIn } from "./interpreters.ts";
import type { Start, Started } from "./python.ts";
import { type Recipe, writeRecipe } from "./recipe.ts";
import * as store from "./store.ts";

const slotFor = (recipe: Recipe, build: Build) => store.slotOf(`${build}-${recipe.key}`);

async function startReady<T extends Started>(slot: string, start: Start<T>): Promise<T | undefined> {
  const environment = store.readyEnvironment(slot);
  if (!environment) return undefined;
  store.markUsed(environment);
  return start(pythonIn(environment));
}

async function startAnyBuild<T extends Started>(recipe: Recipe, start: Start<T>) {
  for (const build of BUILDS) {
    const started = await startReady(slotFor(recipe, build), start);
    if (started) return { build, started };
  }
  return undefined;
}

export async function findEnvironment<T extends Started>(config: Config, start: Start<T>): Promise<T | undefined> {
  const recipe = await writeRecipe(config);
  return recipe && (await startAnyBuild(recipe, start))?.started;
}

function prepareSlot(slot: string): void {
  try {
    mkdirSync(slot, { recursive: true });
    store.sweep(dirname(slot));
  } catch (error) {
    throw new RunnerError("venv_failed", `${dirname(slot)} cannot be written to.`, (error as Error).message);
  }
}

/** Installs into the slot. False if another process filled it first. */
async function fillSlot(slot: string, recipe: Recipe, build: Build, host: Host): Promise<boolean> {
  const environment = store.newEnvironment(slot);
  try {
    await install(environment, recipe, build, host);
    store.seal(environment);
    return store.publish(slot, environment) === environment;
  } finally {
    if (store.readyEnvironment(slot) !== environment) store.remove(environment);
  }
}

export async function provideEnvironment<T extends Started>(
  config: Config,
  machine: Promise<Machine>,
  host: Host,
  start: Start<T>,
): Promise<T> {
  const recipe = await writeRecipe(config);
  if (!recipe) throw new RunnerError("python_not_found", "No Python 3.10 or later was found.");
  // The worker imports torch while the driver answers. It is kept unless the machine has changed since the install.
  const early = await startAnyBuild(recipe, start);
  const build = config.device === "cpu" ? (early?.build ?? "cpu") : buildFor(await machine);
  if (early?.build === build) return early.started;
  await early?.started.close();

  const slot = slotFor(recipe, build);
  const startOrWithdraw = async () => {
    const environment = store.readyEnvironment(slot);
    const started = await startReady(slot, start);
    // A cancelled start says nothing about the environment.
    if (!started) host.signal.throwIfAborted();
    if (!started && environment) store.withdraw(slot, environment);
    return started;
  };
  const cacheKey = `ddp-regression-${basename(slot)}`;
  prepareSlot(slot);
  if (host.cache && !store.readyEnvironment(slot)) {
    await host.cache.restore(slot, cacheKey);
    const restored = store.sealedEnvironment(slot);
    if (restored) store.publish(slot, restored);
  }
  const kept = await startOrWithdraw();
  if (kept) return kept;

  if (await fillSlot(slot, recipe, build, host)) await host.cache?.save(slot, cacheKey);
  const started = await startOrWithdraw();
  if (!started) throw new RunnerError("install_failed", `${recipe.torch} was installed, but Python does not find it.`);
  return started;
}
