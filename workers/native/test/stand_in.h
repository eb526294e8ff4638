// A stand-in for libcuda.so.1 and libnccl.so.2, for tests only. It is no GPU: it runs the element functions on the
// host. It is built against the vendors' headers and is strict where they are, so that the worker's GPU path runs and
// its mistakes show: a stream is asynchronous, device memory faults when the host touches it, and NCCL does not block.
//
//   STAND_IN_GPUS, STAND_IN_DRIVER, STAND_IN_NCCL    the GPU count and the two version codes
//   STAND_IN_FAIL, STAND_IN_CODE, STAND_IN_TEXT      a call that fails, its result, and NCCL's last error
//   STAND_IN_SKEW                                    a rank whose in-place all-reduce is off by one bit
#pragma once

#include <cstdlib>
#include <functional>
#include <sstream>
#include <string>
#include <vector>

namespace standIn {

inline std::string text(const char* name) {
  const char* value = getenv(name);
  return value != nullptr ? value : "";
}

inline int number(const char* name, int otherwise) { return text(name).empty() ? otherwise : std::stoi(text(name)); }

/// The physical index of each GPU that CUDA_VISIBLE_DEVICES shows. As in CUDA, an invalid entry ends the list.
inline std::vector<int> listVisibleGpus() {
  const int count = number("STAND_IN_GPUS", 1);
  std::vector<int> gpus;
  std::istringstream entries(text("CUDA_VISIBLE_DEVICES"));
  for (int gpu = 0; entries >> gpu && gpu >= 0 && gpu < count; entries.ignore()) {
    gpus.push_back(gpu);
  }
  for (int gpu = 0; gpu < count && text("CUDA_VISIBLE_DEVICES").empty(); ++gpu) {
    gpus.push_back(gpu);
  }
  return gpus;
}

/// The planted result of `call`, which is 0, success, unless a test named it.
inline int resultOf(const char* call) { return text("STAND_IN_FAIL") == call ? number("STAND_IN_CODE", 1) : 0; }

/// -1 until a context is current.
int currentGpu();

void enqueue(std::function<void()> work);

}  // namespace standIn
