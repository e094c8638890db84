#pragma once

#include <string>

#include "analysis/finding.h"

namespace nccltap::report {

[[nodiscard]] std::string summary_of(const analysis::Finding& finding,
                                     const analysis::HangEvidence& hang);
[[nodiscard]] std::string advice_of(const analysis::Finding& finding,
                                    const analysis::HangEvidence& hang);
[[nodiscard]] std::string hang_advice(analysis::Cause cause, bool job_has_ended, Vendor vendor);
// "last seen in AllReduce #11 on ..., which ended".
[[nodiscard]] std::string last_seen_text(const analysis::LastSeen& seen);

}  // namespace nccltap::report
