#include "collectors/gpu/timer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "collectors/log.h"
#include "collectors/shield.h"

namespace nccltap {
namespace {

using State = GpuContext::State;

// Timed events keep their own time, so asking seldom costs no precision.
constexpr std::int64_t kCalmPeriod = 30 * kMillisecond;
// When the job has been away from NCCL for a while. The writer sees its return, and wakes us.
constexpr std::int64_t kIdlePeriod = 120 * kMillisecond;
constexpr std::int64_t kIdleAfter = kSecond;
// For polling, and for handing events back to busy callers.
constexpr std::int64_t kAlertPeriod = kMillisecond;
constexpr std::int64_t kAlertAfterLoad = 50 * kMillisecond;
constexpr std::int64_t kPollAfterChange = 5 * kSecond;
// One launch in this long would use up a quarter of the stock in a calm period.
constexpr std::int64_t kBusyGap = 30 * kMicrosecond;

// Asking for free memory enters the kernel under the driver's lock, so it is rare.
constexpr std::int64_t kMemoryPeriod = 250 * kMillisecond;

// NCCL has waited for its kernels by then, so the last events fire at once or never.
constexpr std::int64_t kClosingTime = 200 * kMillisecond;
constexpr std::int64_t kExitTime = kSecond;
// How long a job's thread gives the timer.
constexpr std::int64_t kPatience = 500 * kMillisecond;

constexpr std::int64_t kStalledInRound = 60 * kMillisecond;
constexpr std::int64_t kStalledAsleep = kSecond;

}  // namespace

Timer::Timer(Parts parts)
    : parts_(std::move(parts)), scale_(parts_.host), mailbox_(parts_.mailboxes.add()) {
  last_heard_ = parts_.host.now();
  calls_seen_at_ = last_heard_.load();
  start_background_thread("nccltap-timer", [this] { run(); });
}

bool Timer::is_stalled(std::int64_t now) const {
  const std::int64_t limit = is_working_ ? kStalledInRound : kStalledAsleep;
  return !has_stopped_ && now - last_heard_ > limit;
}

void Timer::note_calls(std::int64_t now) {
  if (now - calls_seen_at_.exchange(now) > kIdleAfter / 2) {
    wake();
  }
}

// Silence alone proves nothing: the whole process may have been suspended. So a timer counts as
// stuck only once it has kept somebody waiting in vain, and has not been heard since.
template <typename Condition>
bool Timer::await(std::int64_t limit_ns, Condition condition) {
  const bool may_answer = !has_stopped_ && last_heard_ != stuck_since_;
  if (rounds_.wake_and_wait(may_answer ? limit_ns : 0, condition)) {
    return true;
  }
  if (const std::int64_t heard = last_heard_; parts_.host.now() - heard > kPatience / 2) {
    stuck_since_ = heard;
  }
  return false;
}

void Timer::catch_up() {
  await(kPatience, rounds_.fresh_round());
}

void Timer::prepare_for_abort() {
  const std::uint64_t request = ++aborts_announced_;
  await(kPatience, [&] { return aborts_prepared_ >= request; });
}

void Timer::park(GpuContext& context) {
  await(kPatience + kClosingTime, [&] { return context.state() != State::closing; });
  // The timer looks at this before each call, should it ever come back.
  context.change_state(State::closing, State::parked);
}

void Timer::let_go_of(const ContextEnd& end) {
  if (GpuContext* context = has_stopped_ ? nullptr : parts_.contexts.close(end)) {
    park(*context);
    context->bury();
  }
}

void Timer::stop() {
  stop_by_ = parts_.host.now() + kExitTime;
  if (!await(kExitTime + kPatience, [this] { return has_stopped_.load(); })) {
    log::fault(parts_.driver.title() + " stopped answering us, so the last calls have no GPU time");
  }
}

void Timer::run() {
  while (!has_stopped_) {
    rounds_.begin();
    const std::int64_t stop_by = stop_by_;
    std::int64_t pause = kCalmPeriod;
    shielded([&] { pause = do_round(); });
    last_heard_ = parts_.host.now();
    is_working_ = false;
    if (stop_by != 0) {
      has_stopped_ = !has_launches_ || last_heard_ >= stop_by;
      pause = std::min(pause, kAlertPeriod);
    }
    rounds_.end();
    if (pause > 0 && !has_stopped_) {
      rounds_.sleep(pause);
    }
  }
}

std::int64_t Timer::do_round() {
  const std::int64_t now = scale_.update();
  last_heard_ = now;
  is_working_ = true;
  const std::uint64_t aborts = aborts_announced_;

  const auto stay_alert = [&] {
    alert_until_ = std::max(alert_until_, now + (is_polling_ ? kPollAfterChange : kAlertAfterLoad));
  };
  for (GpuContext* context : parts_.contexts.take_opened()) {
    watch(*context);
    stay_alert();
  }
  const auto arrivals = static_cast<std::int64_t>(collect_launches());
  if (arrivals > 0 && (is_polling_ || arrivals * kBusyGap > now - last_round_)) {
    stay_alert();
  }
  last_round_ = now;
  govern_sampling(now);
  parts_.each_round();

  bool is_behind = false;
  has_launches_ = false;
  for (auto item = watched_.begin(); item != watched_.end();) {
    auto& [context, watched] = *item;
    serve(*context, watched, now);
    if (context->state() == State::closing || (is_polling_ && watched.launches.saw_change())) {
      stay_alert();
    }
    is_behind = is_behind || watched.launches.is_behind();
    has_launches_ = has_launches_ || watched.launches.has_launches();
    const bool is_gone = context->state() == State::dead && !watched.launches.has_launches();
    item = is_gone ? watched_.erase(item) : std::next(item);
  }
  if (is_behind) {
    return 0;
  }
  if (aborts != aborts_prepared_) {
    for (auto& [context, watched] : watched_) {
      watched.launches.mark_open_at_abort();
    }
    aborts_prepared_ = aborts;
  }
  if (now < alert_until_) {
    return kAlertPeriod;
  }
  const bool has_work = is_polling_ || has_launches_ || parts_.memory_marks != nullptr;
  const bool is_idle = !has_work && now - calls_seen_at_ > kIdleAfter;
  return is_idle ? kIdlePeriod : kCalmPeriod;
}

std::size_t Timer::collect_launches() {
  std::size_t count = 0;
  parts_.mailboxes.for_each([&](Mailbox& mailbox) {
    mailbox.launches.look();
    // Looked at second, so that what each of those launches waited for is here.
    mailbox.waits.look();
    for (; const WaitEntry* entry = mailbox.waits.front(); mailbox.waits.pop()) {
      watch(*entry->context).launches.add(mailbox, *entry);
    }
    for (; const LaunchEntry* launch = mailbox.launches.front(); mailbox.launches.pop()) {
      watch(*launch->context).launches.add(mailbox, *launch);
      if (parts_.sample_shift != nullptr) {
        governor_.count(launch->start != nullptr, scale_.length_of(launch->cost));
      }
      ++count;
    }
  });
  return count;
}

Timer::Watched& Timer::watch(GpuContext& context) {
  auto found = watched_.find(&context);
  if (found == watched_.end()) {
    const WatchedContext::Tools tools{.host = parts_.host,
                                      .scale = scale_,
                                      .mailbox = mailbox_,
                                      .sightings = sightings_,
                                      .times_calls = parts_.times_calls};
    is_polling_ = is_polling_ || context.timing().needs_frequent_polls();
    found = watched_.emplace(&context, Watched{.launches = WatchedContext(context, tools)}).first;
  }
  return found->second;
}

void Timer::serve(GpuContext& context, Watched& watched, std::int64_t now) {
  WatchedContext& launches = watched.launches;
  const bool was_closing = context.state() == State::closing;
  if (was_closing) {
    // Its last launch was handed over before it began to close, but maybe after we looked.
    [[maybe_unused]] const std::size_t late_arrivals = collect_launches();
  }
  const bool is_quiet = !launches.has_events() && (was_closing || stop_by_ != 0);
  if (context.is_usable() && !is_quiet && launches.needs_driver()) {
    if (!context.is_same_life()) {
      fail(context, launches, gpu::kDeinitialized);
    } else if (const gpu::Result result = poll(context, launches); result != gpu::kSuccess) {
      fail(context, launches, result);
    }
  }
  if (was_closing && !watched.closing_since) {
    look_for_lasting_error(context, launches);
  }
  if (parts_.memory_marks != nullptr && now >= watched.next_memory_sample) {
    watched.next_memory_sample = now + kMemoryPeriod;
    sample_memory(context);
  }

  watched.closing_since =
      was_closing ? watched.closing_since.value_or(now) : std::optional<std::int64_t>();
  const bool is_overdue =
      watched.closing_since && now - *watched.closing_since > kClosingTime && !launches.is_behind();
  if (was_closing && (!launches.has_launches() || is_overdue)) {
    context.change_state(State::closing, State::parked);
    watched.closing_since.reset();
  }
  if (!context.is_usable()) {
    launches.give_up(journal::Stage::abandoned);
  }
}

gpu::Result Timer::enter(const GpuContext& context) {
  gpu::Result result = parts_.driver.set_current(context.handle());
  if (result == gpu::kSuccess && !is_relaxed_) {
    // In the default mode, a query breaks any capture that another thread has under way.
    int mode = gpu::kCaptureModeRelaxed;
    result = parts_.driver.exchange_capture_mode(&mode);
    is_relaxed_ = result == gpu::kSuccess;
  }
  return result;
}

gpu::Result Timer::poll(const GpuContext& context, WatchedContext& launches) {
  const gpu::Result result = enter(context);
  return result == gpu::kSuccess ? launches.poll() : result;
}

void Timer::sample_memory(const GpuContext& context) {
  if (parts_.driver.memory_info == nullptr || parts_.memory_marks->is_paused() || stop_by_ != 0 ||
      context.state() != State::open || !context.is_same_life() ||
      enter(context) != gpu::kSuccess) {
    return;
  }
  std::size_t free = 0;
  std::size_t total = 0;
  if (parts_.driver.memory_info(&free, &total) == gpu::kSuccess) {
    parts_.memory_marks->add(
        {.device = context.device(), .used = static_cast<std::int64_t>(total - free)});
  }
}

// With no launch in flight, only the job has met it. NCCL has just used the context, so we may.
void Timer::look_for_lasting_error(GpuContext& context, WatchedContext& launches) {
  if (parts_.driver.memory_info == nullptr || !context.is_usable() || !context.can_tell_lives() ||
      !context.is_same_life()) {
    return;
  }
  std::size_t free = 0;
  std::size_t total = 0;
  gpu::Result result = enter(context);
  result = result == gpu::kSuccess ? parts_.driver.memory_info(&free, &total) : result;
  if (gpu::is_lasting(result)) {
    fail(context, launches, result);
  }
}

void Timer::fail(GpuContext& context, WatchedContext& launches, gpu::Result result) {
  context.bury();
  // After a reset or at shutdown, the work may well have been done.
  launches.give_up(result == gpu::kDeinitialized ? journal::Stage::abandoned
                                                 : journal::Stage::lost);
  const std::string where = "GPU " + std::to_string(context.device());
  if (result == gpu::kDeinitialized) {
    log::info("the context on " + where + " has gone, so timing there ends");
    return;
  }
  const std::string error = parts_.driver.describe(result);
  parts_.on_error(result, context.device());
  log::fault(parts_.driver.title() + " reports " + error + " on " + where +
             ", so calls there are no longer timed");
}

void Timer::govern_sampling(std::int64_t now) {
  if (parts_.sample_shift == nullptr) {
    return;
  }
  const unsigned shift = governor_.decide(now);
  if (shift != parts_.sample_shift->load(std::memory_order_relaxed)) {
    parts_.sample_shift->store(shift, std::memory_order_relaxed);
    log::debug("timing one launch in " + std::to_string(1U << shift));
  }
  if (shift > sparsest_shift_) {
    sparsest_shift_ = shift;
    parts_.fact_queue.note(fact::kSample, std::to_string(1U << shift));
  }
}

}  // namespace nccltap
