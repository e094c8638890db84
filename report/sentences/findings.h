#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/finding.h"

// Findings in words, which hold host names and other text from the job.
namespace nccltap::report {

// Whole sentences.
[[nodiscard]] std::string summary_of(const analysis::Finding& finding);
[[nodiscard]] std::string advice_of(const analysis::Finding& finding);

// A few words, such as "entered" or "never called it".
[[nodiscard]] std::string_view role_of(const analysis::Party& party);
// Their arguments, where they were last seen, and so on. May be empty.
[[nodiscard]] std::string detail_of(const analysis::Party& party);
[[nodiscard]] std::vector<std::string> calls_before(const analysis::Party& party);

}  // namespace nccltap::report
