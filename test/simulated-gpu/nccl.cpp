// Synchronous NCCL collectives over a shared file. As in NCCL, two ranks may not have both their host and GPU in
// common.
#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <format>
#include <set>

#include "simulator.h"
#include "stand_in.h"

struct ncclComm {
  static constexpr size_t kSlotBytes = size_t{64} << 20;
  static constexpr size_t kHeaderBytes = 64;

  int rank;
  int size;
  std::string id;
  /// A count of arrivals at barriers, then one slot for each rank.
  char* memory;
  int splitCount = 0;

  char* getSlot(int index) const { return memory + kHeaderBytes + index * kSlotBytes; }

  void waitForAll() const {
    const std::atomic_ref<int> arrivals(*reinterpret_cast<int*>(memory));
    const int target = (arrivals++ / size + 1) * size;
    while (arrivals < target) {
      usleep(200);
    }
  }

  /// Calls `read` while every rank's slot holds its input.
  template <typename Read>
  ncclResult_t exchange(const void* input, size_t bytes, const Read& read) const {
    if (bytes > kSlotBytes) {
      return ncclInvalidArgument;
    }
    std::copy_n(static_cast<const char*>(input), bytes, getSlot(rank));
    waitForAll();
    read();
    waitForAll();
    return ncclSuccess;
  }
};

namespace {

/// Calls `visit` with a value of the C++ type of `type`.
template <typename Visit>
auto visitType(ncclDataType_t type, const Visit& visit) {
  switch (type) {
    case ncclFloat16:
      return visit(_Float16{});
    case ncclBfloat16:
      return visit(__bf16{});
    case ncclFloat32:
      return visit(float{});
    case ncclFloat64:
      return visit(double{});
    case ncclInt32:
    case ncclUint32:
      return visit(int32_t{});
    case ncclInt64:
    case ncclUint64:
      return visit(int64_t{});
    default:
      return visit(uint8_t{});
  }
}

size_t countBytes(size_t count, ncclDataType_t type) {
  return visitType(type, [count](auto item) { return count * sizeof item; });
}

template <typename Item>
Item reduceItem(const ncclComm& comm, size_t index, ncclRedOp_t op) {
  Item total = reinterpret_cast<Item*>(comm.getSlot(0))[index];
  for (int rank = 1; rank < comm.size; ++rank) {
    const Item item = reinterpret_cast<Item*>(comm.getSlot(rank))[index];
    total = op == ncclMax ? std::max(total, item) : op == ncclMin ? std::min(total, item) : Item(total + item);
  }
  return op == ncclAvg ? Item(total / Item(comm.size)) : total;
}

void reduceRange(const ncclComm& comm, void* output, size_t start, size_t count, ncclDataType_t type, ncclRedOp_t op) {
  visitType(type, [&]<typename Item>(Item) {
    for (size_t index = 0; index < count; ++index) {
      static_cast<Item*>(output)[index] = reduceItem<Item>(comm, start + index, op);
    }
  });
}

ncclResult_t joinCommunicator(ncclComm_t* handle, int size, const std::string& id, int rank) {
  const auto path = std::format("{}/nccl-{}", standIn::text("TMPDIR"), id);
  const size_t bytes = ncclComm::kHeaderBytes + size * ncclComm::kSlotBytes;
  const int file = open(path.c_str(), O_RDWR | O_CREAT, 0600);
  if (file < 0 || ftruncate(file, static_cast<off_t>(bytes)) != 0) {
    return ncclSystemError;
  }
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  const ncclComm& comm = *(*handle = new ncclComm{rank, size, id, static_cast<char*>(memory)});
  const auto identity = std::format("{} {}", standIn::text("NCCL_HOSTID"), simulator::getPhysicalDevice());
  std::set<std::string> identities;
  comm.exchange(identity.c_str(), identity.size() + 1, [&] {
    for (int peer = 0; peer < size; ++peer) {
      identities.emplace(comm.getSlot(peer));
    }
  });
  return identities.size() == static_cast<size_t>(size) ? ncclSuccess : ncclInvalidUsage;
}

}  // namespace

const char* ncclGetLastError(ncclComm_t) { return "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 0"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static std::atomic<int> count = 0;
  *id = {};
  std::format_to_n(id->internal, sizeof id->internal - 1, "{}-{}", getpid(), count++);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int size, ncclUniqueId id, int rank, ncclConfig_t*) {
  return joinCommunicator(handle, size, id.internal, rank);
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* handle, int size, int rank, int, ncclUniqueId* ids, ncclConfig_t*) {
  return joinCommunicator(handle, size, ids->internal, rank);
}

/// Every rank must give the same `color`.
ncclResult_t ncclCommSplit(ncclComm_t comm, int, int, ncclComm_t* handle, ncclConfig_t*) {
  return joinCommunicator(handle, comm->size, std::format("{}.{}", comm->id, comm->splitCount++), comm->rank);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* error) { return *error = ncclSuccess; }

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  *count = comm->size;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  *rank = comm->rank;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t) {
  return comm->exchange(input, countBytes(count, type), [&] { reduceRange(*comm, output, 0, count, type, op); });
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t) {
  return comm->exchange(input, countBytes(count * comm->size, type),
                        [&] { reduceRange(*comm, output, count * comm->rank, count, type, op); });
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t) {
  const size_t bytes = countBytes(count, type);
  return comm->exchange(input, comm->rank == root ? bytes : 0, [&] { memcpy(output, comm->getSlot(root), bytes); });
}

ncclResult_t ncclBcast(void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t on) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, on);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t) {
  const size_t bytes = countBytes(count, type);
  return comm->exchange(input, bytes, [&] {
    for (int rank = 0; rank < comm->size; ++rank) {
      memcpy(static_cast<char*>(output) + rank * bytes, comm->getSlot(rank), bytes);
    }
  });
}
