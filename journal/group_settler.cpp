#include "journal/group_settler.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>

#include "journal/row_filling.h"

namespace nccltap::journal {
namespace {

// Thousands of readers must not each keep room for their largest group.
constexpr std::size_t kMostKeptMembers = 128;

const Bracket& bracket_of(const OpenCall& call) {
  // Never destroyed: the export at exit follows all destructors.
  static const Bracket& lost = *new Bracket{.watch = Watch::unwatched};
  return call.leader != nullptr ? call.leader->bracket : lost;
}

// NCCL drops a collective of no elements, so its communicator's kernel does not wait for its
// stream.
bool ties_stream_to_comm(const OpenCall& call) {
  const RecordedCall& passed = call.arguments;
  return kind_of(passed.op) != Kind::coll || passed.count != 0 || passed.op == Op::all_to_all_v;
}

// A communicator's kernel starts once all of its streams are ready.
std::optional<std::int64_t> joint_start(std::span<OpenCall* const> calls) {
  std::map<const Communicator*, std::int64_t> starts;
  for (const OpenCall* call : calls) {
    const std::optional<std::int64_t> start = bracket_of(*call).start_ns;
    if (!start) {
      return std::nullopt;
    }
    if (ties_stream_to_comm(*call)) {
      std::int64_t& latest = starts.try_emplace(call->arguments.comm, *start).first->second;
      latest = std::max(latest, *start);
    }
  }
  std::optional<std::int64_t> earliest;
  for (const auto& [comm, start] : starts) {
    earliest = std::min(earliest.value_or(start), start);
  }
  return earliest;
}

// How little a bracket tells, so that the least informative one speaks for the launch.
int vagueness(const Bracket& bracket) {
  if (!is_watched(bracket.watch)) {
    return 100;
  }
  const int stage = static_cast<int>(bracket.stage);
  return was_given_up(bracket.stage) ? stage : static_cast<int>(Stage::ended_timed) - stage;
}

bool are_on_one_stream(std::span<OpenCall* const> calls) {
  return std::ranges::all_of(
      calls, [&](const OpenCall* call) { return call->leader == calls.front()->leader; });
}

Bracket join_brackets(std::span<OpenCall* const> calls) {
  Bracket joint = bracket_of(*calls.front());
  if (are_on_one_stream(calls)) {
    return joint;
  }
  Flags flags = 0;
  std::int64_t uncertainty = 0;
  std::optional<std::int64_t> end;
  std::optional<std::int64_t> measured_end;
  bool resolved = true;
  bool holds_compute = false;
  for (const OpenCall* call : calls) {
    const Bracket& bracket = bracket_of(*call);
    if (vagueness(bracket) > vagueness(joint)) {
      joint = bracket;
    }
    flags |= bracket.flags;
    holds_compute = holds_compute || bracket.placing == Placing::compute;
    uncertainty = std::max(uncertainty, bracket.uncertainty_ns);
    end = std::max(end, bracket.end_ns);
    if (bracket.start_ns && bracket.duration_ns) {
      measured_end = std::max<std::optional<std::int64_t>>(
          measured_end, *bracket.start_ns + *bracket.duration_ns);
    } else {
      resolved = false;
    }
  }
  joint.flags = flags;
  joint.placing = holds_compute ? Placing::compute : joint.placing;
  joint.uncertainty_ns = uncertainty;
  joint.end_ns = joint.end_ns ? end : std::nullopt;
  joint.start_ns = joint_start(calls);
  joint.duration_ns.reset();
  if (resolved && joint.start_ns && measured_end) {
    joint.duration_ns = std::max<std::int64_t>(*measured_end - *joint.start_ns, 0);
  }
  return joint;
}

// Which streams and communicators are connected.
class Connections {
 public:
  void join(const void* one, const void* other) {
    const void* const root = root_of(one);
    const void* const other_root = root_of(other);
    if (root != other_root) {
      parents_[root] = other_root;
    }
  }

