#include "analysis/tables/start_up_meter.h"

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {

void StartUpMeter::add(int worker, const Row& row, const RowContext& context) {
  Seen& seen = workers_[worker];
  const int endpoint = context.owner.endpoint;
  const int group = endpoint == kNobody ? kNobody : job_.layout.endpoints[endpoint].group;
  if (const OperationTally* const tally = job_.scan.operations.find(group, row)) {
    seen.parts[tally].add(row, RowFigures(row));
  }
  if (context.launch != nullptr && context.launch->traits.timed) {
    keep_greatest(seen.end, std::optional(context.launch->end));
  }
}

StartUp StartUpMeter::finish(const Coverage& coverage) const {
  StartUp start_up;
  std::optional<double> end;
  std::int64_t calls = 0;
  for (const Seen& seen : workers_) {
    keep_greatest(end, seen.end);
    for (const auto& [tally, part] : seen.parts) {
      start_up.parts[tally].merge(part);
      calls += part.calls;
    }
  }
  if (end && coverage.start_ns) {
    start_up.length_ns = static_cast<double>(job_.clocks.unix_ns(*end) - *coverage.start_ns);
  }
  return calls < coverage.ops ? start_up : StartUp();
}

}  // namespace nccltap::analysis
