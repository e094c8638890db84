#pragma once

#include <optional>
#include <vector>

#include "analysis/faults/endings.h"
#include "analysis/finding.h"
#include "analysis/health/record.h"

// Where and when a machine would have to have failed, to have caused a finding.
namespace nccltap::analysis::health {

struct Scope {
  // As the Layout numbers them, ascending.
  std::vector<int> ranks;
  Window window;
  // The trouble lay in NCCL's traffic, and that ran between hosts.
  bool has_links = false;
  bool has_network = false;
};

[[nodiscard]] std::vector<int> all_ranks_of(const Layout& layout);

// The calls themselves show that it is the program's: no machine can make ranks disagree.
[[nodiscard]] bool is_misuse(const Finding& finding);

// It had an error from NCCL, or had long been waiting in it. It may then be another's victim.
[[nodiscard]] bool was_held_by_nccl(const ScannedJob& job, const Endings& endings, int rank);

// Nothing where no GPU or port can have caused it.
[[nodiscard]] std::optional<Scope> scope_of(const ScannedJob& job, const Endings& endings,
                                            const Finding& finding);

}  // namespace nccltap::analysis::health
