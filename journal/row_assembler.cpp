#include "journal/row_assembler.h"

#include <algorithm>
#include <utility>

#include "journal/row_filling.h"
#include "model/numbers.h"

namespace nccltap::journal {
namespace {

// Thousands of readers must not each keep room for their worst moment.
constexpr std::size_t kMostSpareMembers = 1024;
// The plugin reports some operations just after their end, and others never.
constexpr std::int64_t kKernelGrace = 2 * kSecond;

}  // namespace

const Row* RowAssembler::next_row(RecordParser& parser) {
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

void RowAssembler::add(const Call& record) {
  const Field id = plausible(record.id);
  if (id <= highest_id_ && find(id) != nullptr) {
    return;
  }
  highest_id_ = std::max(highest_id_, id);
  CallPointer opened = open(record);
  OpenCall& call = *opened;
  window_.insert(std::move(opened));
  latest_call_ns_ = call.arguments.start_ns;
  apply_return(call, record);
}

CallPointer RowAssembler::open(const Call& record) {
  CallPointer call;
  if (spare_.empty()) {
    call = std::make_unique<OpenCall>();
  } else {
    call = std::move(spare_.back());
    spare_.pop_back();
    std::destroy_at(call.get());
    std::construct_at(call.get());
  }
  call->id = plausible(record.id);
  set_arguments(call->arguments, record);
  call->portion.launch = call->id;
  call->gaps_before = gaps_;
  if (record.plugin != 0) {
    call->kernel_awaited = stage_from(wrapping_add(record.plugin, -1));
  }
  return call;
}

void RowAssembler::set_arguments(RecordedCall& arguments, const Call& record) const {
  arguments.start_ns = survey_.unix_ns(record.start);
  arguments.seq = plausible(record.seq);
  arguments.replay = static_cast<std::int32_t>(record.replay);
  arguments.thread = static_cast<std::int32_t>(record.thread);
  arguments.count = static_cast<std::uint64_t>(record.count);
  arguments.stream = static_cast<std::uint64_t>(record.stream);
  arguments.comm = survey_.comm(record.comm);
  arguments.origin = CallOrigin::of(record);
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
  if (failure_id_ == call.id) {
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

  OpenGroup& group = open_group(group_id);
  group.members.push_back(&call);
  if (call.leader == &call) {
    group.leaders.push_back(&call);
  }
}

RowAssembler::OpenGroup& RowAssembler::open_group(Field id) {
  if (spare_groups_.empty() || groups_.contains(id)) {
    return groups_[id];
  }
  spare_groups_.back().key() = id;
  OpenGroup& group = groups_.insert(groups_.end(), std::move(spare_groups_.back()))->second;
  spare_groups_.pop_back();
  group.members.clear();
  group.leaders.clear();
  group = {.members = std::move(group.members), .leaders = std::move(group.leaders)};
  return group;
}

void RowAssembler::add(const Launch& record) {
  const FailureText failure = failure_id_ == record.id ? failure_ : nullptr;
  const Watch watch = watch_from(record.watch);
  OpenCall* call = find(record.id);
  const bool has_returned = call != nullptr && call->bracket.watch != Watch::calling;
  if (has_returned && !call->settled && !is_any_of(watch, Watch::calling, Watch::grouped)) {
    call->bracket.watch = watch;
    call->bracket.flags = static_cast<Flags>(record.flags);
    call->bracket.result = static_cast<int>(record.result);
    call->bracket.return_ns = survey_.unix_ns(record.time);
    if (call->group == kNone) {
      call->failure = failure;
      settle_if_over(*call);
    }
  }

  const auto place = groups_.find(plausible(record.id) + plausible(record.group));
  if (place == groups_.end()) {
    return;
  }
  OpenGroup& group = place->second;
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
  for (const CallPointer& call : window_.calls()) {
    settle(*call);
  }
}

const Row* RowAssembler::take() {
  while (CallPointer call = next_complete()) {
    if (call->bracket.watch != Watch::discarded) {
      fill_call(row_, info_, *call, survey_);
      if (spare_.size() < longest_window_) {
        spare_.push_back(std::move(call));
      }
      return &row_;
    }
  }
  return nullptr;
}

CallPointer RowAssembler::next_complete() {
  if (!overtaken_and_settled_.empty()) {
    auto node = overtaken_.extract(overtaken_and_settled_.front());
    overtaken_and_settled_.pop_front();
    return std::move(node.mapped());
  }
  while (!window_.calls().empty()) {
    const OpenCall& oldest = *window_.calls().front();
    if ((!oldest.settled || awaits_kernel(oldest)) && window_.calls().size() <= longest_window_) {
      break;
    }
    CallPointer call = window_.take_oldest();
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

OpenCall* RowAssembler::find(Field id) const {
  if (OpenCall* const call = window_.find(plausible(id))) {
    return call;
  }
  const auto found = overtaken_.find(plausible(id));
  return found == overtaken_.end() ? nullptr : found->second.get();
}

bool RowAssembler::is_final(const Bracket& bracket) const {
  return bracket.is_over() || (!expects_news_ && is_watched(bracket.watch));
}

void RowAssembler::settle_if_over(OpenCall& call) {
  if (call.group != kNone) {
    settle_group_if_over(groups_.find(call.group));
  } else if (finished_ || is_final(call.bracket)) {
    call.saw_gap = call.gaps_before != gaps_;
    call.settled = true;
    note_settled(call);
  }
}

void RowAssembler::settle_group_if_over(Groups::iterator place) {
  OpenGroup& group = place->second;
  while (!group.leaders.empty() && is_final(group.leaders.back()->bracket)) {
    group.leaders.pop_back();
  }
  if (finished_ || (group.closed && group.leaders.empty())) {
    settle_group(place);
  }
}

void RowAssembler::settle_group(Groups::iterator place) {
  OpenGroup& group = place->second;
  // The members share one fate, so what the first may have missed, all have.
  const bool saw_gap = group.members.front()->gaps_before != gaps_;
  for (OpenCall* member : group.members) {
    member->saw_gap = saw_gap;
    member->failure = group.failure;
    note_settled(*member);
  }
  settler_.settle(group.members, group.closed && group.is_whole);
  if (group.members.capacity() * (spare_groups_.size() + 1) <= kMostSpareMembers) {
    spare_groups_.push_back(groups_.extract(place));
  } else {
    groups_.erase(place);
  }
}

void RowAssembler::note_settled(const OpenCall& call) {
  if (overtaken_.contains(call.id)) {
    overtaken_and_settled_.push_back(call.id);
  }
}

}  // namespace nccltap::journal
