#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "report/report.h"

// GPU time by where in the program it was called from: ranges, then the stack, then the operation.
namespace nccltap::report {

struct FlameBox {
  // "range", "frame" or "op".
  std::string_view kind;
  std::string name;
  // From 0.
  int depth = 0;
  std::int64_t gpu_total_ns = 0;
  Category category = Category::none;
};

// Each box is followed by those inside it, the widest first. At most 4,000: the widest.
[[nodiscard]] std::vector<FlameBox> flame_of(const Report& report);

// Gives `write` one line for each distinct path, in the form that flamegraph.pl reads:
// "step;backward;main;AllReduce 1200". The number is nanoseconds.
void fold(const std::vector<analysis::CallSite>& sites, const Stacks& stacks,
          const Symbols& symbols, const std::function<void(std::string_view)>& write);

}  // namespace nccltap::report