  const void* root_of(const void* node) {
    const void* root = node;
    for (auto up = parents_.find(root); up != parents_.end(); up = parents_.find(root)) {
      root = up->second;
    }
    // Or a long chain would be walked again for each member.
    while (node != root) {
      node = std::exchange(parents_[node], root);
    }
    return root;
  }

 private:
  std::map<const void*, const void*> parents_;
};

std::vector<std::vector<OpenCall*>> connected_sets(std::span<OpenCall* const> calls) {
  Connections connections;
  for (const OpenCall* call : calls) {
    if (ties_stream_to_comm(*call)) {
      connections.join(call->leader, call->arguments.comm);
    }
  }
  std::map<const void*, std::size_t> positions;
  std::vector<std::vector<OpenCall*>> sets;
  for (OpenCall* call : calls) {
    const std::size_t position =
        positions.emplace(connections.root_of(call->leader), sets.size()).first->second;
    sets.resize(positions.size());
    sets[position].push_back(call);
  }
  return sets;
}

}  // namespace

void GroupSettler::settle(std::span<OpenCall* const> members, bool is_whole) {
  if (are_on_one_stream(members)) {
    settle_launch(members, bracket_of(*members.front()), is_whole);
  } else {
    settle_streams(members, is_whole);
  }
}

void GroupSettler::settle_streams(std::span<OpenCall* const> members, bool is_whole) {
  for (const std::vector<OpenCall*>& set : connected_sets(members)) {
    settle_launch(set, join_brackets(set), is_whole);
  }
}

// `joint` may be the bracket of one of the calls.
void GroupSettler::settle_launch(std::span<OpenCall* const> calls, const Bracket& joint,
                                 bool is_whole) {
  const std::int64_t last_call_ns = calls.back()->arguments.start_ns;
  std::int64_t operations = 0;
  for (const OpenCall* call : calls) {
    operations = std::min(operations + call->calls(), kMostInGraph);
  }
  for (OpenCall* call : calls) {
    if (&call->bracket != &joint) {
      call->bracket = joint;
    }
    if (joint.start_ns && *joint.start_ns < last_call_ns) {
      call->bracket.start_ns = last_call_ns;
    }
    call->leader = nullptr;
    call->portion.launch = calls.front()->id;
    call->launch_ops = static_cast<int>(operations);
    call->settled = true;
  }
  if (joint.start_ns && joint.duration_ns && calls.front()->graph.empty()) {
    apportion(calls, *joint.duration_ns, is_whole);
  }
}

// The portions are of the launch's own measurement, whatever the plugin has said.
void GroupSettler::apportion(std::span<OpenCall* const> calls, std::int64_t duration,
                             bool is_whole) {
  measured_.clear();
  members_.clear();
  for (OpenCall* call : calls) {
    if (!survey_.has_aborts() || !is_voided_by_abort(*call, survey_)) {
      add_measured(*call);
    }
  }
  if (measured_.empty()) {
    return;
  }
  share_by_bytes(members_, duration);
  const std::optional<Bandwidths> bandwidths = bandwidths_of(members_, duration);
  for (std::size_t index = 0; index < measured_.size(); ++index) {
    Portion& portion = measured_[index]->portion;
    portion.share_ns = members_[index].share_ns;
    if (is_whole && bandwidths) {
      portion.algbw_gbs = bandwidths->algbw_gbs;
      portion.busbw_gbs = bandwidths->busbw_gbs;
    }
  }
  if (measured_.size() > kMostKeptMembers) {
    measured_ = std::vector<OpenCall*>();
    members_ = std::vector<LaunchMember>();
  }
}

void GroupSettler::add_measured(OpenCall& call) {
  const RecordedCall& arguments = call.arguments;
  measured_.push_back(&call);
  LaunchMember& member = members_.emplace_back();
  member.kind = kind_of(arguments.op);
  member.op = op_of_row(arguments.op);
  member.ranks = arguments.ranks();
  member.bytes = arguments.bytes();
}

}  // namespace nccltap::journal
