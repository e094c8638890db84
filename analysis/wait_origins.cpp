#include "analysis/wait_origins.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>

#include "analysis/arithmetic.h"

namespace nccltap::analysis {
namespace {

constexpr int kHandovers = 40;

class OriginTracer {
 public:
  OriginTracer(const Study& study, const Stages& stages, std::span<const double> awaited)
      : study_(study),
        layout_(study.layout),
        awaited_(awaited),
        awaited_in_(layout_.groups.size()),
        held_up_(layout_.seats.size()),
        own_delay_(layout_.ranks.size()) {
    for (std::size_t seat = 0; seat < awaited.size(); ++seat) {
      awaited_in_[layout_.seats[seat].group] += awaited[seat];
    }
    compare_with_like(stages);
  }

  [[nodiscard]] std::vector<double> trace() const {
    std::vector<double> kept(layout_.ranks.size());
    std::vector<double> moving(layout_.ranks.size());
    for (std::size_t seat = 0; seat < awaited_.size(); ++seat) {
      moving[layout_.seats[seat].rank] += awaited_[seat];
    }
    for (int round = 0; round < kHandovers; ++round) {
      moving = hand_over(moving, kept);
    }
    for (std::size_t rank = 0; rank < kept.size(); ++rank) {
      kept[rank] += moving[rank];
    }
    return kept;
  }

 private:
  // How long the seat's operations took, scaled up from those that were timed.
  [[nodiscard]] double time_in(std::size_t seat) const {
    const SeatScan& scanned = study_.scan.seats[seat];
    return static_cast<double>(scanned.held_ns) * static_cast<double>(scanned.launches) /
           static_cast<double>(std::max<std::int64_t>(scanned.placed_launches, 1));
  }

  void compare_with_like(const Stages& stages) {
    std::map<Stages::Role, double> least_in_role;
    std::vector<double> totals(layout_.ranks.size());
    for (int seat = 0; seat < std::ssize(layout_.seats); ++seat) {
      double& least = least_in_role.try_emplace(stages.role_of(seat), time_in(seat)).first->second;
      least = std::min(least, time_in(seat));
      totals[layout_.seats[seat].rank] += time_in(seat);
    }
    for (int seat = 0; seat < std::ssize(layout_.seats); ++seat) {
      held_up_[seat] = time_in(seat) - least_in_role[stages.role_of(seat)];
    }
    std::map<int, std::vector<double>> totals_in_stage;
    for (int rank = 0; rank < std::ssize(totals); ++rank) {
      totals_in_stage[stages.stage_of(rank)].push_back(totals[rank]);
    }
    std::map<int, double> usual;
    for (auto& [stage, values] : totals_in_stage) {
      usual[stage] = median_of(std::move(values));
    }
    for (int rank = 0; rank < std::ssize(totals); ++rank) {
      own_delay_[rank] = std::max(usual[stages.stage_of(rank)] - totals[rank], 0.0);
    }
  }

  [[nodiscard]] std::vector<double> hand_over(const std::vector<double>& moving,
                                              std::vector<double>& kept) const {
    std::vector<double> next(moving.size());
    std::vector<double> into_group(layout_.groups.size());
    for (std::size_t rank = 0; rank < moving.size(); ++rank) {
      double whole = own_delay_[rank];
      for (const int seat : layout_.ranks[rank].seats) {
        whole += held_up_[seat];
      }
      kept[rank] += whole > 0 ? moving[rank] * own_delay_[rank] / whole : moving[rank];
      for (const int seat : layout_.ranks[rank].seats) {
        const double amount = whole > 0 ? moving[rank] * held_up_[seat] / whole : 0;
        if (awaited_in_[layout_.seats[seat].group] > 0 && study_.scan.seats[seat].meetings > 1) {
          into_group[layout_.seats[seat].group] += amount;
        } else if (amount > 0) {
          hand_to_senders(seat, amount, next);
        }
      }
    }
    for (std::size_t seat = 0; seat < awaited_.size(); ++seat) {
      if (const Seat& own = layout_.seats[seat]; awaited_[seat] > 0) {
        next[own.rank] += into_group[own.group] * awaited_[seat] / awaited_in_[own.group];
      }
    }
    return next;
  }

  void hand_to_senders(int seat, double amount, std::vector<double>& next) const {
    std::vector<int> senders;
    for (const auto& [peer, unused] : study_.scan.seats[seat].peers) {
      if (const int sender = layout_.seat_in(layout_.group_of(seat), peer); sender != kNobody) {
        senders.push_back(sender);
      }
    }
    if (senders.empty()) {
      senders.push_back(seat);
    }
    for (const int sender : senders) {
      next[layout_.seats[sender].rank] += amount / static_cast<double>(senders.size());
    }
  }

  const Study& study_;
  const Layout& layout_;
  std::span<const double> awaited_;
  std::vector<double> awaited_in_;
  // For each seat, how much longer its operations took than the quickest in the same role.
  std::vector<double> held_up_;
  // For each rank, how much less time it spent in NCCL than is usual in its stage.
  std::vector<double> own_delay_;
};

}  // namespace

std::vector<double> trace_waits_to_origins(const Study& study, const Stages& stages,
                                           std::span<const double> awaited) {
  return OriginTracer(study, stages, awaited).trace();
}

}  // namespace nccltap::analysis
