#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/row.h"

namespace nccltap::analysis {

// The processes of one attempt at one job.
struct Run {
  // In order of rank. They belong to the caller.
  std::vector<RowSource*> sources;
  // The earliest first call and the latest heartbeat, on the hosts' own clocks.
  std::optional<std::int64_t> start_ns;
  std::optional<std::int64_t> end_ns;
  int ranks_found = 0;
  int ranks_expected = 0;
  int hosts = 0;
  // Empty where unknown.
  std::string job;
  std::string program;
  // The ids of its communicators that an earlier run had too, ascending.
  std::vector<CommId> reused_comms;
  // Some file beside its own could not be read, and may be a missing rank's.
  bool has_unreadable_files = false;
};

// Oldest first, so the newest is last. Reads no rows. Communicator ids and the `job` fact join
// processes, but no run holds the same rank of a communicator twice: that is a restart.
// Processes of one run that took the same global rank are numbered anew.
[[nodiscard]] std::vector<Run> find_runs(std::span<RowSource* const> sources);

}  // namespace nccltap::analysis
