#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "journal/open_call.h"
#include "model/bandwidth.h"

namespace nccltap::journal {

// Remembers the sizes of recent calls, since a job repeats the same few.
class SizeCache {
 public:
  struct Size {
    // kNone if unknown.
    std::int64_t bytes = kNone;
    // Negative if the communicator's size is unknown.
    double bus_factor = kNone;
  };

  // For a call that has a buffer.
  [[nodiscard]] const Size& size_of(const Arguments& call) {
    Known& known = known_[static_cast<std::size_t>(call.op)];
    if (known.count != call.count || known.comm != call.comm || known.dtype != call.dtype)
        [[unlikely]] {
      learn(call, known);
    }
    return known.size;
  }
  // What that last gave for the operation.
  [[nodiscard]] const Size& latest_of(Op op) const {
    return known_[static_cast<std::size_t>(op)].size;
  }

 private:
  struct Known {
    Size size;
    std::uint64_t count = 0;
    const Communicator* comm = nullptr;
    // Empty until the first call.
    std::optional<DataType> dtype;
  };

  [[gnu::noinline]] static void learn(const Arguments& call, Known& known) {
    const std::optional<int> ranks = call.comm != nullptr ? call.comm->size : std::nullopt;
    known.count = call.count;
    known.comm = call.comm;
    known.dtype = call.dtype;
    known.size.bytes = operation_bytes(call.op, call.count, call.dtype, ranks).value_or(kNone);
    known.size.bus_factor = ranks ? bus_factor(call.op, *ranks) : kNone;
  }

  // By operation.
  std::array<Known, static_cast<std::size_t>(Op::put_signal) + 1> known_;
};

}  // namespace nccltap::journal
