#include "rank.h"

#include <unistd.h>

#include <csignal>
#include <optional>

namespace ddp {
namespace {

bool planted(const Job& job, uint32_t rank, const char* kind, const char* stage) {
  const Request& request = job.request;
  return rank + 1 == request.ranks && request.fault.kind == kind && request.fault.stage == stage;
}

void setVariables(const Job& job, uint32_t rank) {
  for (const auto& [name, value] : job.request.rankEnv.at(rank)) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  setenv("NCCL_DEBUG", "WARN", 0);
  // Any other value would override the communicator's setting, and with it every deadline. If it were unset, NCCL
  // would read it from nccl.conf.
  setenv("NCCL_COMM_BLOCKING", "0", 1);
}

}  // namespace

void enterStage(const Job& job, uint32_t rank, const char* stage) {
  send({{"type", "entered"}, {"rank", rank}, {"stage", stage}});
  if (planted(job, rank, "hang", stage)) {
    pause();
  }
  if (planted(job, rank, "crash", stage)) {
    raise(SIGKILL);
  }
}

void plantCorruption(const Rank& rank, const char* stage, float* value) {
  static constexpr float kWrong = NAN;
  if (planted(rank.job, rank.index, "corrupt", stage)) {
    rank.device.upload(value, &kWrong, sizeof kWrong);
  }
}

int runRank(const Job& job, uint32_t index) {
  const Request& request = job.request;
  // These outlive the try block: releasing them can hang, and the error must be out before that.
  std::unique_ptr<Device> device;
  std::optional<Communicator> communicator;
  try {
    setVariables(job, index);
    enterStage(job, index, "device");
    device = request.gpuCount > 0 ? openGpu(static_cast<int>(index % request.gpuCount)) : openHost();

    enterStage(job, index, "nccl");
    const NcclTable nccl = request.gpuCount > 0 ? loadNccl(request.nccl) : hostNccl(job.team);
    send({{"type", "library"}, {"rank", index}, {"version", nccl.version()}});

    enterStage(job, index, "rendezvous");
    const Rank rank{job, index, *device, communicator.emplace(nccl, *device, job.team)};
    const double seconds = rank.communicator.join(static_cast<int>(index), static_cast<int>(request.ranks));
    send({{"type", "timed"},
          {"rank", index},
          {"stage", "rendezvous"},
          {"bytes", 0},
          {"seconds", seconds},
          {"wrong", 0}});

    checkCommunication(rank);
    job.team.setDeadline(job.start + request.timeoutSeconds);
    checkStep(rank);

    enterStage(job, index, "done");
    // A rank that left early would look like a lost peer to those still working.
    job.team.barrier();
    job.team.stop();
    return EXIT_SUCCESS;
  } catch (const Stopped&) {
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    const bool first = job.team.stop();
    const bool timedOut = dynamic_cast<const TimedOut*>(&error) != nullptr;
    send({{"type", "failed"}, {"rank", index}, {"first", first}, {"timedOut", timedOut}, {"error", error.what()}});
    return EXIT_FAILURE;
  }
}

}  // namespace ddp
