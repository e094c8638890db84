#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/marks.h"
#include "model/process.h"

// Summaries of a process's marks and stacks. They are kept as facts, so that its CSV has them too.
// The readers pass over a fact that they cannot parse.
namespace nccltap {

// The closed ranges with one path, by their time on the host.
struct RangeTotal {
  std::string path;
  Category category = Category::none;
  std::int64_t calls = 0;
  std::int64_t total_ns = 0;
  std::int64_t min_ns = 0;
  std::int64_t max_ns = 0;
};

// A program, a shared library or a Python function that a stack passes through.
struct CodeFile {
  std::string path;
  // In hex. Empty if it has none.
  std::string build_id;
  // Has no spaces. Empty for compiled code.
  std::string python_function;
};

// The name of a function that stands for the middle of a very deep stack.
inline constexpr std::string_view kFramesLeftOut = "...";

// A return address, as its file's own headers and symbols number it. In Python, a line.
struct Frame {
  // A key of Stacks::files, or 0 for code in no file.
  std::int64_t file = 0;
  std::uint64_t address = 0;
};

struct Stacks {
  std::map<std::int64_t, CodeFile> files;
  // By Row::stack. Innermost first: the first frame is the one that called NCCL.
  std::map<std::int64_t, std::vector<Frame>> frames;
};

// A time in which calls took their ids and sequence numbers, but got no rows.
struct Pause {
  std::int64_t start_ns = 0;
  // The last heartbeat, if it never ended.
  std::int64_t end_ns = 0;
};

// Where a process's threads stood while it made no call. Times are Unix nanoseconds.
struct Stall {
  // Its last call.
  std::int64_t since_ns = 0;
  // For how long the training thread was seen to stand there.
  std::int64_t from_ns = 0;
  std::int64_t until_ns = 0;
  bool waits_for_gpu = false;
  // Keys of Stacks::frames, the training thread's first.
  std::vector<std::int64_t> stacks;
};

[[nodiscard]] Fact fact_of(const Stall& stall);
[[nodiscard]] Fact fact_of(const RangeTotal& total);
[[nodiscard]] Fact fact_of(const Pause& pause);
[[nodiscard]] Fact fact_of(std::int64_t number, const CodeFile& file);
[[nodiscard]] Fact fact_of(std::int64_t number, const std::vector<Frame>& frames);
// Of the highest value that each field had.
[[nodiscard]] Fact fact_of(const MemoryUse& peaks);

[[nodiscard]] std::vector<RangeTotal> range_totals_of(const Process& process);
[[nodiscard]] std::vector<Pause> pauses_of(const Process& process);
[[nodiscard]] Stacks stacks_of(const Process& process);
// Of its last stall: where it stood the longest, if it moved on from there, and where it stood
// last.
[[nodiscard]] std::vector<Stall> stalls_of(const Process& process);
// One for each GPU.
[[nodiscard]] std::vector<MemoryUse> memory_peaks_of(const Process& process);

}  // namespace nccltap
