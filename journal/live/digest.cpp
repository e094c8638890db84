#include "journal/live/digest.h"

#include <algorithm>
#include <iterator>

#include "journal/block_builder.h"
#include "journal/live/abridge.h"
#include "journal/live/abridge_facts.h"
#include "journal/record_parser.h"
#include "journal/survey.h"
#include "model/gone_communicators.h"
#include "model/numbers.h"

namespace nccltap::journal {
namespace {

// While a long journal is caught up with, this much may gather before it is shortened.
constexpr std::size_t kMostUnabridged = 512 * 1024;
constexpr std::size_t kMostPauses = 32;
// Pulses come every second.
constexpr Field kLongestPulsePeriod = 3 * kSecond;

template <typename Record>
void append_alone(std::string& segment, BlockKind kind, const Record& record) {
  BlockBuilder builder(kind, segment);
  builder.add(record);
  builder.seal();
}

Segment in_memory(std::uint64_t number, const std::string& bytes) {
  return {.number = number, .size = bytes.size(), .bytes = bytes};
}

std::unordered_set<CommId> long_gone_ids(const Process& process) {
  const std::vector<bool> is_long_gone = find_long_gone(process);
  std::unordered_set<CommId> ids;
  for (std::size_t index = 0; index < is_long_gone.size(); ++index) {
    if (is_long_gone[index]) {
      ids.insert(process.communicators[index].id);
    }
  }
  // The process may hold another of its ranks.
  for (const Communicator& comm : process.communicators) {
    if (!comm.has_ended) {
      ids.erase(comm.id);
    }
  }
  return ids;
}

void forget_times(Row& row) {
  row.timing = Timing::none;
  row.gpu_start_ns.reset();
  row.gpu_dur_ns.reset();
  row.gpu_share_ns.reset();
  row.exposed_ns.reset();
}

}  // namespace

Digest::State::State() : facts(file_header()), calls(file_header()) {}

void Digest::take(const Block& block) {
  reader_.reset();
  if (block.kind == BlockKind::calls) {
    take_calls(block);
  } else if (block.kind == BlockKind::facts) {
    take_facts(block);
  } else if (block.kind == BlockKind::pulse) {
    RecordParser(block.payload).visit_all([this](const Pulse& pulse) { take_pulse(pulse); });
  } else if (block.kind == BlockKind::marks) {
    RecordParser(block.payload).visit_all([this](const Span& span) { take_span(span); });
  } else if (block.kind == BlockKind::stall) {
    RecordParser(block.payload).visit_next([this](const Snapshot&) { state_.stall.clear(); });
    append_block(state_.stall, block.kind, block.payload);
  }
}

void Digest::take_calls(const Block& block) {
  CallParser(block.payload).visit_next([this](const Tally& tally) {
    const Field before = std::max<Field>(plausible(tally.calls_before), 0);
    if (before > state_.calls_written) {
      lose(Loss::calls);
    }
    state_.calls_before_first = state_.calls_before_first.value_or(before);
    state_.calls_seen += calls_in(tally);
    state_.calls_written = std::max(state_.calls_written, before + calls_in(tally));
  });
  append_block(state_.calls, block.kind, block.payload);
  state_.rows_changed = true;
  shorten_if_long();
}

void Digest::shorten_if_long() {
  if (state_.facts.size() + state_.calls.size() <= (2 * state_.abridged_size) + kMostUnabridged) {
    return;
  }
  if (state_.has_identity) {
    shorten();
  } else {
    state_.calls = file_header();
  }
}

void Digest::take_facts(const Block& block) {
  bool is_for_samples = false;
  RecordParser(block.payload).visit_all([&](const FrameNode&) { is_for_samples = true; });
  if (is_for_samples ||
      !state_.fact_hashes.insert(std::hash<std::string_view>()(block.payload)).second) {
    return;
  }
  RecordParser(block.payload).visit_all([this](const Identity&) { state_.has_identity = true; });
  append_block(state_.facts, block.kind, block.payload);
  state_.rows_changed = true;
  shorten_if_long();
}

void Digest::take_pulse(const Pulse& pulse) {
  const Field time = plausible(pulse.time);
  if (state_.knows_last_pulse && time - plausible(state_.pulse.time) > kLongestPulsePeriod) {
    state_.woke_at = time;
  }
  state_.rows_changed = state_.rows_changed || pulse.timer_stalled != state_.pulse.timer_stalled ||
                        pulse.exited != state_.pulse.exited;
  state_.pulse = pulse;
  state_.knows_last_pulse = true;
  state_.calls_written = std::max(state_.calls_written, plausible(pulse.calls_written));
}

// A paused rank's calls have no rows, and it must not look absent for that.
void Digest::take_span(Span span) {
  if (span.type != static_cast<Field>(Mark::Type::pause)) {
    return;
  }
  span.text = {};
  state_.pauses.push_back(span);
  if (state_.pauses.size() > kMostPauses) {
    state_.pauses.pop_front();
  }
}

void Digest::lose(Loss loss) {
  reader_.reset();
  append_alone(state_.calls, BlockKind::calls, Gap{});
  if (loss == Loss::anything) {
    state_.facts += kLostFacts;
  }
  state_.knows_last_pulse = false;
  state_.rows_changed = true;
}

void Digest::start_over() {
  reader_.reset();
  state_ = State();
}

void Digest::settle() {
  if (reader_ || !state_.has_identity) {
    return;
  }
  if (state_.rows_changed) {
    shorten();
  }
  reader_ = std::make_unique<Reader>(segments());
}

void Digest::shorten() {
  Reader reader(segments());
  const std::unordered_set<CommId> gone = long_gone_ids(reader.process());
  RowChoice choice(state_.outlived, gone);
  std::vector<std::int64_t> finished_calls;
  std::vector<std::int64_t> counted;
  while (const Row* row = reader.next()) {
    choice.add(*row);
    const bool was_counted = std::ranges::binary_search(state_.counted, row->id);
    if (!was_counted && is_unfinished(row->status)) {
      continue;
    }
    if (!was_counted) {
      count_(*row);
    }
    const bool is_fact =
        row->kind == Kind::setup && (creates_communicator(row->op) || ends_communicator(row->op) ||
                                     changes_communicator(row->op));
    (is_fact ? counted : finished_calls).push_back(row->id);
  }
  state_.oldest_open_ns = choice.oldest_open_ns();
  state_.kept = choice.choose(window_, state_.kept.first_recent);

  Abridged abridged = abridge(in_memory(0, state_.calls), state_.kept);
  std::ranges::copy_if(finished_calls, std::back_inserter(counted),
                       [&](std::int64_t id) { return abridged.holds(id); });
  std::ranges::sort(counted);
  counted.shrink_to_fit();
  state_.counted = std::move(counted);
  state_.calls = std::move(abridged.bytes);
  if (!gone.empty()) {
    state_.facts = abridge_facts(in_memory(0, state_.facts), gone, abridged.comm_indices,
                                 state_.forgotten_splits);
  }
  state_.abridged_size = state_.facts.size() + state_.calls.size();
  state_.left_calls_out = state_.left_calls_out || abridged.left_calls_out || !gone.empty();
  state_.left_open_calls_out = state_.left_open_calls_out || state_.kept.lacks_open_calls;
  state_.rows_changed = false;
}

std::vector<Segment> Digest::segments() {
  // The analysis doubts a rank that has dropped calls, and tells which by the ids that it lacks.
  // So those that were left out here count as dropped only along with real losses.
  Pulse pulse = state_.pulse;
  const bool has_losses = calls_lost() > 0 || state_.left_open_calls_out;
  pulse.calls_written = has_losses ? state_.calls_written : 0;
  state_.ending = file_header();
  for (const auto& [parent, count] : state_.forgotten_splits) {
    const Fact splits = fact_of(ForgottenSplits{.parent = parent, .count = count});
    const std::string text = splits.name + '=' + splits.value;
    append_alone(state_.ending, BlockKind::facts, Note{.device = kNone, .text = text});
  }
  for (const Span& pause : state_.pauses) {
    append_alone(state_.ending, BlockKind::marks, pause);
  }
  state_.ending += state_.stall;
  append_alone(state_.ending, BlockKind::pulse, pulse);
  return {in_memory(0, state_.facts), in_memory(1, state_.calls), in_memory(2, state_.ending)};
}

const Row* Digest::next() {
  const Row* row = reader_->next();
  if (row == nullptr) {
    return nullptr;
  }
  const bool is_closed = row->comm != nullptr && closed_.contains(row->comm->id);
  // Or a wait of long ago would weigh on the lateness for ever.
  const bool is_stale = row->id < state_.kept.first_recent && row->status == Status::ok &&
                        std::ranges::count(state_.kept.timed, row->id) == 0;
  if (!is_closed && !is_stale) {
    return row;
  }
  changed_ = *row;
  forget_times(changed_);
  if (is_closed) {
    changed_.status = Status::ok;
    changed_.seq.reset();
  }
  return &changed_;
}

std::int64_t Digest::calls_lost() const {
  const Field unread =
      state_.calls_written - state_.calls_before_first.value_or(0) - state_.calls_seen;
  return std::max<Field>(unread, 0) + std::max<Field>(plausible(state_.pulse.calls_dropped), 0);
}

std::optional<std::int64_t> Digest::awake_ns() const {
  if (!state_.woke_at) {
    return std::nullopt;
  }
  return plausible(state_.pulse.time) - *state_.woke_at;
}

}  // namespace nccltap::journal
