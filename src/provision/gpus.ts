import { existsSync, readdirSync, readFileSync } from "node:fs";
import type { Config } from "../config/config.ts";
import { ofType } from "../launch/messages.ts";
import { nativeWorker, runNative } from "../launch/native.ts";
import type { Gpu } from "../launch/native-messages.ts";

export interface Machine {
  /** The visible NVIDIA GPUs. A compute capability reads 7.5 or 9. */
  gpus: Gpu[];
  /** The CUDA_VISIBLE_DEVICES of the script's command, if it selected these GPUs. */
  visibleDevices?: string;
  /** The newest CUDA that the driver supports: 12090 is 12.9. */
  driverCudaVersion?: number;
  /** Why a driver that is installed does not work. Having no driver, or no GPU, is not an error. */
  driverError?: string;
  /** An accelerator that is not NVIDIA's, such as "Apple MPS". */
  otherAccelerator?: string;
  /** The native worker does not run on this system, so GPUs cannot be seen. */
  unsupportedPlatform?: boolean;
}

const PCI_VENDORS: Record<string, string> = { "0x8086": "Intel XPU", "0x1002": "AMD ROCm" };
/** The toolkit's stub libcuda returns error 34 from every call, `cuGetErrorName` included. */
const NO_GPU = /CUDA_ERROR_(NO_DEVICE|STUB_LIBRARY)|CUDA error 34$/;

function findOtherAccelerator(): string | undefined {
  if (process.platform === "darwin" && process.arch === "arm64") return "Apple MPS";
  return (existsSync("/dev/dri") ? readdirSync("/dev/dri") : [])
    .filter((node) => node.startsWith("renderD"))
    .map((node) => `/sys/class/drm/${node}/device/vendor`)
    .filter((file) => existsSync(file))
    .map((file) => PCI_VENDORS[readFileSync(file, "utf8").trim()])
    .find(Boolean);
}

/** Asks the driver through the native worker, so it sees what CUDA_VISIBLE_DEVICES lets a rank see. */
async function queryDriver(signal: AbortSignal, visibleDevices?: string): Promise<Machine> {
  const command = visibleDevices ? ["env", `CUDA_VISIBLE_DEVICES=${visibleDevices}`, nativeWorker] : undefined;
  const { messages, unsupported, failure } = await runNative(undefined, signal, command);
  if (unsupported) return { gpus: [], unsupportedPlatform: true, otherAccelerator: findOtherAccelerator() };
  const { gpus = [], driverCudaVersion, error = failure } = ofType(messages, "machine")[0] ?? {};
  return {
    gpus,
    visibleDevices,
    driverCudaVersion,
    driverError: error && !NO_GPU.test(error) ? error : undefined,
    otherAccelerator: gpus.length === 0 ? findOtherAccelerator() : undefined,
  };
}

/** A script's CUDA_VISIBLE_DEVICES is used if it names a GPU that exists, and if the job has not been given its own. */
export async function findGpus(config: Pick<Config, "device" | "script">, signal: AbortSignal): Promise<Machine> {
  if (config.device === "cpu") return { gpus: [] };
  const requested = process.env.CUDA_VISIBLE_DEVICES === undefined && config.script?.env.CUDA_VISIBLE_DEVICES;
  const selected = requested ? await queryDriver(signal, requested) : undefined;
  return selected?.gpus.length ? selected : queryDriver(signal);
}
