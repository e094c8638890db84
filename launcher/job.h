#pragma once

#include <optional>

#include "system/child.h"

namespace nccltap {

class RankWatch;

struct JobEnd {
  // As a shell would give it.
  int status = 0;
  std::optional<int> signal;
};

// Runs the command with these variables added, on our standard streams and in our process group,
// and waits for it. A signal that is sent to us alone is passed on. Throws StartError.
[[nodiscard]] JobEnd run_job(const Words& command, const EnvironmentChanges& variables,
                             RankWatch& ranks);

// Dies of the signal that the job died of, if any. Otherwise returns the status to exit with.
[[nodiscard]] int end_like(const JobEnd& end);

}  // namespace nccltap
