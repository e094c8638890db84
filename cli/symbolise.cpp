#include "cli/symbolise.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>
#include <vector>

#include "analysis/arithmetic.h"
#include "analysis/wording.h"
#include "cli/elf_file.h"
#include "cli/elf_symbols.h"
#include "cli/source_lines.h"

namespace nccltap::cli {
namespace {

// For all files together. The debug information of a large library takes far longer to index.
constexpr std::chrono::seconds kTimeForLines{10};
constexpr std::size_t kMostLinesOfFile = 4096;

// The calls that the frames in one file return from, each as an address within its instruction. The
// return address itself may be the first of the next function.
struct Calls {
  std::vector<std::uint64_t> all;
  std::vector<std::uint64_t> with_lines;
};

std::map<std::int64_t, Calls> calls_by_file(const Stacks& stacks,
                                            const std::set<std::int64_t>& with_lines) {
  std::map<std::int64_t, Calls> by_file;
  for (const auto& [number, frames] : stacks.frames) {
    for (const Frame& frame : frames) {
      const auto file = stacks.files.find(frame.file);
      if (file != stacks.files.end() && file->second.python_function.empty() && frame.address > 0) {
        by_file[frame.file].all.push_back(frame.address - 1);
        if (with_lines.contains(number)) {
          by_file[frame.file].with_lines.push_back(frame.address - 1);
        }
      }
    }
  }
  for (auto& [file, calls] : by_file) {
    analysis::sort_unique(calls.all);
    analysis::sort_unique(calls.with_lines);
    calls.with_lines.resize(std::min(calls.with_lines.size(), kMostLinesOfFile));
  }
  return by_file;
}

class Symboliser {
 public:
  void add(std::int64_t number, const CodeFile& code, const Calls& calls) {
    const ElfFile file(code.path);
    if (!file.has_sections()) {
      unreadable_.push_back(code.path);
      return;
    }
    if (!equal_ignoring_case(build_id_of(file), code.build_id)) {
      changed_.push_back(code.path);
      return;
    }
    std::vector<std::string> functions = functions_at(file, calls.all);
    for (std::size_t index = 0; index < functions.size(); ++index) {
      symbols_[{number, calls.all[index] + 1}].function = std::move(functions[index]);
    }
    if (calls.with_lines.empty() || !file.has_section(".debug_line")) {
      return;
    }
    for (auto& [address, lines] : source_lines_at(code.path, calls.with_lines, deadline_)) {
      report::Symbol& symbol = symbols_[{number, address + 1}];
      // Its name for the function itself may be that of the nearest symbol.
      symbol.source = std::move(lines.back().source);
      lines.pop_back();
      // It also gives that name to an inlined function that has none for the linker.
      if (!lines.empty() && lines.front().function == symbol.function) {
        lines.front().function.clear();
      }
      symbol.inlined = std::move(lines);
    }
  }

  [[nodiscard]] Symbolised finish() && {
    const std::string reasons =
        sentence("Cannot be read here", unreadable_) + sentence("Changed since the job", changed_);
    if (reasons.empty()) {
      return {.symbols = std::move(symbols_)};
    }
    return {.symbols = std::move(symbols_),
            .problems = "Some frames of the stacks are shown as addresses." + reasons +
                        " For their names, run this where the job's own files are."};
  }

 private:
  static std::string sentence(const std::string& label, std::vector<std::string>& paths) {
    analysis::sort_unique(paths);
    return paths.empty() ? "" : ' ' + label + ": " + analysis::list_text(paths) + '.';
  }

  std::chrono::steady_clock::time_point deadline_ =
      std::chrono::steady_clock::now() + kTimeForLines;
  report::Symbols symbols_;
  std::vector<std::string> unreadable_;
  std::vector<std::string> changed_;
};

}  // namespace

Symbolised symbolise(const Stacks& stacks, const std::set<std::int64_t>& with_lines) {
  Symboliser symboliser;
  for (const auto& [file, calls] : calls_by_file(stacks, with_lines)) {
    symboliser.add(file, stacks.files.at(file), calls);
  }
  return std::move(symboliser).finish();
}

void symbolise(report::Report& report) {
  std::set<std::int64_t> in_findings;
  for (const analysis::Finding& finding : report.result.findings) {
    for (const analysis::Party& party : finding.parties) {
      for (const analysis::Whereabouts& place : party.whereabouts) {
        if (place.stack) {
          in_findings.insert(*place.stack);
        }
      }
    }
  }
  Symbolised named = symbolise(report.result.stacks, in_findings);
  report.symbols = std::move(named.symbols);
  if (!named.problems.empty()) {
    report.result.notes.push_back({analysis::NoteKind::unnamed_frames, std::move(named.problems)});
  }
}

}  // namespace nccltap::cli
