#include "symbols/symbolise.h"

#include <chrono>
#include <map>
#include <utility>
#include <vector>

#include "model/vocabulary.h"
#include "symbols/program_file.h"

namespace nccltap {
namespace {

// For all files together. The debug information of a large library takes far longer to index.
constexpr std::chrono::seconds kTimeForLines{10};

// The calls that the frames in one file return from, each as an address within its instruction. The
// return address itself may be the first of the next function.
struct Calls {
  std::set<std::uint64_t> all;
  std::set<std::uint64_t> with_lines;
};

std::map<std::int64_t, Calls> calls_by_file(const Stacks& stacks,
                                            const std::set<std::int64_t>& with_lines) {
  std::map<std::int64_t, Calls> by_file;
  for (const auto& [number, frames] : stacks.frames) {
    for (const Frame& frame : frames) {
      const auto file = stacks.files.find(frame.file);
      if (file != stacks.files.end() && file->second.python_function.empty() && frame.address > 0) {
        by_file[frame.file].all.insert(frame.address - 1);
        if (with_lines.contains(number)) {
          by_file[frame.file].with_lines.insert(frame.address - 1);
        }
      }
    }
  }
  return by_file;
}

void add_symbols(std::int64_t number, const CodeFile& code, const Calls& calls,
                 std::chrono::steady_clock::time_point deadline, Symbolised& named) {
  const ProgramFile file(code.path);
  if (!file.is_readable()) {
    named.unreadable.insert(code.path);
    return;
  }
  if (!equal_ignoring_case(file.build_id(), code.build_id)) {
    named.changed.insert(code.path);
    return;
  }
  const std::vector<std::uint64_t> all(calls.all.begin(), calls.all.end());
  std::vector<std::string> functions = file.functions_at(all);
  for (std::size_t index = 0; index < all.size(); ++index) {
    named.symbols[{number, all[index] + 1}].function = std::move(functions[index]);
  }
  const std::vector<std::uint64_t> some(calls.with_lines.begin(), calls.with_lines.end());
  std::vector<std::vector<SourceLine>> lines = file.lines_at(some, deadline);
  for (std::size_t index = 0; index < some.size(); ++index) {
    if (!lines[index].empty()) {
      Symbol& symbol = named.symbols[{number, some[index] + 1}];
      symbol.source = std::move(lines[index].back().source);
      lines[index].pop_back();
      symbol.inlined = std::move(lines[index]);
    }
  }
}

}  // namespace

Symbolised symbolise(const Stacks& stacks, const std::set<std::int64_t>& with_lines) {
  const auto deadline = std::chrono::steady_clock::now() + kTimeForLines;
  Symbolised named;
  for (const auto& [file, calls] : calls_by_file(stacks, with_lines)) {
    add_symbols(file, stacks.files.at(file), calls, deadline, named);
  }
  return named;
}

}  // namespace nccltap
