#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "model/profile.h"

namespace nccltap::importers {

// Joins what a profiler recorded of one process, given in any order: each NCCL kernel with the CUDA
// call that launched it, and that with the ranges around it. Times count from any base.
class ProfileBuilder {
 public:
  struct KernelNotes {
    // Shared with the call that launched it.
    std::optional<std::int64_t> correlation;
    bool is_in_graph = false;
    // PyTorch's word for its operation.
    std::string_view collective;
  };

  // Returns whether it is NCCL's.
  bool add_kernel(std::string_view name, ProfiledKernel kernel, const KernelNotes& notes);
  void add_launch(std::string_view function, const ThreadSpan& span, std::int64_t correlation);
  // Anyone's range. Those of NCCL, of PyTorch's collectives and of steps are kept.
  void add_annotation(std::string_view name, const ThreadSpan& span);
  void add_collective(std::string_view pytorchs_name, const ThreadSpan& span);
  void add_range(const ProfiledRange& range);

  // Adds `base_ns` to all times.
  [[nodiscard]] Profile finish(std::int64_t base_ns) &&;

 private:
  struct RuntimeCall {
    ThreadSpan span;
    bool is_of_graph = false;
  };
  struct Call {
    ThreadSpan span;
    std::string op;
    bool has_launched = false;
  };
  struct Step {
    ThreadSpan span;
    std::int64_t number = 0;
  };
  struct PendingKernel {
    NcclKernel kernel;
    std::optional<std::int64_t> correlation;
    bool is_in_graph = false;
    const Call* call = nullptr;
  };

  void place(PendingKernel& pending);
  void name_groups();

  Profile profile_;
  std::map<std::string, std::uint32_t, std::less<>> name_numbers_;
  std::vector<PendingKernel> kernels_;
  std::unordered_map<std::int64_t, RuntimeCall> launches_;
  std::vector<Call> calls_;
  // PyTorch's, each of which may be many of NCCL's calls.
  std::vector<Call> collectives_;
  std::vector<Step> steps_;
};

}  // namespace nccltap::importers
