#include "launcher/killed_ranks.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "console/console.h"
#include "console/values.h"
#include "exporters/bounded_export.h"
#include "exporters/output_file.h"
#include "exporters/process_files.h"
#include "inputs/liveness.h"
#include "system/parallel.h"

namespace nccltap {
namespace {

namespace fs = std::filesystem;

using RescueClock = std::chrono::steady_clock;

// For an export that has run out of time to clean up.
constexpr std::chrono::seconds kRescueMargin{1};
constexpr int kMostRescuers = 64;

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

// What a process has left beside its journal.
class LeftFiles {
 public:
  LeftFiles(const Source& journal, const std::string& export_setting)
      : journal_(&journal), stem_(journal.file.parent_path() / journal.stem()) {
    const std::string_view setting =
        process().find_fact("NCCL_TAP_EXPORT").value_or(export_setting);
    missing_ = {.csv = !look_for(kCsvSuffix) && asks_for(setting, "csv"),
                .trace = !look_for(kTraceSuffix) && asks_for(setting, "chrome")};
  }

  [[nodiscard]] const Source& journal() const { return *journal_; }
  [[nodiscard]] const Process& process() const { return journal_->rows->process(); }
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }
  [[nodiscard]] bool lacks_files() const { return missing_.csv || missing_.trace; }

  // The most that it will add by itself, if it is alive.
  [[nodiscard]] std::int64_t own_claim() const {
    try {
      const std::int64_t share = kHostExportBytes / count_contemporaries(stem_, process());
      return std::max<std::int64_t>(share - bytes_, 0);
    } catch (const fs::filesystem_error&) {
      return 0;  // Its folder is gone.
    }
  }

  // Returns whether its files now hold all calls.
  [[nodiscard]] bool complete(const ExportShare& share) const {
    remove_drafts();
    if (share.bytes <= 0 || RescueClock::now() >= share.deadline) {
      return false;
    }
    // Not the source's own reader, which the report still needs whole.
    journal::Reader reader(journal_->file);
    return export_within(share, reader, stem_, missing_) && !has_tail_;
  }

 private:
  [[nodiscard]] fs::path file(std::string_view infix, std::string_view suffix) const {
    return stem_.string().append(infix).append(suffix);
  }

  bool look_for(std::string_view suffix) {
    bool is_there = false;
    for (const std::string_view infix : {std::string_view(), kTailInfix}) {
      std::error_code absent;
      const std::uintmax_t size = fs::file_size(file(infix, suffix), absent);
      if (!absent) {
        is_there = true;
        has_tail_ = has_tail_ || !infix.empty();
        bytes_ += static_cast<std::int64_t>(size);
      }
    }
    return is_there;
  }

  void remove_drafts() const {
    for (const std::string_view infix : {std::string_view(), kTailInfix}) {
      for (const std::string_view suffix : {kCsvSuffix, kTraceSuffix}) {
        fs::remove(OutputFile::draft_of(file(infix, suffix), process().pid.value_or(0)));
      }
    }
  }

  const Source* journal_;
  fs::path stem_;
  ExportFormats missing_;
  std::int64_t bytes_ = 0;
  bool has_tail_ = false;
};

struct RescueTask {
  const LeftFiles* left = nullptr;
  std::int64_t bytes = 0;
};

// The dead share equally what their host's other processes have not taken and will not take.
void add_tasks_of_host(std::span<const LeftFiles> host, const Liveness& liveness,
                       std::vector<RescueTask>& tasks) {
  std::int64_t bytes = kHostExportBytes;
  std::vector<const LeftFiles*> dead;
  std::vector<const LeftFiles*> alive;
  for (const LeftFiles& left : host) {
    bytes -= left.bytes();
    if (left.lacks_files()) {
      (liveness.may_still_write(left.journal()) ? alive : dead).push_back(&left);
    }
  }
  if (dead.empty()) {
    return;
  }
  for (const LeftFiles* left : alive) {
    bytes -= left->own_claim();
  }
  for (const LeftFiles* left : dead) {
    tasks.push_back({.left = left, .bytes = bytes / std::ssize(dead)});
  }
}

Rescue carry_out(std::span<const RescueTask> tasks, RescueClock::time_point deadline) {
  const int workers = std::min(worker_count(), kMostRescuers);
  ProgressBar progress("Writing");
  std::atomic<std::int64_t> waiting = std::ssize(tasks);
  std::mutex mutex;
  Rescue rescue;
  for_each_index(tasks.size(), workers, [&](std::size_t index, int /*worker*/) {
    // Time that one leaves goes to those after it.
    const std::int64_t rounds = (waiting-- + workers - 1) / workers;
    const RescueClock::time_point now = RescueClock::now();
    const auto& [left, bytes] = tasks[index];
    try {
      const bool is_whole = left->complete({bytes, now + ((deadline - now) / rounds)});
      const std::lock_guard lock(mutex);
      (is_whole ? rescue.whole : rescue.cut).push_back(left->journal().file);
    } catch (const std::exception& error) {
      // On a full disk the report is still worth having.
      const std::lock_guard lock(mutex);
      rescue.failed.push_back(left->journal().file);
      rescue.error = error.what();
    }
    progress.show(1 - (static_cast<double>(waiting) / static_cast<double>(tasks.size())));
  });
  return rescue;
}

}  // namespace

Rescue complete_exit_files(std::span<const Source> journals, const std::string& export_setting) {
  const RescueClock::time_point deadline = RescueClock::now() + kHostExportTime - kRescueMargin;
  const Liveness liveness;
  std::map<std::string, std::vector<LeftFiles>> hosts;
  for (const Source& journal : journals) {
    hosts[journal.rows->process().host].emplace_back(journal, export_setting);
  }
  std::vector<RescueTask> tasks;
  for (const auto& [name, processes] : hosts) {
    add_tasks_of_host(processes, liveness, tasks);
  }
  return carry_out(tasks, deadline);
}

}  // namespace nccltap
