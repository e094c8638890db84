#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "analysis/result.h"

// Where a step's time goes, and what mending something would win, in whole sentences.
namespace nccltap::report {

struct BudgetPart {
  // A word, for styles.
  std::string id;
  // "work 300 ms (73%)".
  std::string text;
  double share = 0;
};

// "A step takes 412 ms on average".
[[nodiscard]] std::string step_text(const analysis::Steps& steps,
                                    const std::optional<analysis::Budget>& budget);
// Work, waiting and transfer.
[[nodiscard]] std::array<BudgetPart, 3> parts_of(const analysis::Budget& budget);
// How far it can be trusted, and where the hosts are while their GPUs are idle.
[[nodiscard]] std::vector<std::string> remarks_on(const analysis::Budget& budget);

// "40 ms a step (10%)".
[[nodiscard]] std::string cost_text(const analysis::Cost& cost);
// "Mending it would win 40 ms a step (10%)."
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
