#include "journal/row_assembler.h"

#include <algorithm>
#include <utility>

#include "model/numbers.h"

namespace nccltap::journal {
namespace {

// One hung call must not keep all later rows in memory.
constexpr std::size_t kLongestWindow = 16 * 1024;
// The plugin reports some operations just after their end, and others never.
constexpr std::int64_t kKernelGrace = 2 * kSecond;

template <typename Pointer>
std::int64_t id_of(const Pointer& call) {
  return call->row.id;
}

}  // namespace

void RowAssembler::operator()(const Call& record) {
  if (find(record.id) != nullptr) {
    return;
  }
  CallPointer owner;
  if (spare_.empty()) {
    owner = std::make_unique<OpenCall>();
  } else {
    owner = std::move(spare_.back());
    spare_.pop_back();
    std::destroy_at(owner.get());
    std::construct_at(owner.get());
  }
  OpenCall& call = *owner;
  fill_call(call.row, record, survey_);
  call.leader = &call;
  call.kernel_awaited = stage_from(wrapping_add(record.plugin, -1));
  latest_call_ns_ = survey_.unix_ns(record.start);
  insert(std::move(owner));
  apply_return(call, record);
}

void RowAssembler::operator()(const Return& record) {
  OpenCall* call = find(record.id);
  if (call != nullptr && !call->settled && call->own.watch == Watch::calling) {
    apply_return(*call, record);
  }
}

template <typename Record>
void RowAssembler::apply_return(OpenCall& call, const Record& record) {
  Row& row = call.row;
  Bracket& own = call.own;
  row.flags = static_cast<Flags>(record.flags);
  own.watch = watch_from(record.watch);
  own.result = static_cast<int>(record.result);
  if (own.watch == Watch::calling) {
    return;
  }
  if (own.watch != Watch::replayed) {
    row.host_dur_ns = std::max<Field>(plausible(record.duration), 0);
  }
  if (own.watch == Watch::grouped) {
    call.group = plausible(record.group) - 1;
    Group& group = groups_[*call.group];
    OpenCall* leader = find(plausible(record.launch) - 1);
    const bool is_sound = leader != nullptr && !leader->settled && leader->group == call.group;
    call.leader = is_sound ? leader : nullptr;
    group.members.push_back(&call);
    if (call.leader == &call) {
      group.leaders.push_back(&call);
    }
    return;
  }
  own.return_ns = row.host_start_ns.value_or(0) + row.host_dur_ns.value_or(0);
  if (failure_id_ == row.id) {
    call.info = failure_text_;
  }
  settle_if_over(call);
}

void RowAssembler::operator()(const Launch& record) {
  const auto group = groups_.find(plausible(record.id) + plausible(record.group));
  OpenCall* call = find(record.id);
  if (call != nullptr && !call->settled && call->own.watch != Watch::calling) {
    call->own.watch = watch_from(record.watch);
    call->own.flags = static_cast<Flags>(record.flags);
    call->own.result = static_cast<int>(record.result);
    call->own.return_ns = survey_.unix_ns(record.time);
    if (!call->group) {
      call->info = failure_id_ == record.id ? failure_text_ : "";
      settle_if_over(*call);
    }
  }
  if (group == groups_.end()) {
    return;
  }
  group->second.closed = true;
  if (failure_id_ == record.id) {
    for (OpenCall* member : group->second.members) {
      member->info = failure_text_;
    }
  }
  settle_group_if_over(group->first);
}

void RowAssembler::operator()(const Progress& record) {
  OpenCall* call = find(record.id);
  const std::optional<Stage> stage = stage_from(record.stage);
  if (call != nullptr && !call->settled && stage && *stage > call->own.stage) {
    call->own.advance(*stage, survey_.unix_ns(record.start), record.duration, record.uncertainty);
    settle_if_over(*call);
  }
}

void RowAssembler::operator()(const Kernel& record) {
  OpenCall* call = find(record.id);
  const std::optional<Stage> stage = stage_from(record.stage);
  if (call == nullptr || !stage) {
    return;
  }
  if (record.algo != 0) {
    call->row.algo = survey_.name(record.algo);
    call->row.proto = survey_.name(record.proto);
  }
  if (!call->kernel) {
    call->kernel = Bracket{.watch = Watch::replayed};
  }
  if (*stage >= call->kernel->stage) {
    call->kernel->advance(*stage, survey_.unix_ns(record.start), record.duration,
                          record.uncertainty);
  }
  if (call->own.watch == Watch::replayed && !call->settled && call->kernel->is_over()) {
    call->own.stage = Stage::abandoned;
    settle_if_over(*call);
  }
}

void RowAssembler::operator()(const Failure& record) {
  failure_id_ = record.id;
  failure_text_ = record.text;
}

template <typename Action>
void RowAssembler::for_each_open(Action action) {
  const auto visit = [&](OpenCall& call) {
    if (!call.settled) {
      action(call);
    }
  };
  for (const auto& [id, call] : overtaken_) {
    visit(*call);
  }
  for (const CallPointer& call : window_) {
    visit(*call);
  }
}

void RowAssembler::note_gap() {
  for_each_open([](OpenCall& call) { call.saw_gap = true; });
}

void RowAssembler::finish() {
  finished_ = true;
  while (!groups_.empty()) {
    settle_group_if_over(groups_.begin()->first);
  }
  for_each_open([this](OpenCall& call) { settle_if_over(call); });
}

const Row* RowAssembler::take() {
  while (CallPointer call = next_complete()) {
    if (given_) {
      spare_.push_back(std::move(given_));
    }
    given_ = std::move(call);
    if (given_->own.watch != Watch::discarded) {
      apply_kernel(*given_, survey_);
      return &given_->row;
    }
  }
  return nullptr;
}

RowAssembler::CallPointer RowAssembler::next_complete() {
  if (!overtaken_and_settled_.empty()) [[unlikely]] {
    auto node = overtaken_.extract(overtaken_and_settled_.front());
    overtaken_and_settled_.pop_front();
    return std::move(node.mapped());
  }
  while (!window_.empty()) {
    const OpenCall& oldest = *window_.front();
    const bool is_crowded = window_.size() > kLongestWindow;
    if (!is_crowded && (!oldest.settled || awaits_kernel(oldest))) {
      break;
    }
    CallPointer call = std::move(window_.front());
    window_.pop_front();
    if (call->settled) {
      return call;
    }
    const Field id = id_of(call);
    overtaken_.emplace(id, std::move(call));
  }
  return nullptr;
}

bool RowAssembler::awaits_kernel(const OpenCall& call) const {
  if (!call.kernel_awaited || finished_ || call.row.status != Status::ok) {
    return false;
  }
  const bool has_come = call.kernel && call.kernel->stage >= *call.kernel_awaited;
  const std::int64_t ended_ns = call.own.end_ns.value_or(latest_call_ns_);
  return !has_come && latest_call_ns_ - ended_ns < kKernelGrace;
}

OpenCall* RowAssembler::find(Field id) const {
  id = plausible(id);
  if (!window_.empty() && id >= id_of(window_.front()) && id <= id_of(window_.back())) {
    // Ids mostly have no holes.
    const auto guess = static_cast<std::size_t>(id - id_of(window_.front()));
    if (guess < window_.size() && id_of(window_[guess]) == id) {
      return window_[guess].get();
    }
    const auto place = std::ranges::lower_bound(window_, id, {}, id_of<CallPointer>);
    if (id_of(*place) == id) {
      return place->get();
    }
  }
  const auto found = overtaken_.find(id);
  return found == overtaken_.end() ? nullptr : found->second.get();
}

void RowAssembler::insert(CallPointer call) {
  if (window_.empty() || id_of(window_.back()) < id_of(call)) [[likely]] {
    window_.push_back(std::move(call));
    return;
  }
  const auto place = std::ranges::upper_bound(window_, id_of(call), {}, id_of<CallPointer>);
  window_.insert(place, std::move(call));
}

void RowAssembler::settle_if_over(OpenCall& call) {
  if (call.group) {
    settle_group_if_over(*call.group);
  } else if (finished_ || call.own.is_over()) {
    OpenCall* const alone = &call;
    settle_launch({&alone, 1}, survey_);
    if (overtaken_.contains(id_of(alone))) [[unlikely]] {
      overtaken_and_settled_.push_back(id_of(alone));
    }
  }
}

void RowAssembler::settle_group_if_over(Field group_id) {
  const auto found = groups_.find(group_id);
  const Group& group = found->second;
  const auto is_over = [](const OpenCall* leader) { return leader->own.is_over(); };
  if (!finished_ && !(group.closed && std::ranges::all_of(group.leaders, is_over))) {
    return;
  }
  settle_launch(group.members, survey_);
  for (OpenCall* member : group.members) {
    // Its leader may be given away before it is.
    if (member->leader != nullptr) {
      member->own = member->leader->own;
    }
    if (overtaken_.contains(id_of(member))) [[unlikely]] {
      overtaken_and_settled_.push_back(id_of(member));
    }
  }
  groups_.erase(found);
}

}  // namespace nccltap::journal
