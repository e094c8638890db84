#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/finding.h"
#include "analysis/standstill.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// "AllReduce #12 of 4 MiB on communicator c0123456789abcdef (ranks 0-7)".
[[nodiscard]] std::string blockage_text(const Layout& layout, const Blockage& blockage);
// A finding of a hang in that operation, with who entered it and who did not, and the summary's
// first sentence.
[[nodiscard]] Finding begin_hang(const Study& study, const Blockage& blockage);
// "in AllReduce #11 on ..., which ended" for the rank's last call.
[[nodiscard]] std::string last_seen_text(const Study& study, int rank);
// What the ranks did, as the rest of a sentence: "never called it".
[[nodiscard]] std::string conduct_text(Cause cause, std::span<const int> ranks);
// Why it is not known whether some members made the call.
[[nodiscard]] std::string doubt_text(const Study& study, const Endings& endings,
                                     const Blockage& blockage);
[[nodiscard]] std::string hang_advice(Cause cause, bool job_has_ended);
[[nodiscard]] std::vector<int> globals_of(const Layout& layout, std::span<const int> ranks);

}  // namespace nccltap::analysis
