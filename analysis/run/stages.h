#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// Which ranks may be compared. A pipeline's stages do different work and wait in its bubbles, all
// of which is healthy, so a rank is only ever measured against its own stage.
class Stages {
 public:
  // Endpoints on different ranks that play the same part: the stage, the communicator's size, and
  // which of the rank's communicators of that size it is.
  using StageKey = std::tuple<int, int, int>;
  // Indices into ProcessGroup::endpoints, of two or more members in one stage.
  using PeerSet = std::vector<int>;

  explicit Stages(const ScannedJob& job);

  // 0 for the first stage, and for any rank of a job without a pipeline.
  [[nodiscard]] int stage_of(int rank) const { return stages_[rank]; }
  [[nodiscard]] const StageKey& role_of(int endpoint) const { return roles_[endpoint]; }
  [[nodiscard]] const std::map<StageKey, std::vector<int>>& endpoints_by_role() const {
    return endpoints_by_role_;
  }
  [[nodiscard]] const std::vector<PeerSet>& peer_sets_of(int group) const {
    return peer_sets_[group];
  }

  // The ranks of other stages that it sends to.
  [[nodiscard]] const std::vector<int>& receivers_of(int rank) const { return receivers_[rank]; }
  // That rank's endpoint in the same role as `like`, but for the stage; or kNobody.
  [[nodiscard]] int counterpart(const Layout& layout, int rank, int like) const;

 private:
  std::vector<int> stages_;
  std::vector<StageKey> roles_;
  std::map<StageKey, std::vector<int>> endpoints_by_role_;
  std::vector<std::vector<int>> receivers_;
  std::vector<std::vector<PeerSet>> peer_sets_;
};

}  // namespace nccltap::analysis
