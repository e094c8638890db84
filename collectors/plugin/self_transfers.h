#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "collectors/calls/data_call.h"

namespace nccltap {

// NCCL pairs a rank's sends to itself with its receives from itself, in the order of a group's
// calls. A pair with one buffer it drops, after it has told the plugin of both.
class SelfTransfers {
 public:
  // The calls that such a pair came from, which may be one.
  struct Dropped {
    std::int64_t sender = 0;
    std::int64_t receiver = 0;
  };

  struct SelfSource {
    std::int64_t id = 0;
    std::int64_t group = 0;
    // As in CallEntry.
    std::uint32_t comm = 0;
    int rank = 0;
  };

  [[nodiscard]] std::optional<Dropped> add(const DataCall& call, const SelfSource& origin);

 private:
  struct Transfer {
    std::int64_t id = 0;
    std::uintptr_t buffer = 0;
  };

  // One of the two is empty.
  struct Unpaired {
    std::int64_t group = 0;
    std::deque<Transfer> sends;
    std::deque<Transfer> receives;
  };

  std::map<std::uint32_t, Unpaired> unpaired_;
};

}  // namespace nccltap
