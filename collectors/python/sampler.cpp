#include "collectors/python/sampler.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "collectors/shield.h"
#include "collectors/threads.h"
#include "model/hash.h"
#include "model/numbers.h"

namespace nccltap::python {
namespace {

constexpr std::int64_t kSamplePeriod = journal::Sample::kPeriodMs * kMillisecond;
// Where samples cost more, as in deep recursion, they become fewer: to 0.4% of a core.
constexpr std::int64_t kRestPerWork = 250;
constexpr std::int64_t kSamplesInMeanCost = 16;
// Reading each function again more often would be most of the cost.
constexpr std::int64_t kCodeTrustedFor = 10 * kSecond;
constexpr std::int64_t kHandOverPeriod = kSecond;

}  // namespace

Sampler::Sampler(Interpreter& interpreter, Activity& activity, const HostClock& clock,
                 FactQueue& fact_queue)
    : interpreter_(interpreter),
      activity_(activity),
      clock_(clock),
      fact_queue_(fact_queue),
      reader_(interpreter, kCodeTrustedFor),
      stalls_(interpreter, fact_queue) {}

void Sampler::start() {
  start_background_thread("nccltap-python", [this] { run(); });
}

void Sampler::run() {
  WakeCounter never_rung;
  std::int64_t mean_cost = 0;
  std::int64_t handed_over = 0;
  for (std::int64_t used = read_clock(CLOCK_THREAD_CPUTIME_ID);;) {
    const std::int64_t now = clock_.now();
    if (!interpreter_.is_shutting_down()) {
      shielded([&] { sample(now); });
    }
    if (now - handed_over >= kHandOverPeriod) {
      shielded([&] { hand_over(); });
      handed_over = now;
    }
    const std::int64_t before = std::exchange(used, read_clock(CLOCK_THREAD_CPUTIME_ID));
    mean_cost += (used - before - mean_cost) / kSamplesInMeanCost;
    // At random, or the samples might keep time with the steps.
    const auto period =
        static_cast<std::uint64_t>(std::max(kSamplePeriod, kRestPerWork * mean_cost));
    const std::uint64_t rest =
        (period / 2) + (hash_combine(0, static_cast<std::uint64_t>(now)) % period);
    never_rung.wait(0, static_cast<std::int64_t>(rest));
  }
}

void Sampler::sample(std::int64_t now) {
  const bool is_paused = marks_.is_paused();
  const bool has_progressed = activity_.take_progress() || is_paused;
  if (has_progressed) {
    stalls_.note_progress(now);
  }
  if (is_paused) {
    return;
  }
  Address thread = activity_.training_thread();
  bool was_read = reader_.read(thread, now, stack_);
  if (stack_.empty()) {
    // It may have ended, or no thread of Python's may make calls.
    const std::vector<Address> threads = reader_.threads();
    if (!threads.empty() && std::ranges::find(threads, thread) == threads.end()) {
      activity_.note_end_of_training_thread();
      thread = threads.front();
    }
    was_read = reader_.read(thread, now, stack_);
  }
  const bool is_waiting = activity_.is_waiting(thread);
  if (!has_progressed) {
    stalls_.look(thread, is_waiting, now);
  }
  const std::int64_t earned = (now - std::exchange(last_sample_, now)) / kByteEarnedIn;
  bytes_left_ = std::min(bytes_left_ + earned, kMostSavedBytes);
  if (was_read) {
    abridge(stack_);
    const std::lock_guard lock(mutex_);
    samples_.add(journal::Sample{.time_ms = now / kMillisecond,
                                 .node = tree_.add(stack_, bytes_left_),
                                 .waits = is_waiting ? 1 : 0});
  }
}

void Sampler::hand_over() {
  const std::lock_guard lock(mutex_);
  frames_.seal();
  samples_.seal();
  fact_queue_.add_blocks(bytes_);
  bytes_.clear();
}

}  // namespace nccltap::python
