#pragma once

#include <vector>

#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// Which ranks may be compared. A pipeline's stages do different work and wait in its bubbles, all
// of which is healthy, so a rank is only ever measured against its own stage.
class Stages {
 public:
  // Indices into ProcessGroup::endpoints, of two or more members in one stage.
  using PeerSet = std::vector<int>;

  explicit Stages(const ScannedJob& job);

  // 0 for the first stage, and for any rank of a job without a pipeline.
  [[nodiscard]] int stage_of(int rank) const { return stages_[rank]; }
  [[nodiscard]] int count() const { return static_cast<int>(ranks_.size()); }
  // Empty for a stage whose files are missing.
  [[nodiscard]] const std::vector<int>& ranks_in(int stage) const { return ranks_[stage]; }
  [[nodiscard]] const std::vector<PeerSet>& peer_sets_of(int group) const {
    return peer_sets_[group];
  }

 private:
  std::vector<int> stages_;
  std::vector<std::vector<int>> ranks_;
  std::vector<std::vector<PeerSet>> peer_sets_;
};

}  // namespace nccltap::analysis
