#include "tests/analysis/job_program.h"

#include <algorithm>
#include <array>
#include <utility>

namespace nccltap::jobs {
namespace {

constexpr std::int64_t kActivations = 2 << 20;
constexpr std::int64_t kGradients = 8 << 20;

class StepWriter {
 public:
  StepWriter(const JobPlan& plan, int rank)
      : plan_(plan), stage_(membership(plan, rank, Axis::pipeline).rank) {
    layer_ns_ = plan.layer_ns * (plan.stage_work.empty() ? 1 : plan.stage_work[stage_]);
    latest_on_comm_.fill(kNoLaunch);
    latest_on_lane_.fill(kNoLaunch);
  }

  std::vector<PlannedLaunch> write() && {
    const int all = plan_.microbatches;
    const int warm_up = plan_.interleaves ? std::min(plan_.pipeline - stage_ - 1, all) : all;
    for (int batch = 0; batch < warm_up; ++batch) {
      transfer({{Op::recv, kActivations, stage_ - 1}});
      forward();
      transfer({{Op::send, kActivations, stage_ + 1}});
    }
    for (int batch = warm_up; batch < all; ++batch) {
      if (batch == warm_up) {
        transfer({{Op::recv, kActivations, stage_ - 1}});
      }
      forward();
      transfer({{Op::send, kActivations, stage_ + 1}, {Op::recv, kActivations, stage_ + 1}});
      backward();
      transfer({{Op::send, kActivations, stage_ - 1},
                {Op::recv, kActivations, batch + 1 < all ? stage_ - 1 : -1}});
    }
    for (int batch = 0; batch < warm_up; ++batch) {
      transfer({{Op::recv, kActivations, stage_ + 1}});
      backward();
      transfer({{Op::send, kActivations, stage_ - 1}});
    }
    while (!is_sharded() && buckets_done_ < plan_.buckets) {
      reduce_bucket();
    }
    if (plan_.reduces_loss) {
      await_gradients();
      compute(0.25);
      launch(Axis::world, {{Op::all_reduce, 2}});
    }
    return std::move(launches_);
  }

 private:
  [[nodiscard]] int shards() const { return plan_.data / plan_.copies; }
  [[nodiscard]] bool is_sharded() const { return plan_.prefetches && shards() > 1; }
  int& latest_on(Lane lane) { return latest_on_lane_[static_cast<int>(lane)]; }

  void compute(double layers) { work_.back().ns += layers * layer_ns_; }

  void await(std::vector<int> launches) {
    std::erase(launches, kNoLaunch);
    if (!launches.empty()) {
      work_.push_back({.awaited = std::move(launches)});
    }
  }

  void await_gradients() { await({latest_on(Lane::gradients), latest_on(Lane::copies)}); }

  int launch(Axis axis, std::vector<PlannedCall> calls, Lane lane = Lane::compute,
             int after = kNoLaunch) {
    const int place = static_cast<int>(launches_.size());
    launches_.push_back({.work = std::exchange(work_, std::vector<PlannedWork>(1)),
                         .axis = axis,
                         .calls = std::move(calls),
                         .lane = lane,
                         .after = after,
                         .follows = std::exchange(latest_on_comm_[static_cast<int>(axis)], place)});
    latest_on(lane) = place;
    return place;
  }

  void transfer(std::vector<PlannedCall> calls) {
    std::erase_if(calls, [&](const PlannedCall& call) {
      return call.peer < 0 || call.peer >= plan_.pipeline;
    });
    if (!calls.empty()) {
      launch(Axis::pipeline, std::move(calls));
    }
  }

  void layer(double work) {
    compute(work);
    if (plan_.has_experts) {
      exchange_tokens();
      compute(work);
      exchange_tokens();
    } else if (plan_.tensor > 1) {
      launch(Axis::tensor, {{Op::all_reduce, kActivations}});
    }
  }

  void exchange_tokens() {
    std::vector<PlannedCall> calls;
    for (int peer = 0; peer < plan_.tensor; ++peer) {
      calls.push_back({Op::send, kActivations / plan_.tensor, peer});
      calls.push_back({Op::recv, kActivations / plan_.tensor, peer});
    }
    launch(Axis::tensor, std::move(calls));
  }

  void gather_weights() {
    launch(Axis::data, {{Op::all_gather, kGradients / shards()}}, Lane::weights);
  }

  // Before each layer of a pass, from 1.
  void fetch_weights(int index) {
    if (!is_sharded()) {
      return;
    }
    if (index == 1) {
      gather_weights();
    }
    const int needed = latest_on(Lane::weights);
    if (index < plan_.layers) {
      gather_weights();
    }
    await({needed});
  }

  void scatter_gradients() {
    // Its buffer is that of the one before.
    await({latest_on(Lane::gradients)});
    const std::int64_t count = kGradients / shards();
    const int scatter = launch(Axis::data, {{Op::reduce_scatter, count}}, Lane::gradients);
    if (plan_.copies > 1) {
      launch(Axis::copies, {{Op::all_reduce, count}}, Lane::copies, scatter);
    }
  }

  void forward() {
    for (int index = 1; index <= plan_.layers; ++index) {
      fetch_weights(index);
      layer(1);
    }
  }

  void backward() {
    const bool is_last = ++backwards_ == plan_.microbatches;
    for (int index = 1; index <= plan_.layers; ++index) {
      fetch_weights(index);
      layer(2);
      if (is_last && is_sharded()) {
        scatter_gradients();
      } else if (is_last && plan_.overlaps) {
        while (buckets_done_ < plan_.buckets * index / plan_.layers) {
          reduce_bucket();
        }
      }
    }
  }

  void reduce_bucket() {
    const std::int64_t count = kGradients + (1024 * buckets_done_++);
    if (plan_.data > 1) {
      launch(Axis::data, {{Op::all_reduce, count}},
             plan_.overlaps ? Lane::gradients : Lane::compute);
    }
  }

  const JobPlan& plan_;
  int stage_;
  double layer_ns_ = 0;
  std::vector<PlannedWork> work_{1};
  std::array<int, kAxes> latest_on_comm_{};
  std::array<int, kLanes> latest_on_lane_{};
  int backwards_ = 0;
  int buckets_done_ = 0;
  std::vector<PlannedLaunch> launches_;
};

}  // namespace

Membership membership(const JobPlan& plan, int rank, Axis axis) {
  Membership member{.size = plan.ranks()};
  if (axis == Axis::tensor) {
    member = {.size = plan.tensor};
  } else if (axis == Axis::data) {
    member = {.size = plan.data / plan.copies, .stride = plan.tensor};
  } else if (axis == Axis::copies) {
    member = {.size = plan.copies, .stride = plan.tensor * plan.data / plan.copies};
  } else if (axis == Axis::pipeline) {
    member = {.size = plan.pipeline, .stride = plan.tensor * plan.data};
  }
  member.rank = rank / member.stride % member.size;
  member.first = rank - (member.rank * member.stride);
  member.id = hash_combine(hash_combine(plan.seed, static_cast<std::uint64_t>(axis)), member.first);
  return member;
}

std::vector<PlannedLaunch> step_of(const JobPlan& plan, int rank) {
  return StepWriter(plan, rank).write();
}

}  // namespace nccltap::jobs
