#include "collectors/watched_context.h"

#include <algorithm>
#include <cstdlib>

namespace nccltap {
namespace {

using journal::Stage;
using journal::Watch;

// Events go back to the callers, and records to the writer, at least this often.
constexpr std::size_t kMostPerLane = 512;

// Coarse steps seldom change, and so cost nothing in the journal.
std::int64_t rounded_up(std::int64_t error) {
  return (error + kMicrosecond - 1) / kMicrosecond * kMicrosecond;
}

Notice progress(std::int64_t id, Stage stage, std::int64_t time) {
  return {.id = id, .time = time, .type = Notice::Type::progress, .stage = stage};
}

std::int64_t latest(Estimate estimate) {
  return estimate.time + estimate.error;
}

// Polling gives hard bounds. An anchor's estimate is used where it lies within them.
Estimate reconcile(std::optional<Estimate> anchored, std::int64_t earliest,
                   std::int64_t at_latest) {
  const Estimate bounded = Estimate::between(earliest, std::max(earliest, at_latest));
  if (!anchored || anchored->error > bounded.error) {
    return bounded;
  }
  const std::int64_t time = std::clamp(anchored->time, earliest, std::max(earliest, at_latest));
  return {.time = time, .error = std::max(anchored->error, std::abs(time - anchored->time))};
}

}  // namespace

void WatchedContext::add(const Mailbox& from, const LaunchEntry& launch) {
  lanes_[{&from, launch.stream}].launches.push_back(launch);
}

// An idle context is left alone: the job may reset the device without ending its communicators.
bool WatchedContext::needs_driver() const {
  return has_launches() || (tools_.uses_anchors && clock_.is_starting());
}

void WatchedContext::mark_open_at_abort() {
  for (auto& [key, lane] : lanes_) {
    lane.open_at_abort = lane.launches.size();
  }
}

gpu::Result WatchedContext::poll() {
  seen_.clear();
  is_behind_ = false;
  gpu::Result result = gpu::kSuccess;
  for (auto lane = lanes_.begin(); lane != lanes_.end() && result == gpu::kSuccess;) {
    result = query(lane->second);
    lane = lane->second.launches.empty() ? lanes_.erase(lane) : std::next(lane);
  }

  provisional_.clear();
  for (const Seen& seen : seen_) {
    provisional_.push_back(seen.end ? progress(seen.launch.id, Stage::ending, latest(*seen.end))
                                    : progress(seen.launch.id, Stage::running, latest(seen.start)));
  }
  tools_.sightings.replace(provisional_);

  // An anchor that was held up gets its best chance when the last launch has just ended.
  const bool wants_anchor = clock_.is_due(tools_.host.now()) || clock_.is_starting() ||
                            (clock_.is_blocked() && !has_launches());
  if (result == gpu::kSuccess && context_.is_usable() && tools_.uses_anchors && wants_anchor) {
    result = clock_.renew();
  }
  for (const Seen& seen : seen_) {
    if (seen.end && seen.was_open_at_abort) [[unlikely]] {
      tools_.mailbox.post(progress(seen.launch.id, Stage::ending, latest(*seen.end)));
    }
    tools_.mailbox.post(measure(seen));
    if (seen.end) {
      recycle(seen.launch);
    }
  }
  tools_.sightings.replace({});
  return result;
}

// Each query takes a lock that the job needs, so only a lane's oldest launch is asked about.
gpu::Result WatchedContext::query(Lane& lane) {
  std::int64_t asked = tools_.host.now();
  for (std::size_t count = 0; !lane.launches.empty() && context_.is_usable(); ++count) {
    if (count == kMostPerLane) {
      is_behind_ = true;
      break;
    }
    const LaunchEntry& launch = lane.launches.front();
    const gpu::Result result = tools_.driver.query(launch.end);
    if (result != gpu::kSuccess) {
      return result == gpu::kNotReady ? query_start(lane, asked) : result;
    }
    asked = tools_.host.now();
    seen_.push_back({.launch = launch,
                     .start = lane.oldest_start.value_or(bound(lane, launch.opened, asked)),
                     .end = bound(lane, launch.closed, asked),
                     .was_open_at_abort = lane.open_at_abort > 0});
    lane.open_at_abort -= lane.open_at_abort > 0 ? 1 : 0;
    lane.oldest_start.reset();
    lane.launches.pop_front();
  }
  return gpu::kSuccess;
}

gpu::Result WatchedContext::query_start(Lane& lane, std::int64_t asked) {
  const LaunchEntry& launch = lane.launches.front();
  gpu::Result result = gpu::kNotReady;
  if (launch.start != nullptr && !lane.oldest_start) {
    result = tools_.driver.query(launch.start);
  }
  if (result == gpu::kSuccess) {
    lane.oldest_start = bound(lane, launch.opened, tools_.host.now());
    seen_.push_back({.launch = launch, .start = *lane.oldest_start});
  }
  lane.blocked_at = asked;
  return result == gpu::kNotReady ? gpu::kSuccess : result;
}

Estimate WatchedContext::bound(const Lane& lane, Ticks recorded, std::int64_t seen) const {
  return Estimate::between(std::max(tools_.scale.time_of(recorded), lane.blocked_at), seen);
}

Notice WatchedContext::measure(const Seen& seen) const {
  const LaunchEntry& launch = seen.launch;
  Notice notice = seen.end ? progress(launch.id, Stage::ended, latest(*seen.end))
                           : progress(launch.id, Stage::running, latest(seen.start));
  Estimate start = seen.start;
  if (launch.watch == Watch::polled) {
    if (seen.end) {
      start.error += seen.end->error;
      const std::int64_t duration = seen.end->time - start.time;
      notice.duration = duration > 2 * start.error ? duration : journal::kNone;
    }
  } else if (launch.watch == Watch::timed && context_.is_usable()) {
    std::int64_t at_latest = latest(seen.start);
    if (seen.end) {
      float elapsed_ms = 0;
      if (tools_.driver.elapsed(&elapsed_ms, launch.start, launch.end) != gpu::kSuccess) {
        return notice;
      }
      notice.duration = std::max<std::int64_t>(to_ns(elapsed_ms), 0);
      at_latest = std::min(at_latest, latest(*seen.end) - notice.duration);
    }
    start = reconcile(clock_.place(launch.start), tools_.scale.time_of(launch.opened), at_latest);
  } else {
    return notice;
  }
  notice.stage = seen.end ? Stage::ended_timed : Stage::running_timed;
  notice.time = start.time;
  notice.uncertainty = rounded_up(start.error);
  return notice;
}

void WatchedContext::give_up(Stage stage) {
  const std::int64_t now = tools_.host.now();
  for (const auto& [key, lane] : lanes_) {
    for (const LaunchEntry& launch : lane.launches) {
      tools_.mailbox.post(progress(launch.id, stage, now));
      recycle(launch);
    }
  }
  lanes_.clear();
  seen_.clear();
  is_behind_ = false;
  for (const EventKind kind : {EventKind::timed, EventKind::untimed}) {
    if (EventBatch* batch = std::exchange(returned_[static_cast<std::size_t>(kind)], nullptr)) {
      context_.give_batch(kind, batch);
    }
  }
}

void WatchedContext::recycle(const LaunchEntry& launch) {
  const EventKind kind = kind_for(launch.watch);
  if (launch.start != nullptr) {
    recycle(kind, launch.start);
  }
  recycle(kind, launch.end);
}

void WatchedContext::recycle(EventKind kind, gpu::Event event) {
  EventBatch*& batch = returned_[static_cast<std::size_t>(kind)];
  if (batch == nullptr) {
    batch = context_.empty_batch();
  }
  if (batch != nullptr) {
    batch->events[batch->size++] = event;
    if (batch->size == EventBatch::kCapacity) {
      context_.give_batch(kind, std::exchange(batch, nullptr));
    }
  }
}

}  // namespace nccltap
