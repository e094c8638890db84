#include "collectors/writer/recorder.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "collectors/gpu/timer.h"
#include "collectors/log.h"
#include "collectors/shield.h"
#include "model/ending_facts.h"

namespace nccltap {
namespace {

using journal::Field;
using journal::Watch;

// With the timer's period, this keeps the journal within 100 ms of the job.
constexpr std::int64_t kCalmWritePeriod = 40 * kMillisecond;
constexpr std::int64_t kBusyPeriod = 4 * kMillisecond;
constexpr std::int64_t kBusyCallsPerMillisecond = 50;
constexpr std::int64_t kPulsePeriod = kSecond;
// A launcher kills the other ranks soon after one has died, and only their pulses show which did.
constexpr std::int64_t kQuickPulsePeriod = 3 * kCalmWritePeriod;
// A reader holds a call until its last record, so those must not trail far behind.
constexpr std::int64_t kCallsBetweenNotices = 64;
constexpr std::size_t kMostWaitingFacts = 4 << 20;
constexpr std::int64_t kAnyId = std::numeric_limits<std::int64_t>::max();

template <typename Value>
Field field(Value value) {
  return static_cast<Field>(value);
}

}  // namespace

Recorder::Recorder(const HostClock& host, Mailboxes& mailboxes, FactQueue& fact_queue,
                   JournalSink::Naming naming)
    : host_(host),
      mailboxes_(mailboxes),
      fact_queue_(fact_queue),
      sink_(std::move(naming)),
      scale_(host) {
  fact_queue_.note(fact::kHeartbeatPeriod, std::to_string(kQuickPulsePeriod));
}

void Recorder::start() {
  start_background_thread("nccltap-writer", [this] {
    run_.announce();
    run();
  });
}

bool Recorder::finish(Epilogue epilogue, std::int64_t limit_ns) {
  epilogue_ = std::move(epilogue);
  should_finish_ = true;
  return rounds_.wake_and_wait(limit_ns, [this] { return has_finished_.load(); });
}

void Recorder::run() {
  rounds_.sleep(kBusyPeriod);
  while (!has_finished_) {
    rounds_.begin();
    const bool is_last = should_finish_;
    const std::int64_t before = now_;
    std::int64_t calls = 0;
    shielded([&] { calls = do_round(is_last); });
    if (is_last) {
      mailboxes_.release_writers_queues();
      shielded([this] {
        if (const std::optional<std::filesystem::path> stem = sink_.stem()) {
          epilogue_(*stem);
        }
      });
      has_finished_ = true;
    }
    rounds_.end();
    const bool is_busy = calls * kMillisecond > kBusyCallsPerMillisecond * (now_ - before);
    rounds_.sleep(is_busy || is_last ? kBusyPeriod : kCalmWritePeriod);
  }
}

std::int64_t Recorder::do_round(bool is_last) {
  // Whatever speaks of a call is taken before the calls are, so it never precedes its call.
  Timer* const timer = timer_;
  const bool timer_is_stalled = timer != nullptr && timer->is_stalled(host_.now());
  const std::vector<LaunchUpdate> sightings =
      timer_is_stalled ? timer->take_sightings() : std::vector<LaunchUpdate>();
  const bool lost_notices = look_at_sources();
  now_ = scale_.update();
  if (!(active_.empty() && with_notices_.empty())) {
    const auto is_new = [](const Source* source) { return !source->front_is_written; };
    if (!with_notices_.empty() || std::ranges::any_of(active_, is_new)) {
      last_news_ = now_;
    }
    if (timer != nullptr) {
      timer->note_calls(now_);
    }
  }
  notice_stop();
  if (!sink_.was_opened() && !open_journal()) {
    return 0;
  }
  // After the calls were looked at, so that each one's path is known.
  ProgramMarks::Batch marks = take_marks();
  if (facts_.size() < kMostWaitingFacts) {
    fact_queue_.take_blocks(facts_);
  }
  if (is_last) {
    // For the copies, which otherwise follow in the next round.
    fact_queue_.take_blocks(facts_);
    sink_.retry_now();
  }

  // First, so that a reader who sees a hole in the calls has seen the pause.
  write_marks(marks);
  write_returns();
  const std::int64_t calls = write_calls();
  write_notices(kAnyId);
  for (const LaunchUpdate& sighting : sightings) {
    write_notice(sighting);
  }
  if (lost_notices) {
    calls_.add(journal::Gap{.time = now_});
  }
  calls_.seal();
  write_pulse(timer_is_stalled, is_last);
  hand_over();
  pause_flag_.reconcile(sink_, program_, now_);
  return calls + std::ssize(marks.spans);
}

ProgramMarks::Batch Recorder::take_marks() {
  ProgramMarks::Batch batch = program_.take();
  for (const RangePaths::Path* path : batch.paths) {
    fact_queue_.add(journal::Path{.index = path->index,
                                  .parent = path->parent,
                                  .category = field(path->category),
                                  .text = path->name});
  }
  if (std::exchange(marks_dropped_, batch.dropped) == 0 && batch.dropped > 0) {
    log::fault("ranges are being dropped, since they come too fast or have too many names");
  }
  return batch;
}

void Recorder::write_marks(ProgramMarks::Batch& batch) {
  for (auto& [span, metadata] : batch.spans) {
    span.start = host_.from_monotonic(span.start);
    span.text = metadata;
    marks_.add(span);
    if (bytes_.size() >= sink_.largest_append()) {
      hand_over();
    }
  }
  for (journal::Memory& reading : batch.readings) {
    reading.time = host_.from_monotonic(reading.time);
    marks_.add(reading);
  }
  marks_.seal();
}

void Recorder::add_new_sources() {
  // The walk gives the newest first.
  const Mailbox* const newest_known = sources_.empty() ? nullptr : sources_.back().mailbox;
  const auto known = static_cast<std::ptrdiff_t>(sources_.size());
  bool is_new = true;
  mailboxes_.for_each([&](Mailbox& mailbox) {
    is_new = is_new && &mailbox != newest_known;
    if (is_new) {
      sources_.push_back({.mailbox = &mailbox});
    }
  });
  std::reverse(sources_.begin() + known, sources_.end());
}

// Returns whether notices were lost.
bool Recorder::look_at_sources() {
  add_new_sources();
  bool lost_notices = false;
  with_notices_.clear();
  for (Source& source : sources_) {
    const std::int64_t lost = source.mailbox->notices_lost.load();
    lost_notices = std::exchange(source.notices_lost, lost) != lost || lost_notices;
    source.mailbox->notices.look();
    if (source.mailbox->notices.front() != nullptr) {
      with_notices_.push_back(source.mailbox);
    }
  }
  // A notice may speak of a call from a thread that has only just begun.
  add_new_sources();
  active_.clear();
  for (Source& source : sources_) {
    source.mailbox->calls.look();
    if (source.mailbox->calls.front() != nullptr) {
      active_.push_back(&source);
    }
  }
  return lost_notices;
}

// There is no file until there is a row for it.
bool Recorder::open_journal() {
  const std::optional<Communicator> first = fact_queue_.first_communicator();
  if (!first && active_.empty()) {
    return false;
  }
  sink_.open(first.value_or(Communicator{}));
  repeat_identity_ = true;
  return true;
}

void Recorder::write_returns() {
  for (Source* source : active_) {
    ChunkQueue<CallEntry>& queue = source->mailbox->calls;
    if (source->front_is_written && queue.front_is_done()) {
      journal::Return record{.id = queue.front()->id};
      fill_return(record, *queue.front());
      if (queue.front()->is_hidden == 0) {
        calls_.add(record);
      }
      queue.pop();
      source->front_is_written = false;
    }
  }
}

// Merges the threads' calls by id.
std::int64_t Recorder::write_calls() {
  const auto is_spent = [](Source* source) {
    return source->front_is_written || source->mailbox->calls.front() == nullptr;
  };
  const auto next_id = [](Source* source) { return source->mailbox->calls.front()->id; };
  std::erase_if(active_, is_spent);

  std::int64_t written = 0;
  while (!active_.empty()) {
    const auto first = std::ranges::min_element(active_, {}, next_id);
    Source& source = **first;
    ChunkQueue<CallEntry>& queue = source.mailbox->calls;
    const std::int64_t id = queue.front()->id;
    write_call(*queue.front(), queue.front_is_done());
    if (queue.front_is_done()) {
      queue.pop();
    } else {
      source.front_is_written = true;
    }
    if (is_spent(&source)) {
      active_.erase(first);
    }
    if (++written % kCallsBetweenNotices == 0) {
      write_notices(id);
      if (bytes_.size() >= sink_.largest_append()) {
        hand_over();
      }
    }
  }
  return written;
}

void Recorder::write_call(const CallEntry& entry, bool has_returned) {
  journal::Call record{.start = scale_.time_of(entry.start),
                       .count = field(entry.count),
                       .op = field(entry.op),
                       .comm = entry.comm,
                       .seq = entry.seq,
                       .stream = field(reinterpret_cast<std::uintptr_t>(entry.stream)),
                       .thread = entry.thread,
                       .dtype = entry.dtype,
                       .redop = field(entry.redop),
                       .peer = entry.peer,
                       .id = entry.id,
                       .flags = entry.first_flags,
                       .replay = entry.replay,
                       .plugin = entry.plugin,
                       .range = entry.place.range,
                       .step = entry.place.step,
                       .stack = entry.place.stack};
  if (has_returned) {
    fill_return(record, entry);
  }
  if (entry.is_hidden == 0) [[likely]] {
    calls_.add(record);
  }
}

template <typename Record>
void Recorder::fill_return(Record& record, const CallEntry& entry) {
  record.duration = scale_.length_of(entry.end - entry.start);
  record.watch = field(entry.watch);
  record.flags = entry.flags;
  if (entry.watch == Watch::grouped) {
    record.group = entry.id - entry.group_distance + 1;
    record.launch = entry.id - entry.launch_distance + 1;
  } else if (entry.watch == Watch::rejected) [[unlikely]] {
    record.result = entry.result;
    write_failure(entry.id);
  }
}

void Recorder::write_notices(std::int64_t up_to_id) {
  for (Mailbox* mailbox : with_notices_) {
    ChunkQueue<LaunchUpdate>& queue = mailbox->notices;
    for (const LaunchUpdate* notice = queue.front();
         notice != nullptr && notice->id + notice->to_last <= up_to_id; notice = queue.front()) {
      write_notice(*notice);
      queue.pop();
    }
  }
}

void Recorder::write_notice(const LaunchUpdate& notice) {
  switch (notice.type) {
    case LaunchUpdate::Type::progress:
      calls_.add(journal::Progress{.start = notice.time,
                                   .duration = notice.duration,
                                   .uncertainty = notice.uncertainty,
                                   .id = notice.id,
                                   .stage = field(notice.stage),
                                   .placing = field(notice.placing),
                                   .fork = notice.fork,
                                   .fork_call = notice.fork_call,
                                   .sync_start = notice.sync_start,
                                   .sync_end = notice.sync_end,
                                   .after_1 = notice.after[0],
                                   .after_2 = notice.after[1],
                                   .after_3 = notice.after[2],
                                   .after_4 = notice.after[3],
                                   .sync_gaps = notice.sync_gaps});
      break;
    case LaunchUpdate::Type::join:
      calls_.add(journal::Join{.time_us = (notice.time + (kMicrosecond / 2)) / kMicrosecond,
                               .call = notice.duration,
                               .id = notice.id,
                               .more = notice.more,
                               .by = field(notice.joined_by),
                               .error_us = notice.uncertainty / kMicrosecond});
      break;
    case LaunchUpdate::Type::launch:
      if (notice.watch == Watch::rejected) {
        write_failure(notice.id);
      }
      calls_.add(journal::Launch{.time = scale_.time_of(notice.time),
                                 .id = notice.id,
                                 .group = notice.to_first,
                                 .watch = field(notice.watch),
                                 .flags = notice.flags,
                                 .result = notice.result});
      break;
    case LaunchUpdate::Type::kernel:
      calls_.add(journal::Kernel{.start = notice.time,
                                 .duration = notice.duration,
                                 .uncertainty = notice.uncertainty,
                                 .stage = field(notice.stage),
                                 .id = notice.id,
                                 .algo = notice.algo,
                                 .proto = notice.proto});
      break;
  }
}

void Recorder::write_failure(std::int64_t id) {
  const std::string text = fact_queue_.take_failure(id);
  if (!text.empty()) {
    calls_.add(journal::Failure{.id = id, .text = text});
  }
}

void Recorder::notice_stop() {
  if (run_.take_stop()) {
    fact_queue_.note(fact::kToldToStop, std::to_string(host_.start_unix_ns() + now_));
  }
}

void Recorder::write_pulse(bool timer_is_stalled, bool is_last) {
  journal::Pulse pulse{.time = now_,
                       .timer_silence = journal::kNone,
                       .calls_written = calls_.calls_sealed(),
                       .calls_dropped = fact_queue_.calls_dropped(),
                       .timer_stalled = timer_is_stalled ? 1 : 0,
                       .exited = is_last ? 1 : 0,
                       .marks_dropped = marks_dropped_};
  for (const Source& source : sources_) {
    pulse.calls_dropped += source.mailbox->calls_dropped.load();
  }
  if (const Timer* timer = timer_) {
    pulse.timer_silence = std::max<Field>(now_ - timer->last_heard(), 0);
  }
  const journal::Pulse last = last_pulse_.value_or(journal::Pulse{.time = -kPulsePeriod});
  if (pulse.calls_dropped > 0 && last.calls_dropped == 0) {
    log::fault("calls are being dropped, since the journal is not written as fast as they come");
  }
  // A call's own record shows life too.
  const bool is_quickly_due = now_ - last_news_ < kQuickHeartbeatsFor &&
                              now_ - std::max(last.time, last_news_) >= kQuickPulsePeriod;
  if (is_last || is_quickly_due || now_ - last.time >= kPulsePeriod ||
      pulse.calls_dropped != last.calls_dropped || pulse.timer_stalled != last.timer_stalled) {
    pulses_.add(pulse);
    pulses_.seal();
    last_pulse_ = pulse;
  }
}

void Recorder::hand_over() {
  if (facts_.empty() && bytes_.empty()) {
    return;
  }
  // Without it the journal is unreadable, so there is a copy beyond the first write's facts.
  if (std::exchange(repeat_identity_, false)) {
    bytes_ += sink_.identity();
  }
  if (lost_blocks_) {
    std::string gap;
    journal::BlockBuilder builder(journal::BlockKind::calls, gap);
    builder.add(journal::Gap{.time = now_});
    builder.seal();
    bytes_.insert(0, gap);
  }
  lost_blocks_ = !sink_.append(bytes_.insert(0, facts_), now_);
  bytes_.clear();
  if (!lost_blocks_) {
    facts_.clear();
  }
}

}  // namespace nccltap
