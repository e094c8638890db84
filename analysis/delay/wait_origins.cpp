#include "analysis/delay/wait_origins.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

constexpr int kHandovers = 40;

class OriginTracer {
 public:
  OriginTracer(const ScannedJob& job, const Stages& stages, std::span<const double> awaited)
      : job_(job),
        layout_(job.layout),
        awaited_(awaited),
        awaited_in_(layout_.groups.size()),
        held_up_(layout_.endpoints.size()),
        own_delay_(layout_.ranks.size()) {
    for (std::size_t endpoint = 0; endpoint < awaited.size(); ++endpoint) {
      awaited_in_[layout_.endpoints[endpoint].group] += awaited[endpoint];
    }
    compare_with_like(stages);
    for (int rank = 0; rank < std::ssize(layout_.ranks); ++rank) {
      plan_handovers(rank);
    }
  }

  [[nodiscard]] std::vector<double> trace() const {
    std::vector<double> kept(layout_.ranks.size());
    std::vector<double> moving(layout_.ranks.size());
    for (std::size_t endpoint = 0; endpoint < awaited_.size(); ++endpoint) {
      moving[layout_.endpoints[endpoint].rank] += awaited_[endpoint];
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
  // Where the part of a rank's waiting goes that one of its endpoints accounts for.
  struct Handover {
    int rank = 0;
    double held_up = 0;
    // To those awaited in this group; or, if it is kNobody, in equal parts to these of senders_.
    int group = kNobody;
    std::size_t first_sender = 0;
    std::size_t senders = 0;
  };

  // How long the endpoint's operations took, scaled up from those that were timed.
  [[nodiscard]] double time_in(std::size_t endpoint) const {
    const EndpointScan& scanned = job_.scan.endpoints[endpoint];
    return static_cast<double>(scanned.held_ns) * static_cast<double>(scanned.launches) /
           static_cast<double>(std::max<std::int64_t>(scanned.placed_launches, 1));
  }

  void compare_with_like(const Stages& stages) {
    std::map<Stages::StageKey, double> least_in_role;
    std::vector<double> totals(layout_.ranks.size());
    for (int endpoint = 0; endpoint < std::ssize(layout_.endpoints); ++endpoint) {
      double& least =
          least_in_role.try_emplace(stages.role_of(endpoint), time_in(endpoint)).first->second;
      least = std::min(least, time_in(endpoint));
      totals[layout_.endpoints[endpoint].rank] += time_in(endpoint);
    }
    for (int endpoint = 0; endpoint < std::ssize(layout_.endpoints); ++endpoint) {
      held_up_[endpoint] = time_in(endpoint) - least_in_role[stages.role_of(endpoint)];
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

  void plan_handovers(int rank) {
    double& whole = wholes_.emplace_back(own_delay_[rank]);
    for (const int endpoint : layout_.ranks[rank].endpoints) {
      whole += held_up_[endpoint];
      Handover handover{
          .rank = rank, .held_up = held_up_[endpoint], .first_sender = senders_.size()};
      if (awaited_in_[layout_.endpoints[endpoint].group] > 0 &&
          job_.scan.endpoints[endpoint].sync_points > 1) {
        handover.group = layout_.endpoints[endpoint].group;
      } else {
        add_senders_to(endpoint);
        handover.senders = senders_.size() - handover.first_sender;
      }
      handovers_.push_back(handover);
    }
  }

  void add_senders_to(int endpoint) {
    const std::size_t before = senders_.size();
    for (const auto& [peer, unused] : job_.scan.endpoints[endpoint].peers) {
      if (const int sender = layout_.endpoint_in(layout_.group_of(endpoint), peer);
          sender != kNobody) {
        senders_.push_back(layout_.endpoints[sender].rank);
      }
    }
    if (senders_.size() == before) {
      senders_.push_back(layout_.endpoints[endpoint].rank);
    }
  }

  [[nodiscard]] std::vector<double> hand_over(const std::vector<double>& moving,
                                              std::vector<double>& kept) const {
    std::vector<double> next(moving.size());
    std::vector<double> into_group(layout_.groups.size());
    for (std::size_t rank = 0; rank < moving.size(); ++rank) {
      const double whole = wholes_[rank];
      kept[rank] += whole > 0 ? moving[rank] * own_delay_[rank] / whole : moving[rank];
    }
    for (const Handover& handover : handovers_) {
      const double whole = wholes_[handover.rank];
      const double amount = whole > 0 ? moving[handover.rank] * handover.held_up / whole : 0;
      if (handover.group != kNobody) {
        into_group[handover.group] += amount;
      } else if (amount > 0) {
        for (const int sender :
             std::span(senders_).subspan(handover.first_sender, handover.senders)) {
          next[sender] += amount / static_cast<double>(handover.senders);
        }
      }
    }
    for (std::size_t endpoint = 0; endpoint < awaited_.size(); ++endpoint) {
      if (const Endpoint& own = layout_.endpoints[endpoint]; awaited_[endpoint] > 0) {
        next[own.rank] += into_group[own.group] * awaited_[endpoint] / awaited_in_[own.group];
      }
    }
    return next;
  }

  const ScannedJob& job_;
  const Layout& layout_;
  std::span<const double> awaited_;
  std::vector<double> awaited_in_;
  // For each endpoint, how much longer its operations took than the quickest in the same role.
  std::vector<double> held_up_;
  // For each rank, how much less time it spent in NCCL than is usual in its stage.
  std::vector<double> own_delay_;
  // For each rank, that and all its endpoints' held_up_.
  std::vector<double> wholes_;
  // By rank.
  std::vector<Handover> handovers_;
  std::vector<int> senders_;
};

}  // namespace

std::vector<double> trace_waits_to_origins(const ScannedJob& job, const Stages& stages,
                                           std::span<const double> awaited) {
  return OriginTracer(job, stages, awaited).trace();
}

}  // namespace nccltap::analysis
