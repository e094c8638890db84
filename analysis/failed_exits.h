#pragma once

#include <optional>
#include <string>

#include "analysis/endings.h"
#include "analysis/finding.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// A launcher may end the other ranks before any of them has come to wait for the one that failed.
// So this goes by exit statuses and signals alone.
[[nodiscard]] std::optional<Finding> find_failed_exit(const Study& study, const Endings& endings);

// "exit status 1", "the signal SIGKILL", or nothing if that is unknown.
[[nodiscard]] std::string exit_text(const Ending& ending);

}  // namespace nccltap::analysis
