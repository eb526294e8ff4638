// Checks each kind of communication by itself, simplest first, against values that are known exactly.
#include <algorithm>
#include <functional>

#include "comparer.h"
#include "rank.h"

namespace ddp {
namespace {

struct Collective {
  const char* stage;
  std::function<void()> call;
  /// Queues the filling of the expected buffer, and returns the number of floats that `call` delivers.
  std::function<uint32_t()> expect;
};

class CommunicationCheck {
 public:
  CommunicationCheck(const Rank& rank, uint32_t capacity)
      : rank_(rank),
        input_(rank.device.allocate<float>(capacity)),
        output_(rank.device.allocate<float>(capacity)),
        comparer_(rank.device, capacity, 0, 1) {
    rank.device.run(Pattern{input_, 0, rank.index, 1}, capacity);
  }

  /// Rounded so that every rank's part of the message is whole quads.
  static uint32_t floatsIn(uint32_t bytes, uint32_t ranks) {
    return divideUp(bytes / sizeof(float), kQuad * ranks) * kQuad * ranks;
  }

  void run() {
    const Request& request = rank_.job.request;
    for (const Collective& collective : collectives()) {
      enterStage(rank_.job, rank_.index, collective.stage);
      for (const uint32_t bytes : request.messageBytes) {
        count_ = floatsIn(bytes, request.ranks);
        each_ = count_ / request.ranks;
        measure(collective);
      }
    }
  }

 private:
  uint32_t expect(uint32_t at, uint32_t count, uint32_t offset, uint32_t firstRank, uint32_t ranks) {
    rank_.device.run(Pattern{comparer_.expected() + at, offset, firstRank, ranks}, count);
    return at + count;
  }

  std::vector<Collective> collectives() {
    Communicator* peers = &rank_.communicator;
    const uint32_t ranks = rank_.job.request.ranks;
    const auto next = static_cast<int>((rank_.index + 1) % ranks);
    const auto previous = static_cast<int>((rank_.index + ranks - 1) % ranks);
    const auto expectGathered = [=, this] {
      for (uint32_t source = 0; source < ranks; ++source) {
        expect(source * each_, each_, 0, source, 1);
      }
      return count_;
    };
    return {
        {"send_receive", [=, this] { peers->sendReceive(input_, output_, count_, next, previous); },
         [=, this] { return expect(0, count_, 0, previous, 1); }},
        {"broadcast", [=, this] { peers->broadcast(input_, output_, count_, 0); },
         [=, this] { return expect(0, count_, 0, 0, 1); }},
        {"all_reduce", [=, this] { peers->allReduce(input_, output_, count_); },
         [=, this] { return expect(0, count_, 0, 0, ranks); }},
        {"all_gather", [=, this] { peers->allGather(input_, output_, each_); }, expectGathered},
        {"reduce_scatter", [=, this] { peers->reduceScatter(input_, output_, each_); },
         [=, this] { return expect(0, each_, rank_.index * each_, 0, ranks); }},
    };
  }

  void measure(const Collective& collective) {
    const auto finish = [&] { rank_.communicator.finish(); };
    const uint32_t repeats = rank_.job.request.repeats;
    // The first call sets up connections, so it is not timed. Its result is wiped, so that it cannot pass for theirs.
    collective.call();
    rank_.device.zero(output_, count_ * sizeof(float));
    finish();
    rank_.job.team.barrier();
    const double start = now();
    for (uint32_t repeat = 0; repeat < repeats; ++repeat) {
      collective.call();
    }
    finish();
    const double seconds = (now() - start) / repeats;

    const uint32_t delivered = collective.expect();
    plantCorruption(rank_, collective.stage, output_ + delivered - 1);
    send({{"type", "timed"},
          {"rank", rank_.index},
          {"stage", collective.stage},
          {"bytes", count_ * sizeof(float)},
          {"seconds", seconds},
          {"wrong", comparer_.compare(output_, delivered, finish).wrong}});
  }

  const Rank& rank_;
  float* input_;
  float* output_;
  Comparer comparer_;
  /// Floats in the message under test, and in one rank's part of it.
  uint32_t count_ = 0;
  uint32_t each_ = 0;
};

}  // namespace

void checkCommunication(const Rank& rank) {
  const Request& request = rank.job.request;
  const uint32_t largest = *std::max_element(request.messageBytes.begin(), request.messageBytes.end());
  CommunicationCheck(rank, CommunicationCheck::floatsIn(largest, request.ranks)).run();
}

}  // namespace ddp
