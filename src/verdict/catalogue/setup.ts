import type { CauseEntry } from "./entry.ts";

const entry = (meaning: string, remedy: string) => ({ group: "Set-up", effect: "error", meaning, remedy }) as const;

export const SETUP_CAUSES = {
  python_not_found: entry(
    "There is no Python 3.10 or later to install torch for.",
    "Install Python 3.10 or later (in a workflow, with actions/setup-python), or name one with `python`.",
  ),
  torch_too_old: entry(
    "The environment's torch is older than 2.8.",
    "Upgrade torch, or set `torch-version` and `requirements` to check in a separate environment.",
  ),
  isolation_unavailable: entry(
    "The kernel offers neither Landlock nor a mount namespace, so a subprocess or native code could change your files.",
    "Use Linux 5.19 or later with Landlock, or allow user namespaces. Where nothing can be lost, set `require-isolation` to false.",
  ),
  venv_failed: entry(
    "A virtual environment could not be created.",
    "Install uv or Python's venv module (python3-venv on Debian and Ubuntu). DDP_REGRESSION_CACHE moves the environment to another folder.",
  ),
  install_failed: entry(
    "torch or a requirement could not be installed.",
    "Check `torch-version`, `requirements`, the index settings and the free disk space, or install the packages yourself and set `python`.",
  ),
  torch_build_too_new: entry(
    "The torch that the requirements allow is built for a newer CUDA than the driver or the GPU runs.",
    "Update the NVIDIA driver, allow an older torch, or set `device` to cpu.",
  ),
} satisfies Record<string, CauseEntry>;
