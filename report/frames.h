#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/program_facts.h"
#include "symbols/symbol.h"

// The frames of a run's stacks, by name.
namespace nccltap::report {

struct NamedFrame {
  // These may be empty.
  std::string function;
  std::string source;
  std::string file;
  std::uint64_t address = 0;
  bool is_inlined = false;
  bool is_python = false;

  // Its function, or else "libfoo.so+0x1a2b".
  [[nodiscard]] std::string name() const;
  // "train at /src/train.cpp:12", or "train (libfoo.so)".
  [[nodiscard]] std::string text() const;
};

// Innermost first.
[[nodiscard]] std::vector<NamedFrame> frames_of(std::int64_t stack, const Stacks& stacks,
                                                const Symbols& symbols);

// A line for each frame, Python's first. Those in installed packages are only counted, so that the
// job's own are not buried; the innermost stays, since it names the call.
[[nodiscard]] std::vector<std::string> stack_lines(std::vector<NamedFrame> frames);

}  // namespace nccltap::report
