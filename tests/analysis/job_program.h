#pragma once

#include <cstdint>
#include <vector>

#include "model/vocabulary.h"
#include "tests/analysis/job_plan.h"

namespace nccltap::jobs {

// A rank's communicators.
enum class Axis : std::uint8_t { world, tensor, data, pipeline, copies };
inline constexpr int kAxes = 5;

// A rank's streams.
enum class Lane : std::uint8_t { compute, gradients, weights, copies };
inline constexpr int kLanes = 4;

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

// Launches are named by their places in the step.
inline constexpr int kNoLaunch = -1;

// The compute stream waits for launches on other streams, one on each at most, and then computes.
struct PlannedWork {
  std::vector<int> awaited;
  double ns = 0;
};

struct PlannedLaunch {
  // What the compute stream is given before it. Never empty.
  std::vector<PlannedWork> work;
  Axis axis = Axis::world;
  // One, or fused sends and receives.
  std::vector<PlannedCall> calls;
  Lane lane = Lane::compute;
  // What its stream waits for, in place of the compute stream.
  int after = kNoLaunch;
  // The one before it on its communicator. NCCL runs them in turn, whatever their streams.
  int follows = kNoLaunch;
};

[[nodiscard]] Membership membership(const JobPlan& plan, int rank, Axis axis);
[[nodiscard]] std::vector<PlannedLaunch> step_of(const JobPlan& plan, int rank);

}  // namespace nccltap::jobs
