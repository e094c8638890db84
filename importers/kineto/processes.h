#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "importers/kineto/events.h"

// Takes apart a file into which several ranks' traces were merged. Some tools mark each event with
// its origin. Others only join the lists, and the host's pids then tell the processes apart.
namespace nccltap::importers {

class TraceProcesses {
 public:
  // In a first reading.
  void learn(const TraceEvent& event);
  // After it: how many there are. Throws InputError if their headers would be beyond the limits.
  [[nodiscard]] std::size_t settle(const std::filesystem::path& file, const TraceHeader& header);

  // In a second reading, for each event in turn. Nothing if it is of none.
  [[nodiscard]] std::optional<std::size_t> place(const TraceEvent& event);
  // After it. The file's own header is that of one of its ranks at best.
  [[nodiscard]] std::vector<TraceHeader> headers() const;

 private:
  // Its rank if that is given, or else its label.
  using ProcessKey = std::pair<std::optional<int>, std::string>;

  struct LaunchingCall {
    std::int64_t correlation = 0;
    // Among the file's events.
    std::int64_t position = 0;
    std::size_t process = 0;
  };

  [[nodiscard]] static ProcessKey mark_of(const TraceEvent& event);
  [[nodiscard]] bool is_marked() const { return by_mark_.size() > 1; }
  [[nodiscard]] std::optional<std::size_t> find_process(const TraceEvent& event);
  [[nodiscard]] std::optional<std::size_t> launcher_of(std::int64_t correlation) const;

  // The marks of kernels, and the pids of launches.
  std::map<ProcessKey, std::size_t> by_mark_;
  std::map<std::optional<std::int64_t>, std::size_t> by_pid_;
  std::vector<LaunchingCall> launches_;
  std::int64_t position_ = 0;
  // Of the latest event that could be placed.
  std::optional<std::size_t> latest_;
  TraceHeader header_;
  // As PyTorch's notes on each process's collectives give it.
  std::vector<std::optional<int>> noted_ranks_;
};

// Leaves in `readers` one for each process, whose `add` has had its events, and gives their
// headers. Only a merged file is read twice.
template <typename Reader>
[[nodiscard]] std::vector<TraceHeader> read_trace_processes(const std::filesystem::path& file,
                                                            std::vector<Reader>& readers) {
  TraceProcesses processes;
  readers = std::vector<Reader>(1);
  const TraceHeader header = read_trace_events(file, [&](const TraceEvent& event) {
    processes.learn(event);
    readers.front().add(event);
  });
  const std::size_t count = processes.settle(file, header);
  if (count == 1) {
    return {header};
  }
  readers = std::vector<Reader>(count);
  std::ignore = read_trace_events(file, [&](const TraceEvent& event) {
    if (const std::optional<std::size_t> process = processes.place(event)) {
      readers[*process].add(event);
    }
  });
  return processes.headers();
}

}  // namespace nccltap::importers
