// What torch needs of libcuda and NVML beyond the native worker's stub driver, which this library links.
#include "simulator.h"
#include "stand_in.h"

SIMULATOR_NO_OP(nvmlInit)
SIMULATOR_NO_OP(nvmlInit_v2)
SIMULATOR_NO_OP(nvmlShutdown)

extern "C" {

/// NVML ignores CUDA_VISIBLE_DEVICES.
int nvmlDeviceGetCount_v2(int* count) {
  *count = standIn::number("STAND_IN_GPUS", 1);
  return 0;
}

int cuDevicePrimaryCtxGetState(int, unsigned* flags, int* isActive) {
  *flags = 0;
  *isActive = 1;
  return 0;
}

int cuCtxGetCurrent(void** context) {
  static char handle = 0;
  *context = &handle;
  return 0;
}
}
