#include "analysis/faults/mismatches.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <utility>

#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"
#include "model/bandwidth.h"
#include "model/optionals.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kHashesKept = 256;
constexpr std::size_t kCallsBefore = 4;
// Enough for a pipeline, a ring or a halo. An all-to-all's pairs would take too much memory.
constexpr std::size_t kMostSenders = 8;
constexpr std::size_t kMostFindings = 5;
constexpr std::size_t kMostSidesTold = 4;

PartyCall call_of(const Layout& layout, const Entry& member) {
  const bool is_transfer = member.kind == EntryKind::transfer;
  return {.rank = layout.endpoints[member.endpoint].rank,
          .endpoint = member.endpoint,
          .kind = is_transfer ? Kind::p2p : Kind::coll,
          .seq = member.seq,
          .op = member.arguments.op(),
          .peer = is_transfer ? layout.endpoints[member.peer_endpoint].comm_rank : std::nullopt};
}

// How long a stretch of the history, ending in this call, has happened before.
std::size_t precedent_for(std::uint32_t call, std::vector<std::uint32_t> history) {
  history.push_back(call);
  std::size_t longest = 0;
  for (auto earlier = history.rbegin() + 1; earlier != history.rend(); ++earlier) {
    const auto stop = std::mismatch(earlier, history.rend(), history.rbegin()).first;
    longest = std::max(longest, static_cast<std::size_t>(stop - earlier));
  }
  return longest;
}

// The side that is right: the largest, or of several as large the one that keeps to the pattern.
const Side* right_side(const std::vector<Side>& sides, const std::vector<std::uint32_t>& history) {
  const auto merit = [&](const Side& side) {
    const bool is_largest = side.ranks.size() == sides.front().ranks.size();
    return is_largest ? 1 + precedent_for(side.hash, history) : 0;
  };
  const Side& best = *std::ranges::max_element(sides, {}, merit);
  return std::ranges::count(sides, merit(best), merit) == 1 ? &best : nullptr;
}

std::optional<std::int64_t> transfer_bytes(const PackedArguments& packed) {
  const Arguments arguments = packed.unpacked();
  if (!arguments.count || !arguments.dtype) {
    return std::nullopt;
  }
  return operation_bytes(arguments.op, *arguments.count, *arguments.dtype, 2);
}

// NCCL moves bytes, whatever their type.
bool sizes_differ(const PackedArguments& one, const PackedArguments& other) {
  return !one.has_size_of(other) && known_to_differ(transfer_bytes(one), transfer_bytes(other));
}

}  // namespace

Mismatches::Mismatches(const ScannedJob& job) : job_(job), groups_(job.layout.groups.size()) {
  all_to_all_is_even_ = std::ranges::all_of(job.layout.sources, [](const RowSource* source) {
    return source->process().find_fact(fact::kVersion).has_value();
  });
}

Cause Mismatches::difference(const Arguments& one, const Arguments& other) const {
  if (one.op == Op::other || other.op == Op::other) {
    return Cause::unknown;
  }
  if (one.op != other.op ||
      (one.is_barrier != other.is_barrier && one.has_stack == other.has_stack)) {
    return Cause::op;
  }
  if (known_to_differ(one.count, other.count) &&
      (one.op != Op::all_to_all || all_to_all_is_even_)) {
    return Cause::count;
  }
  if (known_to_differ(one.dtype, other.dtype)) {
    return Cause::dtype;
  }
  if (known_to_differ(one.redop, other.redop)) {
    return Cause::redop;
  }
  return known_to_differ(one.root, other.root) ? Cause::root : Cause::unknown;
}

void Mismatches::add(const Match& match) {
  GroupState& state = groups_[match.group];
  const Entry& first = match.members.front();
  if (state.suspicion && std::ranges::any_of(match.members, state.suspicion->is_confirmed_by)) {
    state.first = std::exchange(state.suspicion, nullptr)->blaming;
  }
  if (match.members.size() < 2) {
    return;
  }
  if (first.kind == EntryKind::collective) {
    add_collective(match, state);
  } else if (first.kind == EntryKind::transfer) {
    add_transfer(match, state);
  }
}

