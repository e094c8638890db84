#include "journal/row_assembler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "model/numbers.h"

namespace nccltap::journal {
namespace {

// Thousands of readers must not each keep room for their worst moment.
constexpr std::size_t kMostSpareMembers = 1024;
// The plugin reports some operations just after their end, and others never.
constexpr std::int64_t kKernelGrace = 2 * kSecond;
// A bucket of gradients may be waited for only after a whole backward pass's other calls.
constexpr std::size_t kLeastWindowForJoins = 2048;

// Null if it has none.
std::shared_ptr<const Dependencies> dependencies_in(const Progress& record, std::int64_t start_ns) {
  if (record.fork == 0 && record.sync_end == 0 && record.after_1 == 0) [[likely]] {
    return nullptr;
  }
  Dependencies found{.fork_call_ns = Lead::before(start_ns, record.fork_call),
                     .fork_ns = Lead::before(start_ns, record.fork),
                     .sync_start_ns = Lead::before(start_ns, record.sync_start),
                     .sync_end_ns = Lead::before(start_ns, record.sync_end)};
  if (found.sync_start_ns && found.sync_end_ns) {
    const Field span_us = std::max<Field>(record.sync_start - record.sync_end, 0);
    found.sync_dur_ns = (span_us - std::clamp<Field>(record.sync_gaps, 0, span_us)) * kMicrosecond;
  }
  for (const auto field : Progress::kAfter) {
    const Field id = plausible(record.id) - plausible(record.*field);
    if (record.*field != 0 && id >= 0) {
      found.after.add(id);
    }
  }
  return std::make_shared<const Dependencies>(found);
}

}  // namespace

const Row* RowAssembler::next_row(CallParser& parser) {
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
  const Field skipped = std::min(calls_to_skip_, record.calls());
  calls_to_skip_ -= skipped;
  const Field id = plausible(record.id);
  if (skipped == record.calls() || (id <= highest_id_ && find(id) != nullptr)) {
    return;
  }
  if (record.op == Call::kReplay && survey_.graphs.calls_of(record).empty()) {
    calls_without_rows_ += record.calls() - skipped;
    return;
  }
  highest_id_ = std::max(highest_id_, id);
  CallPointer opened = open(record);
  OpenCall& call = *opened;
  call.next_in_graph = static_cast<std::int32_t>(skipped);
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
    ::new (call.get()) OpenCall;
  }
  call->id = plausible(record.id);
  set_arguments(call->arguments, record, survey_);
  call->portion.launch = call->id;
  call->gaps_before = gaps_;
  if (record.plugin != 0) {
    call->kernel_awaited = stage_from(wrapping_add(record.plugin, -1));
    call->kernels_due = 1;
  }
  if (record.op == Call::kReplay) [[unlikely]] {
    call->graph = survey_.graphs.calls_of(record);
    call->launch_ops = call->calls();
    call->arguments.comm = survey_.comm(call->graph.front().comm);
    call->kernels_due = static_cast<std::int32_t>(std::ranges::count_if(
        call->graph, [](const GraphCall& member) { return member.plugin != 0; }));
  }
  return call;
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
    call->bracket.placing = placing_from(record.placing);
    call->bracket.dependencies = dependencies_in(record, survey_.unix_ns(record.start));
    settle_if_over(*call);
  }
}

void RowAssembler::add(const Join& record) {
  has_news_ = true;
  exposure_.add(record, window_.find(plausible(record.id)));
}

void RowAssembler::add(const Kernel& record) {
  has_news_ = true;
  OpenCall* call = find_holder_of(record.id);
  const std::optional<Stage> stage = stage_from(record.stage);
  if (call == nullptr || !stage) {
    return;
  }
  call->kernels.resize(call->calls());
  KernelReport& kernel = call->kernels[plausible(record.id) - call->id];
  const bool was_due = !kernel.was_heard || kernel.bracket.stage < call->kernel_awaited;
  call->kernels_due -= was_due && *stage >= call->kernel_awaited ? 1 : 0;
  kernel.was_heard = true;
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
  while (!replay_) {
    CallPointer call = next_complete();
    if (!call) {
      return nullptr;
    }
    if (call->bracket.watch == Watch::discarded) {
      continue;
    }
    if (call->graph.empty()) [[likely]] {
      fill_call(row_, extras_, *call, survey_);
      if (spare_.size() < longest_window_) {
        spare_.push_back(std::move(call));
      }
      return &row_;
    }
    replay_ = std::move(call);
  }
  fill_replayed_call(row_, extras_, *replay_, replay_->next_in_graph++, survey_);
  if (replay_->next_in_graph == replay_->calls()) {
    replay_.reset();
  }
  return &row_;
}

CallPointer RowAssembler::next_complete() {
  if (!overtaken_and_settled_.empty()) {
    auto node = overtaken_.extract(overtaken_and_settled_.front());
    overtaken_and_settled_.pop_front();
    exposure_.settle_alone(*node.mapped());
    return std::move(node.mapped());
  }
  while (!window_.calls().empty()) {
    OpenCall& oldest = *window_.calls().front();
    const std::size_t waiting = window_.calls().size();
    if (!is_complete(oldest) && waiting <= longest_window_) {
      break;
    }
    const bool may_wait =
        expects_news_ && waiting <= std::max(longest_window_, kLeastWindowForJoins);
    if (oldest.settled && !exposure_.settle(oldest, may_wait, [this](const OpenCall& one) {
          return is_complete(one);
        })) {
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
  const std::int64_t ended_ns = call.bracket.end_ns.value_or(call.arguments.start_ns);
  return call.kernels_due > 0 && latest_call_ns_ - ended_ns < kKernelGrace;
}

OpenCall* RowAssembler::find(Field id) const {
  if (OpenCall* const call = window_.find(plausible(id))) {
    return call;
  }
  const auto found = overtaken_.find(plausible(id));
  return found == overtaken_.end() ? nullptr : found->second.get();
}

OpenCall* RowAssembler::find_holder_of(Field id) const {
  const auto holds_it = [id = plausible(id)](const OpenCall* call) {
    return call != nullptr && id - call->id < call->calls();
  };
  if (OpenCall* const call = window_.find_up_to(plausible(id)); holds_it(call)) {
    return call;
  }
  const auto next = overtaken_.upper_bound(plausible(id));
  OpenCall* const call = next != overtaken_.begin() ? std::prev(next)->second.get() : nullptr;
  return holds_it(call) ? call : nullptr;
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
