#pragma once

#include <map>
#include <optional>
#include <string>

#include "cli/arguments.h"

namespace nccltap::cli {

using Variables = std::map<std::string, std::string>;

class RankWatch;

struct JobEnd {
  // As a shell would give it.
  int status = 0;
  std::optional<int> signal;
};

// Runs the command with these variables added, on our standard streams and in our process group,
// and waits for it. A signal that is sent to us alone is passed on. Throws LaunchError.
[[nodiscard]] JobEnd run_job(const Words& command, const Variables& variables, RankWatch& ranks);

// Dies of the signal that the job died of, if any. Otherwise returns the status to exit with.
[[nodiscard]] int end_like(const JobEnd& end);

}  // namespace nccltap::cli
