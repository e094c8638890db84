#include "journal/row_assembler.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "journal/row_filling.h"
#include "model/numbers.h"

namespace nccltap::journal {
namespace {

// Thousands of readers must not each keep room for their worst moment.
constexpr std::size_t kMostSpare = 128;
// The plugin reports some operations just after their end, and others never.
constexpr std::int64_t kKernelGrace = 2 * kSecond;

// Loading fields as one stalls if they have just been stored apart.
void copy_in_parts(Repeat& to, const Repeat& from) {
  to.id = from.id;
  to.seq = from.seq;
  to.host_start_ns = from.host_start_ns;
  to.host_dur_ns = from.host_dur_ns;
  to.gpu_start_ns = from.gpu_start_ns;
  to.gpu_dur_ns = from.gpu_dur_ns;
  to.uncertainty_ns = from.uncertainty_ns;
  to.step = from.step;
  to.shape = from.shape;
}

// Whether none is negative, or one that plausible() would change.
template <typename... Fields>
bool are_ordinary(Fields... fields) {
  return static_cast<std::uint64_t>((fields | ...)) < kLargestField;
}

}  // namespace

[[gnu::flatten]] const Row* RowAssembler::next_row(RecordParser& parser) {
  const auto add_record = [this](const auto& record) -> decltype(add(record)) { add(record); };
  while (true) {
    if (const Row* row = take()) {
      return row;
    }
    if (!parser.visit_next(add_record)) {
      return nullptr;
    }
  }
}

[[gnu::flatten]] std::span<const Repeat> RowAssembler::next_repeats(RecordParser& parser,
                                                                    Field last_id,
                                                                    std::size_t count) {
  // That of the previous Call record, if it was read here.
  std::optional<int> shape;
  bool may_give = false;
  const auto add_record = [&]<typename Record>(const Record& record,
                                               std::uint64_t changed) -> decltype(add(record)) {
    bool is_brief = false;
    if constexpr (std::is_same_v<Record, Call>) {
      if (!shape || (changed & ~ShapeTable::kOwnFields) != 0) {
        shape = shapes_.shape_of(record, survey_);
      }
      is_brief = add_brief(record, *shape);
    } else if constexpr (std::is_same_v<Record, Progress>) {
      is_brief = add_brief(record);
    }
    if (!is_brief) {
      add_in_full(record);
    }
    may_give = !is_brief || !std::is_same_v<Record, Call> || window_.size() > longest_window_;
  };

  while (!is_out_of_turn()) {
    while (!window_.empty() && window_.front().is_settled()) {
      if (window_.front().full || window_.front().id() > last_id || count == repeats_.size()) {
        return std::span(repeats_).first(count);
      }
      copy_in_parts(repeats_[count++], window_.front().brief);
      window_.pop_front();
    }
    for (may_give = false; !may_give;) {
      if (!parser.visit_next(add_record)) {
        return std::span(repeats_).first(count);
      }
    }
  }
  return std::span(repeats_).first(count);
}

const Row& RowAssembler::row_of(const Repeat& repeat) {
  return *give(spell_out(repeat, Stage::ended_timed));
}

bool RowAssembler::may_have_row() const {
  return is_out_of_turn() || (!window_.empty() && window_.front().is_settled());
}

bool RowAssembler::add_brief(const Call& record, int shape) {
  if (shape == ShapeTable::kNoShape || !expects_news_ || record.id <= highest_id_ ||
      !are_ordinary(record.id, record.seq, record.start, record.duration)) {
    return false;
  }
  highest_id_ = record.id;
  latest_call_ns_ = survey_.unix_ns(0) + record.start;
  WaitingCall& call = window_.push_back();
  call.brief.id = record.id;
  call.brief.seq = record.seq;
  call.brief.host_start_ns = latest_call_ns_;
  call.brief.host_dur_ns = record.duration;
  call.brief.step = Origin::of(record).step;
  call.brief.shape = static_cast<std::uint16_t>(shape);
  call.gaps_before = gaps_;
  call.stage = Stage::queued;
  return true;
}

bool RowAssembler::add_brief(const Progress& record) {
  const bool has_ended = record.stage == static_cast<Field>(Stage::ended_timed);
  const Stage stage = has_ended ? Stage::ended_timed : Stage::running_timed;
  WaitingCall* const call = window_.find(record.id);
  if (call == nullptr || call->full || record.stage != static_cast<Field>(stage) ||
      stage <= call->stage || !are_ordinary(record.start, record.duration, record.uncertainty)) {
    return false;
  }
  const std::int64_t start_ns = survey_.unix_ns(0) + record.start;
  if (start_ns + record.duration > survey_.first_abort_ns()) {
    return false;
  }
  has_news_ = true;
  call->stage = stage;
  // As in any row, the anchor's error must not put the start before the call.
  call->brief.gpu_start_ns = std::max(start_ns, call->brief.host_start_ns);
  call->brief.gpu_dur_ns = record.duration;
  call->brief.uncertainty_ns = record.uncertainty;
  return true;
}

void RowAssembler::add(const Call& record) {
  const Field id = plausible(record.id);
  const bool is_in_order = id > highest_id_;
  if (is_in_order) [[likely]] {
    highest_id_ = id;
  } else if (find(id) != nullptr) {
    return;
  }
  WaitingCall& waiting = window_.push_back();
  waiting.brief.id = id;
  waiting.full = open(record);
  OpenCall& call = *waiting.full;
  latest_call_ns_ = call.arguments.start_ns;
  if (!is_in_order) [[unlikely]] {
    window_.sort_in_last();
  }
  apply_return(call, record);
}

CallPointer RowAssembler::open(const Call& record) {
  CallPointer call;
  if (spare_.empty()) [[unlikely]] {
    call = std::make_unique<OpenCall>();
  } else {
    call = std::move(spare_.back());
    spare_.pop_back();
    call->reopen();
  }
  call->id = plausible(record.id);
  set_arguments(call->arguments, record);
  call->portion.launch = call->id;
  call->gaps_before = gaps_;
  if (record.plugin != 0) [[unlikely]] {
    call->kernel_awaited = stage_from(wrapping_add(record.plugin, -1));
  }
  return call;
}

CallPointer RowAssembler::spell_out(const Repeat& brief, Stage stage) {
  Call record = shapes_.call_of(brief.shape);
  record.id = brief.id;
  record.seq = brief.seq;
  record.start = brief.host_start_ns - survey_.unix_ns(0);
  record.duration = brief.host_dur_ns;
  record.step = brief.step;
  CallPointer call = open(record);
  apply_return(*call, record);
  if (stage == Stage::ended_timed) {
    // All that matters of its end is that no abort came before it.
    call->bracket.end_ns = std::numeric_limits<std::int64_t>::min();
    call->settled = true;
  }
  if (stage != Stage::queued) {
    call->bracket.advance(stage, brief.gpu_start_ns, brief.gpu_dur_ns, brief.uncertainty_ns);
  }
  return call;
}

OpenCall& RowAssembler::in_full(WaitingCall& call) {
  if (!call.full) [[unlikely]] {
    call.full = spell_out(call.brief, call.stage);
    call.full->gaps_before = call.gaps_before;
  }
  return *call.full;
}

CallPointer RowAssembler::take_front() {
  WaitingCall& oldest = window_.front();
  in_full(oldest);
  window_.pop_front();
  return std::move(oldest.full);
}

void RowAssembler::set_arguments(Arguments& arguments, const Call& record) const {
  arguments.start_ns = survey_.unix_ns(record.start);
  arguments.duration_ns = kNone;
  arguments.seq = plausible(record.seq);
  arguments.replay = static_cast<std::int32_t>(record.replay);
  arguments.thread = static_cast<std::int32_t>(record.thread);
  arguments.count = static_cast<std::uint64_t>(record.count);
  arguments.stream = static_cast<std::uint64_t>(record.stream);
  arguments.comm = survey_.comm(record.comm);
  arguments.origin = Origin::of(record);
  arguments.dtype = static_cast<DataType>(record.dtype);
  arguments.peer = static_cast<int>(record.peer);
  arguments.op = op_from(record.op);
  arguments.redop = static_cast<RedOp>(std::clamp<Field>(record.redop, 0, Field{255}));
}

void RowAssembler::add(const Return& record) {
  OpenCall* call = find(record.id);
  if (call != nullptr && !call->settled && call->bracket.watch == Watch::calling) {
    apply_return(*call, record);
  }
}

template <typename Record>
void RowAssembler::apply_return(OpenCall& call, const Record& record) {
  Bracket& bracket = call.bracket;
  call.arguments.flags = static_cast<Flags>(record.flags);
  bracket.watch = watch_from(record.watch);
  bracket.result = static_cast<int>(record.result);
  if (bracket.watch == Watch::calling) {
    return;
  }
  const Field duration = std::max<Field>(plausible(record.duration), 0);
  if (bracket.watch != Watch::replayed) {
    call.arguments.duration_ns = duration;
  }
  if (bracket.watch == Watch::grouped) {
    join_group(call, std::max<Field>(plausible(record.group) - 1, 0), plausible(record.launch) - 1);
    return;
  }
  bracket.return_ns = call.arguments.start_ns + duration;
  if (failure_id_ == call.id) [[unlikely]] {
    call.failure = failure_;
  }
  settle_if_over(call);
}

void RowAssembler::join_group(OpenCall& call, Field group_id, Field leader_id) {
  call.group = group_id;
  OpenCall* leader = find(leader_id);
  const bool is_sound = leader != nullptr && !leader->settled && leader->group == group_id &&
                        (leader == &call || leader->leader == leader);
  call.leader = is_sound ? leader : nullptr;

  const auto known = find_group(group_id);
  Group& group = (known != groups_.end() ? known : open_group(group_id))->second;
  group.members.push_back(&call);
  if (call.leader == &call) {
    group.leaders.push_back(&call);
  }
}

RowAssembler::Groups::iterator RowAssembler::find_group(Field id) {
  const auto oldest = groups_.begin();
  return oldest == groups_.end() || oldest->first == id ? oldest : groups_.find(id);
}

RowAssembler::Groups::iterator RowAssembler::open_group(Field id) {
  if (spare_groups_.empty()) {
    return groups_.try_emplace(id).first;
  }
  spare_groups_.back().key() = id;
  const auto place = groups_.insert(groups_.end(), std::move(spare_groups_.back()));
  spare_groups_.pop_back();
  Group& group = place->second;
  group.members.clear();
  group.leaders.clear();
  group.failure.reset();
  group.closed = false;
  group.is_whole = true;
  return place;
}

void RowAssembler::add(const Launch& record) {
  const FailureText failure = failure_id_ == record.id ? failure_ : nullptr;
  const Watch watch = watch_from(record.watch);
  OpenCall* call = find(record.id);
  const bool has_returned = call != nullptr && call->bracket.watch != Watch::calling;
  if (has_returned && !call->settled && watch > Watch::grouped) {
    call->bracket.watch = watch;
    call->bracket.flags = static_cast<Flags>(record.flags);
    call->bracket.result = static_cast<int>(record.result);
    call->bracket.return_ns = survey_.unix_ns(record.time);
    if (call->group == kNone) {
      call->failure = failure;
      settle_if_over(*call);
    }
  }

  const auto place = find_group(plausible(record.id) + plausible(record.group));
  if (place == groups_.end()) {
    return;
  }
  Group& group = place->second;
  if (!std::exchange(group.closed, true)) {
    const OpenCall& first = *group.members.front();
    group.is_whole = first.id == place->first && first.gaps_before == gaps_;
  }
  if (failure) {
    group.failure = failure;
  }
  settle_group_if_over(place);
}

void RowAssembler::add(const Progress& record) {
  has_news_ = true;
  OpenCall* call = find(record.id);
  // One that this release lacks is no advance.
  const Stage stage = stage_from(record.stage).value_or(Stage::queued);
  if (call != nullptr && !call->settled && stage > call->bracket.stage) {
    call->bracket.advance(stage, survey_.unix_ns(record.start), record.duration,
                          record.uncertainty);
    settle_if_over(*call);
  }
}

void RowAssembler::add(const Kernel& record) {
  has_news_ = true;
  OpenCall* call = find(record.id);
  const std::optional<Stage> stage = stage_from(record.stage);
  if (call == nullptr || !stage) {
    return;
  }
  if (!call->kernel) {
    call->kernel = std::make_unique<KernelReport>();
  }
  KernelReport& kernel = *call->kernel;
  if (record.algo != 0) {
    kernel.algo = survey_.name(record.algo);
    kernel.proto = survey_.name(record.proto);
  }
  if (*stage >= kernel.bracket.stage) {
    kernel.bracket.advance(*stage, survey_.unix_ns(record.start), record.duration,
                           record.uncertainty);
  }
  if (call->bracket.watch == Watch::replayed && !call->settled && kernel.bracket.is_over()) {
    // No events watch a replay.
    call->bracket.stage = Stage::abandoned;
    settle_if_over(*call);
  }
}

void RowAssembler::add(const Failure& record) {
  failure_id_ = record.id;
  failure_ = std::make_shared<const std::string>(record.text);
}

void RowAssembler::expect_no_news() {
  if (!expects_news_) {
    return;
  }
  // First, or each would be settled before it is told which gaps it has waited through.
  for (std::size_t index = 0; index < window_.size(); ++index) {
    in_full(window_[index]);
  }
  expects_news_ = false;
  settle_all_that_are_over();
}

void RowAssembler::finish() {
  expect_no_news();
  finished_ = true;
  settle_all_that_are_over();
}

void RowAssembler::settle_all_that_are_over() {
  for (auto group = groups_.begin(); group != groups_.end();) {
    settle_group_if_over(group++);
  }
  const auto settle = [this](OpenCall& call) {
    if (!call.settled && call.group == kNone) {
      settle_if_over(call);
    }
  };
  for (const auto& [id, call] : overtaken_) {
    settle(*call);
  }
  for (std::size_t index = 0; index < window_.size(); ++index) {
    settle(*window_[index].full);
  }
}

bool RowAssembler::is_out_of_turn() const {
  return !overtaken_and_settled_.empty() || window_.size() > longest_window_;
}

const Row* RowAssembler::take() {
  if (is_out_of_turn()) [[unlikely]] {
    return take_unusual();
  }
  if (window_.empty() || !window_.front().is_settled()) {
    return nullptr;
  }
  const OpenCall& oldest = in_full(window_.front());
  if (oldest.kernel_awaited || oldest.bracket.watch == Watch::discarded) {
    return take_unusual();
  }
  return give(take_front());
}

const Row* RowAssembler::take_unusual() {
  while (CallPointer call = next_complete()) {
    if (call->bracket.watch != Watch::discarded) {
      return give(std::move(call));
    }
  }
  return nullptr;
}

const Row* RowAssembler::give(CallPointer call) {
  fill_call(row_, info_, *call, survey_, sizes_);
  if (spare_.size() < kMostSpare) [[likely]] {
    spare_.push_back(std::move(call));
  }
  return &row_;
}

CallPointer RowAssembler::next_complete() {
  if (!overtaken_and_settled_.empty()) [[unlikely]] {
    auto node = overtaken_.extract(overtaken_and_settled_.front());
    overtaken_and_settled_.pop_front();
    return std::move(node.mapped());
  }
  while (!window_.empty()) {
    const OpenCall& oldest = in_full(window_.front());
    if ((!oldest.settled || awaits_kernel(oldest)) && window_.size() <= longest_window_) {
      break;
    }
    CallPointer call = take_front();
    if (call->settled) {
      return call;
    }
    const Field id = call->id;
    overtaken_.emplace(id, std::move(call));
  }
  return nullptr;
}

bool RowAssembler::awaits_kernel(const OpenCall& call) const {
  if (!call.kernel_awaited || !expects_news_ || !was_launched(call.bracket.watch)) {
    return false;
  }
  const bool has_come = call.kernel && call.kernel->bracket.stage >= *call.kernel_awaited;
  const std::int64_t ended_ns = call.bracket.end_ns.value_or(call.arguments.start_ns);
  return !has_come && latest_call_ns_ - ended_ns < kKernelGrace;
}

OpenCall* RowAssembler::find(Field id) {
  WaitingCall* const call = window_.find(plausible(id));
  return call != nullptr ? &in_full(*call) : find_overtaken(plausible(id));
}

OpenCall* RowAssembler::find_overtaken(Field id) const {
  const auto found = overtaken_.find(id);
  return found == overtaken_.end() ? nullptr : found->second.get();
}

bool RowAssembler::is_final(const Bracket& bracket) const {
  return bracket.is_over() || (!expects_news_ && is_watched(bracket.watch));
}

void RowAssembler::settle_if_over(OpenCall& call) {
  if (call.group != kNone) {
    settle_group_if_over(find_group(call.group));
  } else if (finished_ || is_final(call.bracket)) {
    call.saw_gap = call.gaps_before != gaps_;
    call.settled = true;
    note_settled(call);
  }
}

void RowAssembler::settle_group_if_over(Groups::iterator place) {
  Group& group = place->second;
  while (!group.leaders.empty() && is_final(group.leaders.back()->bracket)) {
    group.leaders.pop_back();
  }
  if (finished_ || (group.closed && group.leaders.empty())) {
    settle_group(place);
  }
}

void RowAssembler::settle_group(Groups::iterator place) {
  Group& group = place->second;
  // The members share one fate, so what the first may have missed, all have.
  const bool saw_gap = group.members.front()->gaps_before != gaps_;
  for (OpenCall* member : group.members) {
    member->saw_gap = saw_gap;
    member->failure = group.failure;
    note_settled(*member);
  }
  settler_.settle(group.members, group.closed && group.is_whole);
  if (group.members.capacity() * (spare_groups_.size() + 1) <= kMostSpare) {
    spare_groups_.push_back(groups_.extract(place));
  } else {
    groups_.erase(place);
  }
}

void RowAssembler::note_settled(const OpenCall& call) {
  if (!overtaken_.empty()) [[unlikely]] {
    note_if_overtaken(call.id);
  }
}

void RowAssembler::note_if_overtaken(Field id) {
  if (overtaken_.contains(id)) {
    overtaken_and_settled_.push_back(id);
  }
}

}  // namespace nccltap::journal
