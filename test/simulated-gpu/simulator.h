// A simulated machine on which PyPI's torch runs its real CUDA and NCCL code. It is no GPU: device memory is host
// memory, kernels do nothing, and sitecustomize.py computes each operator with its CPU kernel. It shows device
// numbering, the order of initialisation and which torch code runs, and says nothing about kernels, streams or speed.
//
//   STAND_IN_GPUS           the number of GPUs
//   SIMULATOR_EXCLUSIVE     each GPU admits one process
#pragma once

namespace simulator {

/// The machine's index of this thread's current device.
int getPhysicalDevice();

}  // namespace simulator

/// Defines an entry point that has nothing to do. Its callers' arguments are ignored.
#define SIMULATOR_NO_OP(name) \
  extern "C" int name() { return 0; }
