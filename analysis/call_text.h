#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/row.h"

namespace nccltap::analysis {

// What the members of an operation must agree on. Imported rows may lack any of it.
struct Arguments {
  std::optional<std::uint64_t> count;
  std::optional<DataType> dtype;
  std::optional<int> root;
  std::optional<RedOp> redop;
  Op op = Op::other;

  [[nodiscard]] static Arguments of(const Row& row) {
    return {.count = row.count,
            .dtype = row.dtype,
            .root = has_root(row.op) ? row.root : std::nullopt,
            .redop = has_redop(row.op) ? row.redop : std::nullopt,
            .op = row.op};
  }
  bool operator==(const Arguments&) const = default;
};

// "count 1024, float32, sum". Empty if none is known.
[[nodiscard]] std::string arguments_text(const Arguments& arguments);
// "AllReduce(count 1024, float32, sum)".
[[nodiscard]] std::string call_text(const Arguments& arguments);

}  // namespace nccltap::analysis
