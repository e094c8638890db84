#include "tests/analysis/job_program.h"

#include <algorithm>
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
    while (buckets_done_ < plan_.buckets) {
      reduce_bucket();
    }
    if (plan_.reduces_loss) {
      compute_ns_ += layer_ns_ / 4;
      launch(Axis::world, {{Op::all_reduce, 2}});
    }
    return std::move(launches_);
  }

 private:
  void launch(Axis axis, std::vector<PlannedCall> calls, bool overlapped = false) {
    launches_.push_back({std::exchange(compute_ns_, 0), axis, std::move(calls), overlapped});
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
    compute_ns_ += work * layer_ns_;
    if (plan_.has_experts) {
      exchange_tokens();
      compute_ns_ += work * layer_ns_;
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

  void forward() {
    for (int index = 0; index < plan_.layers; ++index) {
      layer(1);
    }
  }

  void backward() {
    const bool is_last = ++backwards_ == plan_.microbatches;
    for (int index = 1; index <= plan_.layers; ++index) {
      layer(2);
      while (is_last && plan_.overlaps && buckets_done_ < plan_.buckets * index / plan_.layers) {
        reduce_bucket();
      }
    }
  }

  void reduce_bucket() {
    const std::int64_t count = kGradients + (1024 * buckets_done_++);
    if (plan_.data > 1) {
      launch(Axis::data, {{Op::all_reduce, count}}, plan_.overlaps);
    }
  }

  const JobPlan& plan_;
  int stage_;
  double layer_ns_ = 0;
  double compute_ns_ = 0;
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
    member = {.size = plan.data, .stride = plan.tensor};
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
