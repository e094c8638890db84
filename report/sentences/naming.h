#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "analysis/finding.h"

// How sentences refer to the parts of a run.
namespace nccltap::report {

// "#7".
[[nodiscard]] std::string seq_text(std::int64_t seq);
// "rank 3 (host node1, GPU 3)", "ranks 8-15 (host node2)", for ranks that the finding names.
[[nodiscard]] std::string who_text(const analysis::Finding& finding, std::span<const int> ranks);
// "tp", "world", "stage 2's replicas" or "ranks 0-7", for ascending ranks. A twin is "world [2]".
[[nodiscard]] std::string name_text(const analysis::CommLabel& label, std::span<const int> ranks);
// "communicator tp (ranks 0-7)", "the communicator of ranks 0-7".
[[nodiscard]] std::string comm_text(const analysis::CommMention& comm);
// "AllReduce #12 of 4 MiB", "Send #3 to rank 5".
[[nodiscard]] std::string operation_text(const analysis::CallMention& call);
// "count 1024, float32, sum". Empty if none is known.
[[nodiscard]] std::string arguments_text(const analysis::Arguments& arguments);
// "AllReduce(count 1024, float32, sum)", or "Barrier".
[[nodiscard]] std::string call_text(const analysis::Arguments& arguments);
// "exit status 1", "the signal SIGKILL", or nothing if that is unknown.
[[nodiscard]] std::string exit_text(const analysis::ExitCause& exit);
// To follow the ranks' names: " died of the signal SIGKILL", " stopped".
[[nodiscard]] std::string ending_text(const analysis::ExitCause& exit);

// `one` for a single rank, and `several` otherwise.
[[nodiscard]] inline std::string agree(std::span<const int> ranks, const char* one,
                                       const char* several) {
  return ranks.size() == 1 ? one : several;
}

}  // namespace nccltap::report
