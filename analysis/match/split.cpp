#include "analysis/match/split.h"

#include <algorithm>
#include <cmath>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

int host_of(const ScannedJob& job, const Entry& entry) {
  return job.layout.ranks[job.layout.endpoints[entry.endpoint].rank].host;
}

double error_between(const ScannedJob& job, const Entry& one, const Entry& other) {
  return job.clocks.error_between(host_of(job, one), host_of(job, other)) + one.uncertainty +
         other.uncertainty;
}

}  // namespace

std::optional<Split> Split::of(const ScannedJob& job, const Match& match) {
  const std::span<const Entry> members = match.members;
  const bool is_transfer = members.front().kind == EntryKind::transfer;
  if (!match.whole || !match.of_all.timed || match.of_any.in_replay) {
    return std::nullopt;
  }
  if (!is_transfer && job.layout.groups[match.group].missing() > 0) {
    return std::nullopt;
  }

  double longest = 0;
  float uncertainty = 0;
  for (const Entry& member : members) {
    longest = std::max(longest, member.length());
    uncertainty = std::max(uncertainty, member.uncertainty);
  }
  const std::size_t last =
      index_of_greatest(members.size(), [&](std::size_t index) { return members[index].arrival; });
  const auto other = [last](std::size_t index) {
    return index + static_cast<std::size_t>(index >= last);
  };
  const std::size_t second = other(index_of_greatest(
      members.size() - 1, [&](std::size_t index) { return members[other(index)].arrival; }));
  const double between_last_two = error_between(job, members[last], members[second]);
  Split split;
  split.members_ = members;
  split.last_ = last;
  split.error_ = is_transfer
                     ? between_last_two
                     : job.clocks.error_in(match.group) + uncertainty + members[last].uncertainty;
  split.certain_ = members[last].arrival - members[second].arrival > between_last_two;
  // However short they are, neither end waited if the data lay ready for the receiver.
  const bool lay_ready = is_transfer && members.back().arrival - members.front().end > split.error_;
  return lay_ready || is_resolved(longest, split.error_) ? std::optional(split) : std::nullopt;
}

Division Split::division_of(const Entry& member) const {
  const double wait = wait_of(member);
  Division division{.wait = wait, .transfer = member.length() - wait, .error = error_};
  // The last member waited for nobody, so its own length is a transfer that rests on no clock.
  if (certain_ && last().traits.has_duration) {
    const double own_error = last().traits.polled ? last().uncertainty : 0;
    division.error = std::min(error_, std::abs(division.transfer - last().length()) + own_error);
  }
  return division;
}

double Split::early_wait_of(const Entry& member) const {
  double until = member.arrival;
  for (const Entry& other : members_) {
    until = other.arrival <= member.end + error_ ? std::max(until, other.arrival) : until;
  }
  return std::min(until, member.end) - member.arrival;
}

void correct_late_returns(const ScannedJob& job, const Match& match) {
  if (!match.members.front().needs_everyone() || !match.of_all.timed) {
    return;
  }
  double last_in = match.members.front().arrival;
  double first_end = match.members.front().end;
  for (const Entry& member : match.members) {
    last_in = std::max(last_in, member.arrival);
    first_end = std::min(first_end, member.end);
  }
  if (last_in <= first_end) {
    return;
  }
  const Entry& first_out = *std::ranges::min_element(match.members, {}, &Entry::end);
  const double latest = first_out.end + first_out.uncertainty + job.clocks.error_in(match.group);
  for (Entry& member : match.members) {
    if (member.arrival - member.uncertainty > latest) {
      member.arrival = member.start;
    }
  }
}

}  // namespace nccltap::analysis
