#include "core/timeline.h"

#include <semaphore.h>

#include <algorithm>

#include "core/immortal.h"
#include "core/lock.h"

namespace gpusim {
namespace {

// Working this far ahead keeps a briefly descheduled process from lengthening its peers'
// operations. What is resolved is final, so an abort can take this long.
constexpr Time kLookahead = 20 * kMillisecond;

struct Engine {
  std::vector<std::shared_ptr<Timeline>> busy;
  bool progress_noted = false;
  bool started = false;
  bool asleep = false;
  sem_t wake_up{};
};

// Peers wait for this process's arrivals even while the job makes no call.
void run_engine() {
  const Locked locked;
  auto& engine = immortal<Engine>();
  Time last_progress = now();
  while (true) {
    if (advance())
      last_progress = now();
    if (!engine.busy.empty()) {
      back_off(last_progress);
      continue;
    }
    engine.asleep = true;
    const Unlocked unlocked;
    sem_wait(&engine.wake_up);
    last_progress = now();
  }
}

void wake_engine(Engine& engine) {
  if (!engine.started) {
    engine.started = true;
    sem_init(&engine.wake_up, 0, 0);
    start_thread("gpusim-gpu", run_engine);
  } else if (engine.asleep) {
    engine.asleep = false;
    sem_post(&engine.wake_up);
  }
}

}  // namespace

MarkPtr Timeline::push(Command command) {
  MarkPtr started;
  if (hardware_) {
    command.after.push_back(hardware_->last_started);
    if (command.queue_use == QueueUse::holds)
      started = hardware_->last_started = std::make_shared<Mark>();
  }
  const Time enqueued = last_pushed_ = now();
  tail_ = std::make_shared<Mark>();
  pending_.push_back({std::move(command), enqueued, started, tail_});
  if (pending_.size() > 1)
    return tail_;

  advance(enqueued + kLookahead);
  auto& engine = immortal<Engine>();
  if (!pending_.empty() && !listed_) {
    listed_ = true;
    engine.busy.push_back(shared_from_this());
    wake_engine(engine);
  }
  return tail_;
}

void Timeline::abandon() {
  const Time moment = now();
  for (const Pending& entry : pending_) {
    entry.ended->at = moment;
    if (entry.started)
      entry.started->at = moment;
  }
  pending_.clear();
}

bool Timeline::advance(Time horizon) {
  bool progressed = false;
  while (!pending_.empty()) {
    Pending& entry = pending_.front();
    Time start = std::max(entry.earliest, last_end_);
    for (const MarkPtr& mark : entry.command.after)
      start = std::max(start, mark ? mark->at : 0);
    if (start > horizon)
      break;
    const Time started = entry.command.work ? entry.command.work->start_from(start) : start;
    if (entry.started && entry.started->at == kNever && started <= horizon) {
      entry.started->at = started;
      progressed = true;
    }
    const Time end = entry.command.work ? entry.command.work->run(start, horizon) : start;
    if (end > horizon)
      break;
    last_end_ = entry.ended->at = end;
    pending_.pop_front();
    progressed = true;
  }
  return progressed;
}

bool advance() {
  std::vector<std::shared_ptr<Timeline>>& busy = immortal<Engine>().busy;
  if (busy.empty())
    return false;
  const Time horizon = now() + kLookahead;
  bool progressed = false;
  bool& again = immortal<Engine>().progress_noted;
  do {
    again = false;
    for (const auto& timeline : busy) {
      if (timeline->advance(horizon))
        again = true;
    }
    progressed |= again;
  } while (again);
  std::erase_if(busy, [](const auto& timeline) {
    timeline->listed_ = !timeline->pending_.empty();
    return !timeline->listed_;
  });
  return progressed;
}

void note_progress() {
  immortal<Engine>().progress_noted = true;
}

bool has_passed(const MarkPtr& mark) {
  if (!mark)
    return true;
  // Read first: an end that a peer fixes during advance() is later than this.
  const Time moment = now();
  if (mark->at == kNever)
    advance();
  return mark->at <= moment;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a tail may be replaced while this waits.
void wait_for(MarkPtr mark, const std::function<void()>& check) {
  const Time since = now();
  while (!has_passed(mark)) {
    if (check)
      check();
    if (mark->at == kNever) {
      back_off(since);
    } else {
      const Time left = mark->at - now();
      const Unlocked unlocked;
      left < 20 * kMicrosecond ? spin_for(left) : sleep_for(left);
    }
  }
}

void forget_timelines_after_fork() {
  auto& engine = immortal<Engine>();
  engine.busy.clear();
  engine.started = engine.asleep = false;
}

}  // namespace gpusim
