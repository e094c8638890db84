#include "model/bandwidth.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

namespace nccltap {
namespace {

bool same_formula(const LaunchMember& one, const LaunchMember& other) {
  if (one.kind != other.kind) {
    return false;
  }
  return one.kind != Kind::coll || (one.op == other.op && one.ranks == other.ranks);
}

LaunchMember member_for(const Row& row) {
  return {.kind = row.kind,
          .op = row.op,
          .ranks = row.comm != nullptr ? row.comm->size : std::nullopt,
          .bytes = row.bytes};
}

void apportion(std::span<Row* const> rows, std::span<LaunchMember> members) {
  const std::optional<std::int64_t> duration = rows.front()->gpu_dur_ns;
  if (!duration) {
    return;
  }
  share_by_bytes(members, *duration);
  const std::optional<Bandwidths> bandwidths = bandwidths_of(members, *duration);
  for (std::size_t index = 0; index < rows.size(); ++index) {
    rows[index]->gpu_share_ns = members[index].share_ns;
    if (bandwidths) {
      rows[index]->algbw_gbs = bandwidths->algbw_gbs;
      rows[index]->busbw_gbs = bandwidths->busbw_gbs;
    }
  }
}

}  // namespace

double bus_factor(Op op, int ranks) {
  const double remote_part = ranks > 0 ? (ranks - 1.0) / ranks : 0;
  if (op == Op::all_reduce) {
    return 2 * remote_part;
  }
  return counts_per_rank(op) ? remote_part : 1;
}

void share_by_bytes(std::span<LaunchMember> members, std::int64_t duration) {
  double total = 0;
  for (const LaunchMember& member : members) {
    total += static_cast<double>(member.bytes.value_or(0));
  }
  const bool evenly = total == 0;
  const double whole = evenly ? static_cast<double>(members.size()) : total;

  // Rounding the running sum, not each share, loses no nanosecond.
  double so_far = 0;
  std::int64_t given = 0;
  for (LaunchMember& member : members.first(members.size() - 1)) {
    so_far += evenly ? 1 : static_cast<double>(member.bytes.value_or(0));
    const double exact = static_cast<double>(duration) * (so_far / whole);
    const std::int64_t due =
        exact < static_cast<double>(duration) ? static_cast<std::int64_t>(exact) : duration;
    member.share_ns = due - given;
    given = due;
  }
  members.back().share_ns = duration - given;
}

std::optional<Bandwidths> bandwidths_of(std::span<const LaunchMember> members,
                                        std::int64_t duration) {
  const LaunchMember& first = members.front();
  double sent = 0;
  double received = 0;
  for (const LaunchMember& member : members) {
    if (!same_formula(first, member) || (has_buffer(member.op) && !member.bytes)) {
      return std::nullopt;
    }
    (member.op == Op::recv ? received : sent) += static_cast<double>(member.bytes.value_or(0));
  }
  // Links carry both directions at once, so a send and a receive count as one message.
  const double bytes = std::max(sent, received);
  if (bytes == 0 || duration <= 0 || !first.ranks) {
    return std::nullopt;
  }
  const double algbw = bytes / static_cast<double>(duration);
  return Bandwidths{.algbw_gbs = algbw, .busbw_gbs = algbw * bus_factor(first.op, *first.ranks)};
}

void apportion_launch(std::span<Row* const> rows) {
  if (rows.empty()) {
    return;
  }
  std::vector<LaunchMember> members;
  members.reserve(rows.size());
  for (const Row* row : rows) {
    members.push_back(member_for(*row));
  }
  apportion(rows, members);
}

void apportion_launch(Row& alone) {
  std::array members{member_for(alone)};
  apportion(std::array{&alone}, members);
}

}  // namespace nccltap
