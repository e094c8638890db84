#include "analysis/delay/repairs.h"

#include <utility>

namespace nccltap::analysis::delay {

void Repairs::add(const Repair& repair) {
  for (const auto& [node, change] : repair) {
    changes_[node] = change;
  }
  wins_.reset();
}

Wins Repairs::wins_of(std::span<const Repair* const> repairs) const {
  Changes others = changes_;
  for (const Repair* const repair : repairs) {
    for (const auto& [node, change] : *repair) {
      others[node] = 0;
    }
  }
  return wins() - model_.replay(std::move(others));
}

const Wins& Repairs::wins() const {
  if (!wins_) {
    wins_ = model_.replay(changes_);
  }
  return *wins_;
}

}  // namespace nccltap::analysis::delay
