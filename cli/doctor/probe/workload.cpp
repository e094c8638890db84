#include "cli/doctor/probe/workload.h"

#include <stdexcept>

#include "cli/doctor/probe/protocol.h"
#include "cli/doctor/probe/stand_in.h"

namespace nccltap::probe {
namespace {

class Spin final : public StandInWork {
 public:
  Spin(const Gpu& gpu, std::int64_t length_ns) : gpu_(gpu), length_ns_(length_ns) {}

  void launch(void* stream) const override { gpu_.spin(static_cast<CUstream>(stream), length_ns_); }

 private:
  const Gpu& gpu_;
  std::int64_t length_ns_;
};

}  // namespace

Workload::Workload(const std::string& library, const std::vector<int>& devices)
    : ranks_(make_ranks(devices)),
      compute_stream_(rank(0).gpu.make_stream()),
      communicators_(library, devices) {}

std::vector<Workload::Rank> Workload::make_ranks(const std::vector<int>& devices) {
  std::vector<Rank> ranks;
  for (const int ordinal : devices) {
    const Gpu gpu(ordinal);
    ranks.push_back({.gpu = gpu, .stream = gpu.make_stream()});
    // A kernel's first launch may load it, and wait for the whole GPU to do so.
    gpu.spin(ranks.back().stream, 0);
    gpu.synchronize(ranks.back().stream);
  }
  return ranks;
}

void Workload::hold(std::int64_t length_ns) const {
  rank(0).gpu.spin(rank(0).stream, length_ns);
}

void Workload::compute(std::int64_t length_ns) const {
  rank(0).gpu.spin(compute_stream_, length_ns);
  rank(0).gpu.synchronize(compute_stream_);
}

void Workload::wait_for_calls() const {
  for (const auto& [gpu, stream] : ranks_) {
    gpu.synchronize(stream);
  }
}

void StandInWorkload::call_briefly() {
  call_for(0, kPlainCount);
}

void StandInWorkload::call_for(std::int64_t length_ns, std::size_t count) {
  const Spin spin(rank(0).gpu, length_ns);
  const StandInWork* const work = &spin;
  const Communicators::Operands operands{.source = work, .stream = rank(0).stream};
  communicators().all_reduce({&operands, 1}, count);
}

NcclWorkload::NcclWorkload(const std::string& library, const std::vector<int>& devices)
    : Workload(library, devices), first_rank_arrived_(rank(0).gpu.make_untimed_event()) {
  constexpr std::size_t kMostValues = count_for_length(kLengths.size());
  for (int index = 0; index < ranks(); ++index) {
    const auto& [gpu, stream] = rank(index);
    // Not in place, or one rank's call would launch nothing.
    operands_.push_back({.source = gpu.upload(std::vector<float>(kMostValues, 1)),
                         .target = gpu.upload(std::vector<float>(kMostValues, 0)),
                         .stream = stream});
  }
}

void NcclWorkload::call_briefly() {
  communicators().all_reduce(operands_, kPlainCount);
}

void NcclWorkload::call_for(std::int64_t length_ns, std::size_t count) {
  if (ranks() < 2) {
    throw std::invalid_argument("a call of known length needs two ranks");
  }
  // Rank 1's delay begins when rank 0 reaches the call, however slowly the host enqueues them.
  const Rank& late = rank(1);
  rank(0).gpu.record(first_rank_arrived_, rank(0).stream);
  late.gpu.make_wait(late.stream, first_rank_arrived_);
  late.gpu.spin(late.stream, length_ns);
  communicators().all_reduce(operands_, count);
}

void NcclWorkload::verify() const {
  for (int index = 0; index < ranks(); ++index) {
    require_sum_of_ones(rank(index).gpu.first_value_of(operands_[index].target), ranks());
  }
}

}  // namespace nccltap::probe
