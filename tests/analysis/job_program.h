#pragma once

#include <cstdint>
#include <vector>

#include "model/vocabulary.h"
#include "tests/analysis/job_plan.h"

namespace nccltap::jobs {

// A rank's communicators.
enum class Axis : std::uint8_t { world, tensor, data, pipeline };
inline constexpr int kAxes = 4;

struct Membership {
  CommId id = 0;
  int rank = 0;
  int size = 1;
  // In global ranks.
  int first = 0;
  int stride = 1;
};

struct PlannedCall {
  Op op = Op::all_reduce;
  // Of bfloat16.
  std::int64_t count = 0;
  int peer = 0;
};

struct PlannedLaunch {
  // The GPU work before it.
  double compute_ns = 0;
  Axis axis = Axis::world;
  // One, or fused sends and receives.
  std::vector<PlannedCall> calls;
  bool overlapped = false;
};

[[nodiscard]] Membership membership(const JobPlan& plan, int rank, Axis axis);
[[nodiscard]] std::vector<PlannedLaunch> step_of(const JobPlan& plan, int rank);

}  // namespace nccltap::jobs