void Mismatches::add_collective(const Match& match, GroupState& state) const {
  const auto is_known = [](const Entry& member) {
    return member.arguments.unpacked().count.has_value();
  };
  const auto known = std::ranges::find_if(match.members, is_known);
  const Entry& model = known == match.members.end() ? match.members.front() : *known;
  const bool agrees = std::ranges::all_of(match.members, [&](const Entry& member) {
    return member.arguments == model.arguments ||
           difference(model.arguments.unpacked(), member.arguments.unpacked()) == Cause::unknown;
  });
  if (agrees) {
    state.hashes.resize(kHashesKept);
    state.latest.resize(kCallsBefore);
    state.hashes[state.agreed % kHashesKept] = model.arguments.hash();
    state.latest[state.agreed % kCallsBefore] = {.seq = model.seq, .arguments = model.arguments};
    ++state.agreed;
  } else if (!state.first ||
             (model.replay == 0 && model.seq < state.first->seq && state.first->op != "Send")) {
    note_collective(match, state);
    state.first_time = model.called;
  }
}

Finding Mismatches::begin_finding(const Match& match) const {
  const Entry& first = match.members.front();
  Finding finding{
      .kind = FindingKind::mismatch,
      .comm = job_.layout.groups[match.group].id,
      .seq = first.seq,
      .op = std::string(name_of(first.arguments.op())),
      .evidence = MismatchEvidence{.comm = mention_of(job_.layout, job_.layout.groups[match.group]),
                                   .seq = own_seq(first.seq),
                                   .is_transfer = first.kind == EntryKind::transfer,
                                   .replay = first.replay}};
  if (job_.clocks.start_ns()) {
    finding.time_ns = job_.clocks.unix_ns(first.called);
  }
  return finding;
}

void Mismatches::note_collective(const Match& match, GroupState& state) const {
  const Layout& layout = job_.layout;
  std::vector<Side> sides;
  for (const Entry& member : match.members) {
    const Arguments arguments = member.arguments.unpacked();
    auto side = std::ranges::find_if(sides, [&](const Side& known) {
      return difference(known.arguments, arguments) == Cause::unknown;
    });
    if (side == sides.end()) {
      side = sides.insert(side, {.hash = member.arguments.hash(), .arguments = arguments});
    } else if (!side->arguments.count && arguments.op != Op::other) {
      side->hash = member.arguments.hash();
      side->arguments = arguments;
    }
    side->ranks.push_back(layout.global_of_endpoint(member.endpoint));
    side->calls.push_back(call_of(layout, member));
  }
  std::ranges::stable_sort(sides, std::greater{},
                           [](const Side& side) { return side.ranks.size(); });

  std::vector<std::uint32_t> history;
  std::vector<NumberedCall> calls_before;
  for (std::size_t back = std::min(state.agreed, kHashesKept); back > 0; --back) {
    history.push_back(state.hashes[(state.agreed - back) % kHashesKept]);
    const Agreed& call = state.latest[(state.agreed - back) % kCallsBefore];
    if (back <= kCallsBefore && call.seq < match.members.front().seq) {
      calls_before.push_back({own_seq(call.seq), call.arguments.unpacked()});
    }
  }
  for (Side& side : sides) {
    sort_unique(side.ranks);
  }
  const Side* right = right_side(sides, history);
  state.first = describe_collective(match, sides, right, calls_before);
  state.suspicion.reset();
  // Another type, reduction or root alone is the same call, made wrongly.
  const bool may_be_another_call =
      state.first->cause == Cause::op || state.first->cause == Cause::count;
  if (right != nullptr && sides[0].ranks.size() == sides[1].ranks.size() && may_be_another_call) {
    const auto is_in_loop = [&layout, history, suspects = state.first->ranks,
                             next = match.members.front().seq + 1](const Entry& entry) {
      return entry.kind == EntryKind::collective && entry.seq == next &&
             std::ranges::binary_search(suspects, layout.global_of_endpoint(entry.endpoint)) &&
             std::ranges::count(history, entry.arguments.hash()) > 0;
    };
    state.suspicion = std::make_unique<Suspicion>(Suspicion{*state.first, is_in_loop});
    state.first = describe_collective(match, sides, nullptr, calls_before);
  }
}

Finding Mismatches::describe_collective(const Match& match, const std::vector<Side>& sides,
                                        const Side* right,
                                        const std::vector<NumberedCall>& calls_before) const {
  Finding finding = begin_finding(match);
  finding.cause = difference(sides.front().arguments, sides.back().arguments);
  finding.op = name_of((right != nullptr ? *right : sides.front()).arguments.op);
  for (const Side& side : sides) {
    const bool at_fault = right != nullptr && &side != right;
    if (at_fault) {
      finding.ranks.insert(finding.ranks.end(), side.ranks.begin(), side.ranks.end());
    }
    if (finding.parties.size() < kMostSidesTold) {
      if (&side == right) {
        std::get<MismatchEvidence>(finding.evidence).right_party = finding.parties.size();
      }
      finding.parties.push_back({.role = at_fault ? Role::differs : Role::called,
                                 .ranks = side.ranks,
                                 .detail = side.arguments,
                                 .calls_before = calls_before,
                                 .calls = side.calls});
    }
  }
  sort_unique(finding.ranks);
  return finding;
}

