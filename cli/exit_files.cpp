#include "cli/exit_files.h"

#include <atomic>
#include <set>
#include <string_view>
#include <vector>

#include "cli/console.h"
#include "cli/liveness.h"
#include "cli/parallel.h"
#include "cli/values.h"
#include "exporters/process_files.h"

namespace nccltap::cli {
namespace {

namespace fs = std::filesystem;

struct Task {
  const Source* source = nullptr;
  // The files' path, less the suffix.
  std::string base;
  bool csv = true;
  bool trace = true;
};

void write_all(const std::vector<Task>& tasks) {
  ProgressBar progress("Writing");
  std::atomic<std::size_t> done = 0;
  for_each_index(tasks.size(), [&](std::size_t index) {
    const Task& task = tasks[index];
    if (task.csv) {
      write_process_csv(*task.source->rows, task.base + std::string(kCsvSuffix));
    }
    if (task.trace) {
      write_process_trace(*task.source->rows, task.base + std::string(kTraceSuffix));
    }
    progress.show(static_cast<double>(++done) / static_cast<double>(tasks.size()));
  });
}

// As in the library, a value that is not understood means the default, which is both.
bool asks_for(std::string_view setting, std::string_view format) {
  bool named = false;
  for (std::string word : split_at_commas(setting)) {
    std::erase(word, ' ');
    const auto is = [&word](std::string_view name) { return equal_ignoring_case(word, name); };
    if (!is("csv") && !is("chrome") && !is("none")) {
      return true;
    }
    named = named || is(format);
  }
  return named;
}

Task missing_files_of(const Source& journal, const std::string& export_setting) {
  const std::string base = journal.file.parent_path() / journal.stem();
  const auto has = [&base](std::string_view infix, std::string_view suffix) {
    return fs::exists(std::string(base).append(infix).append(suffix));
  };
  // The whole did not fit in the time allowed for exit, and the library has said how to get it.
  const bool left_tail = has(kTailInfix, kCsvSuffix) || has(kTailInfix, kTraceSuffix);
  const std::string_view setting =
      journal.rows->process().find_fact("NCCL_TAP_EXPORT").value_or(export_setting);
  return {.source = &journal,
          .base = base,
          .csv = !left_tail && asks_for(setting, "csv") && !has("", kCsvSuffix),
          .trace = !left_tail && asks_for(setting, "chrome") && !has("", kTraceSuffix)};
}

}  // namespace

void write_exit_files(std::span<const Source* const> sources, const fs::path& folder) {
  std::vector<Task> tasks;
  std::set<std::string> taken;
  for (const Source* source : sources) {
    const fs::path host_folder = folder / folder_of(source->rows->process());
    fs::create_directories(host_folder);
    // Other tools' files may give neither a pid nor a start to tell two processes apart.
    const std::string wanted = host_folder / source->stem();
    std::string base = wanted;
    for (int copy = 2; !taken.insert(base).second; ++copy) {
      base = wanted + '-' + std::to_string(copy);
    }
    tasks.push_back({.source = source, .base = base});
  }
  write_all(tasks);
}

std::size_t complete_exit_files(std::span<const Source> journals,
                                const std::string& export_setting) {
  std::vector<Task> tasks;
  Liveness liveness;
  for (const Source& journal : journals) {
    const Task task = missing_files_of(journal, export_setting);
    if ((task.csv || task.trace) && !liveness.may_still_write(journal)) {
      tasks.push_back(task);
    }
  }
  write_all(tasks);
  return tasks.size();
}

}  // namespace nccltap::cli
