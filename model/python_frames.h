#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/program_facts.h"

// Which of a stack's Python frames a user wants to see.
namespace nccltap {

// Whose code a file is. The first is of the most interest.
enum class Authorship : std::uint8_t {
  own,
  package,
  // An installed command's few lines, or code from a string.
  script,
  // PyTorch and Python itself.
  framework,
};

[[nodiscard]] Authorship authorship_of(std::string_view path);

// A line of Python.
struct Site {
  std::string path;
  std::uint64_t line = 0;
  std::string function;

  // "train.py:88".
  [[nodiscard]] std::string source() const;
  // "train.py:88 in evaluate".
  [[nodiscard]] std::string text() const { return source() + " in " + function; }
  auto operator<=>(const Site&) const = default;
};

// Innermost first. None for a stack that is not defined.
[[nodiscard]] std::vector<Site> python_frames_of(const Stacks& stacks, std::int64_t stack);
// The innermost outside installed packages and Python's own library.
[[nodiscard]] std::optional<Site> own_site_of(std::span<const Site> frames);
// The same; but for a job that is itself installed, its innermost frame.
[[nodiscard]] std::optional<Site> leading_site_of(std::span<const Site> frames);
// Those that end in PyTorch's barrier, which is an AllReduce to NCCL.
[[nodiscard]] std::set<std::int64_t> barrier_stacks_of(const Process& process);

// Where a process's training thread was, some 20 times a second.
struct HostSamples {
  struct Node {
    // Lower than its own number, and 0 for the outermost frame.
    std::int64_t parent = 0;
    Frame frame;
  };
  struct Sample {
    std::int64_t time_ns = 0;
    std::int32_t node = 0;
    bool waits_for_gpu = false;
  };

  // Innermost first.
  [[nodiscard]] std::vector<Frame> frames_at(std::int64_t node) const;

  std::map<std::int64_t, CodeFile> functions;
  std::map<std::int64_t, Node> nodes;
  std::vector<Sample> samples;
};

}  // namespace nccltap
