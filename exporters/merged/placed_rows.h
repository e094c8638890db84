#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "analysis/run/layout.h"
#include "exporters/merged/selection.h"
#include "exporters/placement.h"
#include "inputs/input.h"

namespace nccltap {

// The selected rows of a run, for formats that name ranks and communicators across processes.
class PlacedRows {
 public:
  // `rank` is an index into Layout::ranks.
  using Visitor = std::function<void(int rank, const Row&, const Placement&)>;

  // Throws UsageError for a communicator that the run does not have.
  PlacedRows(const Input& input, std::size_t run, const Selection& selection);

  [[nodiscard]] const analysis::Run& run() const { return run_; }
  [[nodiscard]] const analysis::Layout& layout() const { return layout_; }
  // Placement::group, for an index into Layout::groups.
  [[nodiscard]] std::optional<int> number_of_group(int group) const;

  // Throws InputError if no row is selected.
  void visit(const Visitor& visit) const;

 private:
  [[nodiscard]] Placement placement_of(analysis::RowOwner owner, const Row& row,
                                       const analysis::Annotation& annotation) const;

  const analysis::Run& run_;
  analysis::Layout layout_;
  RowFilter filter_;
};

}  // namespace nccltap
