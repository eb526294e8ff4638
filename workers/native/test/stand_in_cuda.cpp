#include <cuda.h>
#include <sys/mman.h>

#include <chrono>
#include <cstdio>
#include <future>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "elements.h"
#include "stand_in.h"

namespace {

using Kernel = std::function<std::function<void()>(void** arguments, size_t threads)>;

constexpr uint32_t kFatbinMagic = 0xba55ed50;

bool initialised = false;
int current = -1;
std::string_view image;
std::mutex memoryLock;
std::map<void*, size_t> allocations;
/// The last piece of work on the one stream. Each waits for the one before it.
std::shared_future<void> tail;

CUresult planted(const char* call) { return static_cast<CUresult>(standIn::resultOf(call)); }
CUresult afterInit(const char* call) { return initialised ? planted(call) : CUDA_ERROR_NOT_INITIALIZED; }
CUresult inContext(const char* call) { return current >= 0 ? planted(call) : CUDA_ERROR_INVALID_CONTEXT; }
void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

void protect(int access) {
  for (const auto& [start, bytes] : allocations) {
    mprotect(start, bytes, access);
  }
}

CUresult queued(const char* call, std::function<void()> work) {
  if (inContext(call) == CUDA_SUCCESS) {
    standIn::enqueue(std::move(work));
  }
  return inContext(call);
}

template <typename Element>
std::function<void()> bind(void** arguments, size_t threads) {
  return [element = *static_cast<Element*>(arguments[0]), count = *static_cast<uint32_t*>(arguments[1]), threads] {
    // Backwards, the opposite of the host device: no element may count on an order.
    for (auto index = static_cast<uint32_t>(std::min<size_t>(threads, count)); index-- > 0;) {
      element(index);
    }
  };
}

}  // namespace

int standIn::currentGpu() { return current; }

void standIn::enqueue(std::function<void()> work) {
  tail = std::async(std::launch::async, [before = tail, work = std::move(work)]() mutable {
    if (before.valid()) {
      std::exchange(before, {}).wait();
    }
    const std::lock_guard lock(memoryLock);
    protect(PROT_READ | PROT_WRITE);
    work();
    protect(PROT_NONE);
  });
}

CUresult cuInit(unsigned int) {
  initialised = !standIn::listVisibleGpus().empty();
  return initialised ? planted("cuInit") : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = standIn::number("STAND_IN_DRIVER", 12090);
  return planted("cuDriverGetVersion");
}

CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAMED(code) \
  {                 \
    code, #code     \
  }
  static const std::map<CUresult, const char*> names{
      NAMED(CUDA_ERROR_NO_DEVICE), NAMED(CUDA_ERROR_OUT_OF_MEMORY), NAMED(CUDA_ERROR_DEVICE_UNAVAILABLE),
      NAMED(CUDA_ERROR_ECC_UNCORRECTABLE), NAMED(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH)};
  *name = names.count(error) != 0 ? names.at(error) : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "stand-in error";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(standIn::listVisibleGpus().size());
  return afterInit("cuDeviceGetCount");
}

CUresult cuDeviceGet(CUdevice* gpu, int ordinal) {
  *gpu = ordinal;
  return ordinal < standIn::number("STAND_IN_GPUS", 1) ? afterInit("cuDeviceGet") : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  snprintf(name, length, "Stand-in");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  // A Tesla T4's, whose data sheet gives 320 GB/s.
  static const std::map<CUdevice_attribute, int> values{{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 7},
                                                        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 5},
                                                        {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 5'001'000},
                                                        {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 256}};
  *value = values.at(attribute);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) {
  *bytes = size_t{16} << 30;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice gpu) {
  static CUdevice retained = 0;
  retained = gpu;
  *context = reinterpret_cast<CUcontext>(&retained);
  return afterInit("cuDevicePrimaryCtxRetain");
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = *reinterpret_cast<CUdevice*>(context);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  if (!allocations.empty()) {
    abort();
  }
  current = -1;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule*, const void* data) {
  struct Header {
    uint32_t magic;
    uint16_t version;
    uint16_t headerBytes;
    uint64_t bytes;
  };
  const auto* header = static_cast<const Header*>(data);
  image = {static_cast<const char*>(data), header->headerBytes + header->bytes};
  return header->magic == kFatbinMagic ? inContext("cuModuleLoadData") : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
#define BOUND(Name) {"ddp" #Name, bind<ddp::Name>},
  static std::map<std::string, Kernel> kernels{DDP_KERNELS(BOUND)};
  *function = reinterpret_cast<CUfunction>(&kernels.at(name));
  return image.find(std::string(".entry ") + name + "(") != std::string::npos ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }

CUresult cuStreamCreate(CUstream* stream, unsigned int) {
  *stream = reinterpret_cast<CUstream>(&tail);
  return inContext("cuStreamCreate");
}

CUresult cuStreamDestroy(CUstream) { return CUDA_SUCCESS; }

CUresult cuStreamQuery(CUstream) {
  const bool busy = tail.valid() && tail.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  return busy ? CUDA_ERROR_NOT_READY : inContext("cuStreamQuery");
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (bytes == 0 || inContext("cuMemAlloc") != CUDA_SUCCESS) {
    return bytes == 0 ? CUDA_ERROR_INVALID_VALUE : inContext("cuMemAlloc");
  }
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(start, 0xff, bytes);
  mprotect(start, bytes, PROT_NONE);
  const std::lock_guard lock(memoryLock);
  allocations[start] = bytes;
  *address = reinterpret_cast<CUdeviceptr>(start);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  if (tail.valid()) {
    tail.wait();
  }
  munmap(pointer(address), allocations.at(pointer(address)));
  allocations.erase(pointer(address));
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream) {
  return queued("cuMemsetD8Async", [=] { memset(pointer(to), value, bytes); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return queued("cuMemcpyHtoDAsync", [=] { memcpy(pointer(to), from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  return queued("cuMemcpyDtoHAsync", [=] { memcpy(to, pointer(from), bytes); });
}

CUresult cuLaunchKernel(CUfunction function, unsigned int blocks, unsigned int, unsigned int, unsigned int threads,
                        unsigned int, unsigned int, unsigned int, CUstream, void** arguments, void**) {
  if (blocks == 0 || threads == 0 || threads > 1024) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return queued("cuLaunchKernel", (*reinterpret_cast<Kernel*>(function))(arguments, size_t{blocks} * threads));
}