void Mismatches::add_transfer(const Match& match, GroupState& state) const {
  const Layout& layout = job_.layout;
  const Entry& sender = match.members.front();
  const Entry& receiver = match.members.back();
  state.received.resize(layout.groups[match.group].endpoints.size());
  std::vector<Channel>& channels = state.received[layout.endpoints[receiver.endpoint].member];
  const auto found = std::ranges::find(channels, sender.endpoint, &Channel::sender_endpoint);
  Channel* const channel = found == channels.end() ? nullptr : &*found;
  if (sizes_differ(sender.arguments, receiver.arguments)) {
    if (!state.first) {
      note_transfer(match, channel, state);
      state.first_time = sender.called;
    }
  } else if (channel != nullptr) {
    channel->has_one_size =
        channel->has_one_size && !sizes_differ(channel->latest.arguments, sender.arguments);
    channel->latest.seq = sender.seq;
    channel->latest.arguments = sender.arguments;
    ++channel->transfers;
  } else if (channels.size() < kMostSenders) {
    channels.push_back(
        {.sender_endpoint = sender.endpoint, .latest = {sender.seq, sender.arguments}});
  }
}

void Mismatches::note_transfer(const Match& match, const Channel* channel,
                               GroupState& state) const {
  state.first = describe_transfer(match, channel, nullptr);
  // Where sizes vary, the end that repeats the last one may well be the one that is wrong. The
  // first few may be headers.
  constexpr std::int64_t kLeastTransfers = 4;
  if (channel == nullptr || !channel->has_one_size || channel->transfers < kLeastTransfers) {
    return;
  }
  const std::optional<std::int64_t> usual = transfer_bytes(channel->latest.arguments);
  const auto is_usual = [usual](const Entry& end) {
    return transfer_bytes(end.arguments) == usual;
  };
  if (std::ranges::any_of(match.members, is_usual)) {
    const Entry& odd = *std::ranges::find_if_not(match.members, is_usual);
    const auto is_in_loop = [is_usual, endpoint = odd.endpoint, peer = odd.peer_endpoint,
                             op = odd.arguments.op(), next = odd.seq + 1](const Entry& entry) {
      return entry.endpoint == endpoint && entry.peer_endpoint == peer &&
             entry.arguments.op() == op && entry.seq == next && is_usual(entry);
    };
    state.suspicion =
        std::make_unique<Suspicion>(Suspicion{describe_transfer(match, channel, &odd), is_in_loop});
  }
}

Finding Mismatches::describe_transfer(const Match& match, const Channel* channel,
                                      const Entry* wrong) const {
  const Layout& layout = job_.layout;
  const Entry& sender = match.members.front();
  const Entry& receiver = match.members.back();
  Finding finding = begin_finding(match);
  const bool counts_differ =
      sender.arguments.unpacked().count != receiver.arguments.unpacked().count;
  finding.cause = counts_differ ? Cause::count : Cause::dtype;
  for (const Entry& end : match.members) {
    const std::vector<int> rank{layout.global_of_endpoint(end.endpoint)};
    const bool at_fault = &end == wrong;
    Party party{.role = at_fault ? Role::differs : Role::called,
                .ranks = rank,
                .detail = end.arguments.unpacked(),
                .calls = {call_of(layout, end)}};
    if (channel != nullptr) {
      Arguments before = channel->latest.arguments.unpacked();
      before.op = end.arguments.op();
      party.calls_before.push_back({own_seq(channel->latest.seq), before});
    }
    finding.ranks = at_fault ? rank : finding.ranks;
    finding.parties.push_back(std::move(party));
  }
  return finding;
}

std::vector<Finding> Mismatches::findings() const {
  std::vector<std::pair<double, const Finding*>> by_time;
  for (const GroupState& state : groups_) {
    if (state.first) {
      by_time.emplace_back(state.first_time, &*state.first);
    }
  }
  std::ranges::sort(by_time);
  std::vector<Finding> found;
  for (const auto& [time, finding] :
       std::span(by_time).first(std::min(by_time.size(), kMostFindings))) {
    found.push_back(*finding);
  }
  if (by_time.size() > 1) {
    found.front().measures.push_back(
        {"communicators_affected", static_cast<double>(by_time.size())});
  }
  return found;
}

}  // namespace nccltap::analysis
