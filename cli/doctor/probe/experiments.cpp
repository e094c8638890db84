#include "cli/doctor/probe/experiments.h"

#include <chrono>
#include <vector>

#include "cli/doctor/probe/protocol.h"

namespace nccltap::probe {
namespace {

// Batches are short, so that few of them meet a descheduling, none fills the launch queue, and none
// overruns the 64 times that NCCL keeps for its profiler plugin.
constexpr int kBatch = 16;
constexpr int kBatches = 151;
constexpr int kWarmUpBatches = 8;

// Far longer than the host needs to enqueue a call. On an idle stream, that time would count as the
// call's.
constexpr std::int64_t kHold = 2 * kMillisecond;

std::int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void call_batch(Workload& workload) {
  for (int call = 0; call < kBatch; ++call) {
    workload.call_briefly();
  }
}

}  // namespace

void warm_up(Workload& workload) {
  for (int batch = 0; batch < kWarmUpBatches; ++batch) {
    call_batch(workload);
    workload.wait_for_calls();
  }
  workload.compute(0);
}

CallCost time_brief_calls(Workload& workload) {
  const int calls = kBatch * workload.ranks();
  std::vector<std::int64_t> caller_times;
  std::vector<std::int64_t> finished_times;
  for (int batch = 0; batch < kBatches; ++batch) {
    const std::int64_t start = now_ns();
    call_batch(workload);
    const std::int64_t returned = now_ns();
    workload.wait_for_calls();
    finished_times.push_back((now_ns() - start) / calls);
    caller_times.push_back((returned - start) / calls);
  }
  return {.caller_ns = median(caller_times), .finished_ns = median(finished_times)};
}

void call_for_known_lengths(Workload& workload) {
  for (std::size_t repeat = 0; repeat < kRepeats; ++repeat) {
    for (std::size_t index = 0; index < kLengths.size(); ++index) {
      workload.hold(kHold);
      workload.call_for(kLengths[index], count_for_length(index));
      workload.wait_for_calls();
    }
  }
}

std::int64_t time_call_and_compute(Workload& workload) {
  std::vector<std::int64_t> times;
  for (std::size_t repeat = 0; repeat < kRepeats; ++repeat) {
    // The host's clock, because a timed event of our own would be what destroys the overlap.
    const std::int64_t start = now_ns();
    workload.call_for(kOverlapLength, kPlainCount);
    workload.compute(kOverlapLength);
    workload.wait_for_calls();
    times.push_back(now_ns() - start);
  }
  return median(times);
}

}  // namespace nccltap::probe
