#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "exporters/output_file.h"
#include "model/row.h"

namespace nccltap {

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
  // at its address. `shift_ns` is added to the row's times.
  void write_row(const Process& process, const Row& row, std::int64_t shift_ns = 0);
  void write_mark(const Process& process, const Mark& mark);
  // `note` says what was left out, if anything.
  void finish(std::string_view note = {});

 private:
  class Trace;
  std::unique_ptr<Trace> trace_;
};

}  // namespace nccltap
