#pragma once

#include <string>

#include "analysis/result.h"

// Where a step's time goes, and what mending something would win, in whole sentences.
namespace nccltap::report {

// "412 ms: 300 ms (73%) of work, ...".
[[nodiscard]] std::string budget_text(const analysis::Budget& budget);
// For a budget that has idle places.
[[nodiscard]] std::string idle_text(const analysis::Budget& budget);
// "Mending it would win 40 ms of each 400 ms step (10%)."
[[nodiscard]] std::string mending_text(const analysis::Cost& cost);

// "heavy stage".
[[nodiscard]] std::string label_of(const analysis::Loss& loss);
// "at least ", "at most " or nothing.
[[nodiscard]] std::string bound_text(analysis::Bound bound);
[[nodiscard]] std::string summary_of(const analysis::Loss& loss);
[[nodiscard]] std::string advice_of(const analysis::Loss& loss);

[[nodiscard]] std::string summary_of(const analysis::Finding& finding,
                                     const analysis::SlowdownEvidence& slowdown);
[[nodiscard]] std::string advice_of(const analysis::SlowdownEvidence& slowdown);

// The largest loss, if it is too large for a run without findings to count as well.
[[nodiscard]] const analysis::Loss* grave_loss_of(const analysis::Result& result);

}  // namespace nccltap::report
