#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "exporters/chrome_events.h"
#include "exporters/merged_columns.h"
#include "exporters/output_file.h"
#include "model/row.h"

namespace nccltap {

// A kernel that a profiler saw.
struct KernelSlice {
  std::optional<int> rank;
  // As the profiler numbers them.
  int device = 0;
  std::int64_t stream = 0;
  std::string_view name;
  std::int64_t start_ns = 0;
  std::int64_t duration_ns = 0;
  // The members of a JSON object, without its braces.
  std::string_view arguments;
};

// One launch's wait for the rank that arrived last.
struct LaunchWait {
  chrome::Slice waiter;
  chrome::Slice last;
  // When that arrived, in the slices' time.
  std::int64_t end_ns = 0;
  int last_rank = 0;
  std::optional<std::int64_t> wait_ns;
};

// Chrome's JSON trace format: a process per rank, a track per calling thread and per stream, and
// a flow from each call to its launch's slice on the GPU.
class ChromeWriter {
 public:
  // Times are written relative to `origin_ns`: at Unix magnitude a double loses the nanoseconds.
  ChromeWriter(OutputFile& file, std::int64_t origin_ns);
  ChromeWriter(const ChromeWriter&) = delete;
  ChromeWriter& operator=(const ChromeWriter&) = delete;
  ~ChromeWriter();

  // Each process's rows come in its source's order; processes may alternate, and each must stay
  // at its address. `comm_title` replaces what the process alone would call the row's
  // communicator. Returns the launch's slice, if it has one.
  std::optional<chrome::Slice> write_row(const Process& process, const Row& row,
                                         const MergedColumns& merged = {},
                                         std::string_view comm_title = {});
  void write_wait(const LaunchWait& wait);
  void write_mark(const Process& process, std::optional<int> rank, const Mark& mark);
  // On a track of the process's rank, beside its rows.
  void write_kernel(const Process& process, const KernelSlice& kernel);
  // `note` says what was left out, if anything.
  void finish(std::string_view note = {});

 private:
  class Trace;
  std::unique_ptr<Trace> trace_;
};

}  // namespace nccltap
