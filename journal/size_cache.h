#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "journal/open_call.h"
#include "model/bandwidth.h"

namespace nccltap::journal {

// Remembers the bytes of recent calls, since a job repeats the same few.
class SizeCache {
 public:
  // kNone if unknown.
  [[nodiscard]] std::int64_t bytes_of(const Arguments& call) {
    Known& known = known_[static_cast<std::size_t>(call.op) % known_.size()];
    if (known.op != call.op || known.count != call.count || known.comm != call.comm ||
        known.dtype != call.dtype) {
      known = {.count = call.count, .comm = call.comm, .dtype = call.dtype, .op = call.op};
      known.bytes = operation_bytes(call.op, call.count, call.dtype,
                                    call.comm != nullptr ? call.comm->size : std::nullopt)
                        .value_or(kNone);
    }
    return known.bytes;
  }

 private:
  struct Known {
    std::int64_t bytes = 0;
    std::uint64_t count = 0;
    const Communicator* comm = nullptr;
    DataType dtype{};
    Op op = Op::other;
  };

  // AllReduce, AllGather, ReduceScatter, Send and Recv each get a place of their own.
  std::array<Known, 7> known_;
};

}  // namespace nccltap::journal
