// The CUDA runtime's devices, memory and handles. As in CUDA, a process reads CUDA_VISIBLE_DEVICES at its first call,
// and a process that is forked after that call cannot use the runtime.
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <format>
#include <string_view>
#include <utility>

#include "simulator.h"
#include "stand_in.h"

namespace {

constexpr size_t kMemoryBytes = size_t{16} << 30;

struct Process {
  pid_t pid = getpid();
  std::vector<int> gpus = standIn::listVisibleGpus();
};

thread_local int currentDevice = 0;

const Process& getProcess() {
  static const Process process;
  return process;
}

cudaError_t checkDevice(int device) {
  const Process& process = getProcess();
  if (process.pid != getpid()) {
    return cudaErrorInitializationError;
  }
  if (process.gpus.empty()) {
    return cudaErrorNoDevice;
  }
  return device >= 0 && std::cmp_less(device, process.gpus.size()) ? cudaSuccess : cudaErrorInvalidDevice;
}

/// The lock belongs to the process until it ends. Its file is in the probe's own TMPDIR.
cudaError_t openContext(int device) {
  if (checkDevice(device) != cudaSuccess || standIn::text("SIMULATOR_EXCLUSIVE").empty()) {
    return checkDevice(device);
  }
  const auto path = std::format("{}/gpu-{}.lock", standIn::text("TMPDIR"), getProcess().gpus[device]);
  const int lock = open(path.c_str(), O_RDWR | O_CREAT, 0600);
  return lock >= 0 && lockf(lock, F_TLOCK, 0) == 0 ? cudaSuccess : cudaErrorDevicesUnavailable;
}

cudaError_t allocate(void** address, size_t bytes) {
  *address = mmap(nullptr, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return *address == MAP_FAILED ? cudaErrorMemoryAllocation : cudaSuccess;
}

/// torch tells the kinds of stream apart by the low bits of their handles, so these are aligned as real ones are.
template <typename Handle>
cudaError_t createHandle(Handle* handle) {
  *handle = static_cast<Handle>(aligned_alloc(64, 64));
  return cudaSuccess;
}

template <typename Value>
cudaError_t setResult(Value* result, Value value) {
  *result = value;
  return cudaSuccess;
}

int doNothing() { return 0; }

}  // namespace

int simulator::getPhysicalDevice() { return getProcess().gpus.at(currentDevice); }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(getProcess().gpus.size());
  return checkDevice(0);
}

cudaError_t cudaGetDevice(int* device) {
  *device = currentDevice;
  return checkDevice(currentDevice);
}

cudaError_t cudaSetDevice(int device) {
  const cudaError_t result = openContext(device);
  return result == cudaSuccess ? setResult(&currentDevice, device) : result;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  std::string_view("Simulated T4").copy(properties->name, sizeof properties->name - 1);
  properties->major = 7;
  properties->minor = 5;
  properties->totalGlobalMem = kMemoryBytes;
  properties->multiProcessorCount = 40;
  properties->warpSize = 32;
  properties->sharedMemPerBlock = size_t{48} << 10;
  properties->maxThreadsPerBlock = properties->maxThreadsPerMultiProcessor = 1024;
  std::ranges::fill(properties->maxThreadsDim, 1024);
  std::ranges::fill(properties->maxGridSize, 65535);
  return checkDevice(device);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int device) {
  *value = 1;
  return checkDevice(device);
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int length, int device) {
  *std::format_to_n(id, length - 1, "0000:{:02}:00.0", device).out = 0;
  return checkDevice(device);
}

cudaError_t cudaDriverGetVersion(int* version) { return setResult(version, standIn::number("STAND_IN_DRIVER", 0)); }

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult* status) {
  const std::string_view symbol = name;
  const bool hasResult = symbol == "cuDevicePrimaryCtxGetState" || symbol == "cuCtxGetCurrent";
  *function = hasResult ? dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name) : reinterpret_cast<void*>(doNothing);
  return status == nullptr ? cudaSuccess : setResult(status, cudaDriverEntryPointSuccess);
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  const cudaError_t result = openContext(currentDevice);
  return result == cudaSuccess ? allocate(address, bytes) : result;
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) { return allocate(address, bytes); }
cudaError_t cudaMallocHost(void** address, size_t bytes) { return allocate(address, bytes); }
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return setResult(free, *total = kMemoryBytes); }

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) {
  memmove(to, from, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpy(to, from, bytes, kind);
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  memset(to, value, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t) { return cudaMemset(to, value, bytes); }
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void*) {
  return setResult(attributes, {});
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  return setResult(greatest, -3);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return createHandle(stream); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) { return createHandle(stream); }
cudaError_t cudaEventCreate(cudaEvent_t* event) { return createHandle(event); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return createHandle(event); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) {
  return setResult(milliseconds, 1.0F);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  return setResult(status, cudaStreamCaptureStatusNone);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long*,
                                     cudaGraph_t*, const cudaGraphNode_t**, const cudaGraphEdgeData**, size_t*) {
  return cudaStreamIsCapturing(stream, status);
}
