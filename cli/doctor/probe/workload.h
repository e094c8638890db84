#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "cli/doctor/probe/communicators.h"
#include "cli/doctor/probe/gpu.h"

namespace nccltap::probe {

// AllReduce calls to experiment with. Rank 0, on GPU 0, is the one that is observed.
class Workload {
 public:
  // A rank on each of these GPUs, which may repeat.
  Workload(const std::string& library, const std::vector<int>& devices);
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  virtual ~Workload() = default;

  // The shortest call there is, on each rank.
  virtual void call_briefly() = 0;
  // A call that lasts this long on rank 0.
  virtual void call_for(std::int64_t length_ns, std::size_t count) = 0;
  // Throws if the calls so far gave a wrong result.
  virtual void verify() const {}

  // Keeps rank 0's stream busy, so that what follows is enqueued before its turn comes.
  void hold(std::int64_t length_ns) const;
  // Runs a kernel on another stream of GPU 0, and waits for that alone.
  void compute(std::int64_t length_ns) const;
  void wait_for_calls() const;

  [[nodiscard]] int ranks() const { return static_cast<int>(ranks_.size()); }
  [[nodiscard]] Communicators& communicators() { return communicators_; }

 protected:
  struct Rank {
    Gpu gpu;
    CUstream stream;
  };

  [[nodiscard]] const Rank& rank(int index) const { return ranks_[index]; }

 private:
  static std::vector<Rank> make_ranks(const std::vector<int>& devices);

  std::vector<Rank> ranks_;
  CUstream compute_stream_;
  Communicators communicators_;
};

// One rank, whose call is a kernel of the wanted length.
class StandInWorkload final : public Workload {
 public:
  explicit StandInWorkload(const std::string& library) : Workload(library, {0}) {}

  void call_briefly() override;
  void call_for(std::int64_t length_ns, std::size_t count) override;
};

// The real NCCL. A call lasts as long as rank 1 is made late, so call_for needs two ranks.
class NcclWorkload final : public Workload {
 public:
  NcclWorkload(const std::string& library, const std::vector<int>& devices);

  void call_briefly() override;
  void call_for(std::int64_t length_ns, std::size_t count) override;
  void verify() const override;

 private:
  std::vector<Communicators::Operands> operands_;
  CUevent first_rank_arrived_;
};

}  // namespace nccltap::probe
