#pragma once

#include <cstddef>
#include <string>

#include "analysis/finding.h"

// What the machines showed, in words.
namespace nccltap::report {

// "Xid 79 (fallen off the bus)", "Needs a reset".
[[nodiscard]] std::string sign_text(const analysis::HealthEvidence& evidence);

// "Port mlx5_3 on node17 went down 400 ms earlier." Without a finding it says no time.
[[nodiscard]] std::string sentence_of(const analysis::HealthEvidence& evidence,
                                      const analysis::Finding* finding = nullptr);

// How many of the finding's first pieces of evidence belong in its summary.
[[nodiscard]] std::size_t telling_evidence_of(const analysis::Finding& finding);

// Where the evidence settles what to do. Otherwise empty.
[[nodiscard]] std::string health_advice_of(const analysis::Finding& finding);

}  // namespace nccltap::report
