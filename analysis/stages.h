#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "analysis/study.h"

namespace nccltap::analysis {

// Which ranks may be compared. A pipeline's stages do different work and wait in its bubbles, all
// of which is healthy, so a rank is only ever measured against its own stage.
class Stages {
 public:
  // Seats on different ranks that play the same part: the stage, the communicator's size, and
  // which of the rank's communicators of that size it is.
  using Role = std::tuple<int, int, int>;
  // Indices into Group::seats, of two or more members in one stage.
  using Cohort = std::vector<int>;

  explicit Stages(const Study& study);

  // 0 for the first stage, and for any rank of a job without a pipeline.
  [[nodiscard]] int stage_of(int rank) const { return stages_[rank]; }
  [[nodiscard]] const Role& role_of(int seat) const { return roles_[seat]; }
  [[nodiscard]] const std::map<Role, std::vector<int>>& seats_by_role() const {
    return seats_by_role_;
  }
  [[nodiscard]] const std::vector<Cohort>& cohorts_of(int group) const { return cohorts_[group]; }

  // The ranks of other stages that it sends to.
  [[nodiscard]] const std::vector<int>& receivers_of(int rank) const { return receivers_[rank]; }
  // That rank's seat in the same role as `like`, but for the stage; or kNobody.
  [[nodiscard]] int counterpart(const Layout& layout, int rank, int like) const;

 private:
  std::vector<int> stages_;
  std::vector<Role> roles_;
  std::map<Role, std::vector<int>> seats_by_role_;
  std::vector<std::vector<int>> receivers_;
  std::vector<std::vector<Cohort>> cohorts_;
};

}  // namespace nccltap::analysis
