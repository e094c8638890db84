#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analysis/annotate.h"
#include "exporters/chrome.h"
#include "model/row.h"

namespace nccltap {

// Steps as far as a trace's rows tell them. As in the report, one lasts from its first launch to
// the next one's. Where that is not shown, it ends with its own last launch.
class RowSteps {
 public:
  void note_row(const Process& process, const Row& row, const analysis::Annotation& annotation);
  void write(const Process& process, ChromeWriter& writer) const;

 private:
  // By rank, on the aligned clock.
  std::map<const Process*, std::map<std::optional<int>, std::vector<Mark>>> steps_;
};

}  // namespace nccltap
