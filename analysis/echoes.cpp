#include "analysis/echoes.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "analysis/arithmetic.h"
#include "analysis/hang_text.h"
#include "analysis/naming.h"
#include "analysis/slow_groups.h"
#include "analysis/standstill.h"
#include "analysis/wording.h"

namespace nccltap::analysis {
namespace {

// How much later than the others it arrives there, as a share of the time.
double lateness_of(const Layout& layout, const DelayLog& delays, int seat) {
  double lateness = 0;
  double length = 0;
  for (const Window& window : delays.of_seat(seat).windows) {
    lateness += window.lateness;
  }
  for (const Stretch& stretch : delays.of_group(layout.seats[seat].group).stretches) {
    length += stretch.length;
  }
  return length > 0 ? lateness / length : 0;
}

// Where operations overlap compute, the own clocks are only approximate, and a little of a large
// delay can show on a rank that it merely held up. A lesser straggler, or a further one that is
// hardly late, must therefore show on every communicator that it uses.
void drop_faint(const Study& study, const DelayLog& delays, std::vector<Suspect>& suspects) {
  constexpr std::int64_t kLeastMeetings = 6;
  if (suspects.empty()) {
    return;
  }
  const Layout& layout = study.layout;
  const double least_share = share_of(suspects.front()) / 2;
  std::set<int> shown_on;
  std::set<int> greater;
  for (const Suspect& suspect : suspects) {
    shown_on.insert(suspect.seat);
    const bool is_late = suspect.sampled
                             ? suspect.is_late
                             : lateness_of(layout, delays, suspect.seat) >= share_of(suspect) / 2;
    const bool is_plain = &suspect == &suspects.front() || is_late;
    if (share_of(suspect) >= least_share && is_plain) {
      greater.insert(layout.seats[suspect.seat].rank);
    }
  }
  const auto clears_it = [&](int seat) {
    return !shown_on.contains(seat) && layout.group_of(seat).seats.size() > 1 &&
           study.scan.seats[seat].meetings > kLeastMeetings;
  };
  std::erase_if(suspects, [&](const Suspect& suspect) {
    const int rank = layout.seats[suspect.seat].rank;
    return !greater.contains(rank) && std::ranges::any_of(layout.ranks[rank].seats, clears_it);
  });
}

// The suspected ranks' seats, by communicator.
std::map<int, std::vector<int>> seats_by_group(const Layout& layout,
                                               const std::vector<Suspect>& suspects) {
  std::set<int> ranks;
  for (const Suspect& suspect : suspects) {
    ranks.insert(layout.seats[suspect.seat].rank);
  }
  std::map<int, std::vector<int>> seats;
  for (const int rank : ranks) {
    for (const int seat : layout.ranks[rank].seats) {
      seats[layout.seats[seat].group].push_back(seat);
    }
  }
  return seats;
}

// By seat. Under sampling, only a suspect's lateness is sure enough to count.
std::vector<double> steady_lateness(const Layout& layout, const DelayLog& delays,
                                    const std::vector<Suspect>& suspects) {
  std::vector<double> lateness(layout.seats.size());
  for (int seat = 0; seat < std::ssize(lateness); ++seat) {
    lateness[seat] = lateness_of(layout, delays, seat);
  }
  for (const Suspect& suspect : suspects) {
    if (suspect.sampled && suspect.is_late) {
      lateness[suspect.seat] = share_of(suspect);
    }
  }
  return lateness;
}

// The member of its stage that is steadily latest on that seat's communicator, and by how much more
// than the seat.
std::pair<int, double> latest_beside(const Layout& layout, const Stages& stages,
                                     std::span<const double> lateness, int seat) {
  std::pair<int, double> latest{layout.seats[seat].rank, 0};
  for (const int other : layout.group_of(seat).seats) {
    if (stages.stage_of(layout.seats[other].rank) != stages.stage_of(layout.seats[seat].rank)) {
      continue;
    }
    if (const double lead = lateness[other] - lateness[seat]; lead > latest.second) {
      latest = {layout.seats[other].rank, lead};
    }
  }
  return latest;
}

// A prefetch that ends beside a kernel misleads the own clocks. Plain lateness does not: a suspect
// that steadily waits for a rank on another communicator may have its delay from that one.
void drop_those_that_wait(const Layout& layout, const Stages& stages, const DelayLog& delays,
                          std::vector<Suspect>& suspects, Result& result) {
  const std::vector<double> lateness = steady_lateness(layout, delays, suspects);
  std::set<int> awaited;
  std::erase_if(suspects, [&](const Suspect& suspect) {
    const double least = std::max(share_of(suspect) / 4, chronic::kLeastShare);
    for (const int seat : layout.ranks[layout.seats[suspect.seat].rank].seats) {
      if (const auto [rank, lead] = latest_beside(layout, stages, lateness, seat);
          seat != suspect.seat && lead >= least) {
        awaited.insert(rank);
        return true;
      }
    }
    return false;
  });
  if (suspects.empty() && !awaited.empty()) {
    const std::vector<int> ranks(awaited.begin(), awaited.end());
    result.notes.push_back({NoteKind::not_enough_evidence,
                            "Others steadily wait for " + ranks_text(globals_of(layout, ranks)) +
                                ", but overlapping operations hide where that delay begins."});
  }
}

// The share of its run for which a rank's sends and receives held it.
double share_in_transfers(const Study& study, int rank) {
  const RankScan& scanned = study.scan.ranks[rank];
  double held = 0;
  for (const int seat : study.layout.ranks[rank].seats) {
    const SeatScan& on_seat = study.scan.seats[seat];
    held += on_seat.meetings * 2 < on_seat.launches ? static_cast<double>(on_seat.held_ns) : 0;
  }
  const std::int64_t length = scanned.last_ns.value_or(0) - scanned.first_ns.value_or(0);
  return length > 0 ? held / static_cast<double>(length) : 0;
}

// How much more that is than for its peers on the seat's communicator.
double excess_in_transfers(const Study& study, const Stages& stages, int seat) {
  const Layout& layout = study.layout;
  const int rank = layout.seats[seat].rank;
  std::vector<double> of_peers;
  for (const int other : layout.group_of(seat).seats) {
    const int peer = layout.seats[other].rank;
    if (peer != rank && stages.stage_of(peer) == stages.stage_of(rank)) {
      of_peers.push_back(share_in_transfers(study, peer));
    }
  }
  return share_in_transfers(study, rank) - median_of(of_peers);
}

// Each overlapped operation that ends beside a kernel turns some inherited lateness into own time.
// So among suspects in several stages, one that was held clearly longer in its transfers is
// cleared.
void drop_held_in_transfers(const Study& study, const Stages& stages,
                            std::vector<Suspect>& suspects) {
  const auto stage_of = [&](int seat) { return stages.stage_of(study.layout.seats[seat].rank); };
  const auto is_with_worst = [&](const Suspect& suspect) {
    return stage_of(suspect.seat) == stage_of(suspects.front().seat);
  };
  if (std::ranges::all_of(suspects, is_with_worst)) {
    return;
  }
  std::map<int, double> excess_by_seat;
  std::map<int, double> least_by_stage;
  for (const Suspect& suspect : suspects) {
    if (!suspect.sampled) {
      const double excess = excess_in_transfers(study, stages, suspect.seat);
      excess_by_seat[suspect.seat] = excess;
      double& least = least_by_stage.try_emplace(stage_of(suspect.seat), excess).first->second;
      least = std::min(least, excess);
    }
  }
  std::erase_if(suspects, [&](const Suspect& suspect) {
    const double margin = std::max(share_of(suspect) / 4, chronic::kLeastShare / 2);
    const auto may_be_origin = [&](const std::pair<const int, double>& least) {
      return least.first != stage_of(suspect.seat) &&
             excess_by_seat[suspect.seat] - std::max(least.second, 0.0) >= margin;
    };
    return std::ranges::any_of(least_by_stage, may_be_origin);
  });
}

// Sampled waits are sums, in which a short stay in an overlapped operation can cancel a long wait
// for an earlier stage.
void drop_sampled_followers(const Study& study, const Stages& stages,
                            std::vector<Suspect>& suspects, Result& result) {
  // A delay that is carried through several operations is counted more than once.
  constexpr double kMostGrowth = 3;
  if (std::ranges::none_of(suspects, &Suspect::sampled)) {
    return;
  }
  const Layout& layout = study.layout;
  std::map<int, double> worst_in_stage;
  for (const auto& [group, share] : shares_lost_by_slow_groups(study)) {
    const int rank = layout.seats[layout.groups[group].seats.front()].rank;
    double& worst = worst_in_stage[stages.stage_of(rank)];
    worst = std::max(worst, share);
  }
  for (const Suspect& suspect : suspects) {
    double& worst = worst_in_stage[stages.stage_of(layout.seats[suspect.seat].rank)];
    worst = std::max(worst, share_of(suspect));
  }
  std::set<int> doubtful;
  std::erase_if(suspects, [&](const Suspect& suspect) {
    const int rank = layout.seats[suspect.seat].rank;
    const auto may_be_origin = [&](const std::pair<const int, double>& worst) {
      return worst.first < stages.stage_of(rank) && worst.second * kMostGrowth >= share_of(suspect);
    };
    const bool follows = suspect.sampled && std::ranges::any_of(worst_in_stage, may_be_origin);
    if (follows) {
      doubtful.insert(rank);
    }
    return follows;
  });
  for (const Suspect& suspect : suspects) {
    doubtful.erase(layout.seats[suspect.seat].rank);
  }
  if (!doubtful.empty()) {
    const std::vector<int> ranks(doubtful.begin(), doubtful.end());
    result.notes.push_back({NoteKind::not_enough_evidence,
                            "Sampling cannot tell whether the lateness of " +
                                ranks_text(globals_of(layout, ranks)) +
                                " comes from an earlier stage. NCCL_TAP_SAMPLE=1 would show it."});
  }
}

// Time spent waiting in a replay that was not seen counts as a rank's own work.
void drop_partners_in_graphs(const Study& study, std::vector<Suspect>& suspects, Result& result) {
  const Layout& layout = study.layout;
  std::set<int> doubtful;
  for (const auto& [group, seats] : seats_by_group(layout, suspects)) {
    for (const int seat : seats) {
      const int rank = layout.seats[seat].rank;
      if (seats.size() > 1 && has_unseen_replays(study.scan.ranks[rank])) {
        doubtful.insert(rank);
      }
    }
  }
  if (doubtful.empty()) {
    return;
  }
  std::erase_if(suspects, [&](const Suspect& suspect) {
    return doubtful.contains(layout.seats[suspect.seat].rank);
  });
  const std::vector<int> ranks(doubtful.begin(), doubtful.end());
  result.notes.push_back({NoteKind::not_enough_evidence,
                          "At least one of " + ranks_text(globals_of(layout, ranks)) +
                              " is slow, but they may wait for each other inside graph replays. "
                              "NCCL_TAP_TIMING=kernel would show which."});
}

}  // namespace

void drop_echoes(const Study& study, const Stages& stages, const DelayLog& delays,
                 std::vector<Suspect>& suspects, Result& result) {
  drop_held_in_transfers(study, stages, suspects);
  drop_faint(study, delays, suspects);
  drop_sampled_followers(study, stages, suspects, result);
  drop_those_that_wait(study.layout, stages, delays, suspects, result);
  drop_partners_in_graphs(study, suspects, result);
}

}  // namespace nccltap::analysis
