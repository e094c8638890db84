#include "collectors/program/marks.h"

#include <pthread.h>

#include <algorithm>
#include <memory>
#include <system_error>
#include <utility>

#include "collectors/host_clock.h"
#include "collectors/shield.h"
#include "collectors/threads.h"
#include "model/utf8.h"

namespace nccltap {
namespace {

constexpr std::size_t kLongestName = 100;
constexpr std::size_t kLongestMetadata = 256;
// Between two rounds of the writer, or before the first NCCL call.
constexpr std::size_t kMostPending = 8192;

constinit pthread_key_t thread_key{};

// Not in the middle of a UTF-8 character.
std::string_view cut(std::string_view text, std::size_t length) {
  while (length > 0 && length < text.size() && continues_character(text[length])) {
    --length;
  }
  return text.substr(0, length);
}

// Viewers cannot tell how ranges with equal times nest.
std::int64_t time_after(std::int64_t& last) {
  last = std::max(read_clock(CLOCK_MONOTONIC), last + 1);
  return last;
}

}  // namespace

ProgramMarks& ProgramMarks::of_process() {
  ProgramMarks* known = instance_.load(std::memory_order_acquire);
  if (known != nullptr) {
    return *known;
  }
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit int error = 0;
  pthread_once(&once, [] {
    error = pthread_key_create(&thread_key, leave_thread);
    error = error != 0 ? error : pthread_atfork(nullptr, nullptr, forget_parent);
  });
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot follow threads");
  }
  auto made = std::make_unique<ProgramMarks>();
  return instance_.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

// Another of the parent's threads may have held the lock.
void ProgramMarks::forget_parent() {
  instance_ = nullptr;
  affect_calls_ = false;
  here_ = nullptr;
  pthread_setspecific(thread_key, nullptr);
}

void ProgramMarks::leave_thread(void* thread) {
  Thread& leaving = *static_cast<Thread*>(thread);
  here_ = nullptr;
  shielded([&] {
    const std::lock_guard lock(leaving.owner->mutex_);
    while (leaving.depth > 0) {
      leaving.owner->pop(leaving);
    }
    leaving.is_taken = false;
  });
}

ProgramMarks::Thread& ProgramMarks::thread_here() {
  if (here_ == nullptr) {
    const auto idle = std::ranges::find(threads_, false, &Thread::is_taken);
    here_ = idle != threads_.end() ? &*idle : &threads_.emplace_back();
    here_->owner = this;
    here_->is_taken = true;
    here_->id = current_thread_id();
    pthread_setspecific(thread_key, here_);
    affect_calls_ = true;
  }
  return *here_;
}

Category ProgramMarks::push(std::string_view name, Category category, std::string_view metadata) {
  const std::lock_guard lock(mutex_);
  Thread& thread = thread_here();
  const std::size_t depth = thread.depth++;
  if (depth >= kDeepest) {
    return category;
  }
  Open& range = thread.ranges[depth] = open(Mark::Type::range, time_after(thread.last_time));
  const RangePaths::Path* parent = depth > 0 ? thread.ranges[depth - 1].path : nullptr;
  if (depth == 0 || parent != nullptr) {
    range.path = paths_.find_or_add(parent, cut(name, kLongestName), category);
  }
  if (range.path == nullptr) {
    ++dropped_;
    return category;
  }
  range.span.record.number = range.path->index;
  range.span.record.thread = thread.id;
  range.span.metadata = cut(metadata, kLongestMetadata);
  thread.innermost = range.path->index;
  return range.path->category;
}

bool ProgramMarks::pop() {
  if (here_ == nullptr || here_->depth == 0) {
    return false;
  }
  const std::lock_guard lock(mutex_);
  pop(*here_);
  return true;
}

void ProgramMarks::pop(Thread& thread) {
  const std::size_t depth = --thread.depth;
  if (depth < kDeepest && thread.ranges[depth].path != nullptr) {
    thread.innermost = thread.ranges[depth].path->parent;
    close(thread.ranges[depth], time_after(thread.last_time));
  }
}

std::uint32_t ProgramMarks::begin_step(std::optional<std::uint32_t> number) {
  const std::lock_guard lock(mutex_);
  const std::int64_t now = read_clock(CLOCK_MONOTONIC);
  close_step(now);
  const std::uint32_t step = number.value_or(next_step_);
  step_.emplace(open(Mark::Type::step, now)).span.record.number = step;
  next_step_ = step + 1;
  step_now_.store(step + 1, std::memory_order_relaxed);
  affect_calls_ = true;
  return step;
}

void ProgramMarks::end_step() {
  const std::lock_guard lock(mutex_);
  step_now_.store(0, std::memory_order_relaxed);
  close_step(read_clock(CLOCK_MONOTONIC));
}

void ProgramMarks::close_step(std::int64_t now) {
  if (std::optional<Open> step = std::exchange(step_, std::nullopt)) {
    close(*step, now);
  }
}

// The span on record covers every call that goes unrecorded.
void ProgramMarks::set_paused(bool paused) {
  const std::lock_guard lock(mutex_);
  if (paused && !pause_) {
    pause_ = open(Mark::Type::pause, read_clock(CLOCK_MONOTONIC));
    is_paused_ = true;
    affect_calls_ = true;
  } else if (!paused && pause_) {
    is_paused_ = false;
    close(*pause_, read_clock(CLOCK_MONOTONIC));
    pause_.reset();
  }
}

void ProgramMarks::add(const MemoryUse& use) {
  const std::lock_guard lock(mutex_);
  if (is_paused()) {
    return;
  }
  if (pending_.readings.size() == kMostPending) {
    ++dropped_;
    return;
  }
  pending_.readings.push_back({.time = read_clock(CLOCK_MONOTONIC),
                               .used = use.used.value_or(journal::kNone),
                               .allocated = use.allocated.value_or(journal::kNone),
                               .reserved = use.reserved.value_or(journal::kNone),
                               .peak = use.peak.value_or(journal::kNone),
                               .device = use.device.value_or(journal::kNone)});
}

CallOrigin ProgramMarks::place_here() const {
  return {.step = step_now_.load(std::memory_order_relaxed),
          .range = here_ != nullptr ? here_->innermost : RangePaths::Index{0}};
}

ProgramMarks::Open ProgramMarks::open(Mark::Type type, std::int64_t now) const {
  const journal::Span record{
      .start = now, .duration = journal::kNone, .type = static_cast<journal::Field>(type)};
  return {.span = {.record = record}, .began_paused = is_paused()};
}

void ProgramMarks::close(Open& open, std::int64_t now) {
  if (open.began_paused && is_paused() && !open.is_announced) {
    return;
  }
  // Without its end, an announced span would look open for ever. Steps and pauses explain rows.
  const std::size_t room = open.path != nullptr ? kMostPending : 2 * kMostPending;
  if (pending_.spans.size() >= room && !open.is_announced) {
    ++dropped_;
    return;
  }
  open.span.record.duration = now - open.span.record.start;
  pending_.spans.push_back(std::move(open.span));
}

void ProgramMarks::announce(Open& open) {
  if (!open.is_announced && !(open.began_paused && is_paused())) {
    pending_.spans.push_back(open.span);
    open.is_announced = true;
  }
}

ProgramMarks::Batch ProgramMarks::take() {
  const std::lock_guard lock(mutex_);
  for (Thread& thread : threads_) {
    for (std::size_t depth = 0; depth < std::min(thread.depth, kDeepest); ++depth) {
      if (thread.ranges[depth].path != nullptr) {
        announce(thread.ranges[depth]);
      }
    }
  }
  if (step_) {
    announce(*step_);
  }
  if (pause_) {
    announce(*pause_);
  }
  pending_.paths = paths_.take_new();
  pending_.dropped = dropped_;
  return std::exchange(pending_, {});
}

}  // namespace nccltap
