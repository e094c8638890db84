#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "analysis/delay/model.h"

namespace nccltap::analysis::delay {

// The nodes of one fault, and what to add to their gaps to mend it.
using Repair = std::vector<std::pair<int, float>>;

// All the faults that have been mended so far.
class Repairs {
 public:
  explicit Repairs(const Model& model) : model_(model), changes_(model.graph.size()) {}

  void add(const Repair& repair);
  // Two faults hide each other, so what some cost is what is lost with all mended but them.
  [[nodiscard]] Wins wins_of(std::span<const Repair* const> repairs) const;

  [[nodiscard]] const Changes& changes() const { return changes_; }
  [[nodiscard]] const Wins& wins() const;

 private:
  const Model& model_;
  Changes changes_;
  mutable std::optional<Wins> wins_;
};

}  // namespace nccltap::analysis::delay
