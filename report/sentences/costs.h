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

// Without a budget, a few repeats in a dump or a profile say nothing of the job's pace.
[[nodiscard]] bool shows_pace(const analysis::Result& result);
// "A step takes 412 ms on average".
[[nodiscard]] std::string step_text(const analysis::Steps& steps,
                                    const std::optional<analysis::Budget>& budget);
// Work, waiting and transfer.
[[nodiscard]] std::array<BudgetPart, 3> parts_of(const analysis::Budget& budget);
// How far it can be trusted, and where the hosts are while their GPUs are idle.
[[nodiscard]] std::vector<std::string> remarks_on(const analysis::Budget& budget);

// "40 ms a step (10%)".
[[nodiscard]] std::string cost_text(const analysis::Cost& cost);
// ", from 2 s to 9 s into the run", or nothing if it lasted throughout.
[[nodiscard]] std::string period_text(const analysis::StragglerEvidence& straggler);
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
[[nodiscard]] std::string advice_of(const analysis::Finding& finding,
                                    const analysis::SlowdownEvidence& slowdown);

}  // namespace nccltap::report
