#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "analysis/arithmetic.h"
#include "model/row.h"

namespace nccltap::analysis {

// What the members of an operation must agree on. Imported rows may lack any of it.
struct Arguments {
  std::optional<std::uint64_t> count;
  std::optional<DataType> dtype;
  std::optional<int> root;
  std::optional<RedOp> redop;
  Op op = Op::other;

  void assign(const Row& row) {
    op = row.op;
    copy_in_parts(count, row.count);
    copy_in_parts(dtype, row.dtype);
    copy_in_parts(root, row.root);
    copy_in_parts(redop, row.redop);
    if (!has_root(op)) {
      root.reset();
    }
    if (!has_redop(op)) {
      redop.reset();
    }
  }
};

// "count 1024, float32, sum". Empty if none is known.
[[nodiscard]] std::string arguments_text(const Arguments& arguments);
// "AllReduce(count 1024, float32, sum)".
[[nodiscard]] std::string call_text(const Arguments& arguments);

}  // namespace nccltap::analysis
