#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "collectors/calls/comm_table.h"
#include "collectors/calls/nccl_abi.h"

namespace nccltap {

// A non-blocking Split or Shrink writes its handle into the job's variable some time after it has
// returned. The job may reuse or free that variable, so what is read there counts only once the job
// passes the same handle to NCCL.
class PromisedHandles {
 public:
  void add(CommState& comm, nccl::Comm* variable);
  void cancel(const CommState* comm);

  // Reads the variables that were still empty. For moments when NCCL may have just filled one, or
  // is about to empty it again.
  void look();
  [[nodiscard]] bool has_come(const CommState* comm);

  // Whose handle that is, if it was promised.
  [[nodiscard]] CommState* redeem(nccl::Comm handle);

 private:
  struct Promise {
    CommState* comm = nullptr;
    nccl::Comm* variable = nullptr;
    // Null while it is empty; nothing if it cannot be read.
    std::optional<nccl::Comm> value = nccl::Comm{};
  };

  std::mutex mutex_;
  std::vector<Promise> promises_;
};

}  // namespace nccltap
