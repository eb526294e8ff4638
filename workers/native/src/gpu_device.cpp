#include <functional>
#include <ranges>
#include <vector>

#include "device.h"
#include "driver.h"
#include "model.h"

namespace ddp {
namespace {

alignas(16) constexpr unsigned char kKernelImage[] = {
#embed "kernels.fatbin"
};

constexpr uint32_t kBlockThreads = 256;

/// Releases handles in the reverse of their order, also when the constructor of its owner throws.
class Releases : Owner {
 public:
  ~Releases() {
    for (const auto& release : pending_ | std::views::reverse) {
      release();
    }
  }

  template <typename Handle>
  void add(CUresult (*release)(Handle), Handle handle) {
    pending_.emplace_back([=] { release(handle); });
  }

 private:
  std::vector<std::function<void()>> pending_;
};

CUdeviceptr addressOf(const void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

class GpuDevice final : public Device {
 public:
  explicit GpuDevice(int ordinal) {
    // NCCL calls the CUDA runtime, which adopts the primary context when that is the current one.
    const CUdevice gpu = findGpu(ordinal);
    CUcontext context = nullptr;
    DDP_CUDA(cuDevicePrimaryCtxRetain, &context, gpu);
    releases_.add(driver().cuDevicePrimaryCtxRelease, gpu);
    DDP_CUDA(cuCtxSetCurrent, context);
    DDP_CUDA(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
    releases_.add(driver().cuStreamDestroy, stream_);
    CUmodule module = nullptr;
    DDP_CUDA(cuModuleLoadData, &module, kKernelImage);
    releases_.add(driver().cuModuleUnload, module);
    // All at once: loading a kernel later would wait, with no deadline, for any collective that is running.
#define DDP_FIND_KERNEL(Name) DDP_CUDA(cuModuleGetFunction, &kernel##Name##_, module, "ddp" #Name);
    DDP_KERNELS(DDP_FIND_KERNEL)
  }

  void zero(void* memory, size_t bytes) override { DDP_CUDA(cuMemsetD8Async, addressOf(memory), 0, bytes, stream_); }

  void upload(void* to, const void* from, size_t bytes) override {
    DDP_CUDA(cuMemcpyHtoDAsync, addressOf(to), from, bytes, stream_);
  }

  void download(void* to, const void* from, size_t bytes) override {
    DDP_CUDA(cuMemcpyDtoHAsync, to, addressOf(from), bytes, stream_);
  }

  bool idle() override {
    const CUresult result = driver().cuStreamQuery(stream_);
    if (result == CUDA_ERROR_NOT_READY) {
      return false;
    }
    checkCuda(result, "cuStreamQuery");
    return true;
  }

  cudaStream_t stream() override { return stream_; }

#define DDP_LAUNCH(Name) \
  void run(Name element, uint32_t count) override { launch(kernel##Name##_, &element, count); }
  DDP_KERNELS(DDP_LAUNCH)

 private:
  void* allocateBytes(size_t bytes) override {
    CUdeviceptr address = 0;
    DDP_CUDA(cuMemAlloc, &address, bytes);
    releases_.add(driver().cuMemFree, address);
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): the driver's addresses are integers.
  }

  void launch(CUfunction kernel, void* element, uint32_t count) {
    void* arguments[] = {element, &count};
    DDP_CUDA(cuLaunchKernel, kernel, divideUp(count, kBlockThreads), 1, 1, kBlockThreads, 1, 1, 0, stream_, arguments,
             nullptr);
  }

  Releases releases_;
  CUstream stream_ = nullptr;
#define DDP_KERNEL_HANDLE(Name) CUfunction kernel##Name##_ = nullptr;
  DDP_KERNELS(DDP_KERNEL_HANDLE)
};

}  // namespace

std::unique_ptr<Device> openGpu(int ordinal) { return std::make_unique<GpuDevice>(ordinal); }

}  // namespace ddp
