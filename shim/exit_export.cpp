#include "shim/exit_export.h"

#include <algorithm>
#include <exception>
#include <string>
#include <string_view>

#include "collectors/host_clock.h"
#include "collectors/log.h"
#include "exporters/process_files.h"
#include "journal/reader.h"
#include "journal/segments.h"

namespace nccltap::shim {
namespace {

namespace fs = std::filesystem;

using Write = bool (*)(RowSource&, const fs::path&, const KeepGoing&);

// Long enough to tell how fast rows go out.
constexpr std::int64_t kTrial = 200 * kMillisecond;
// A tail is for a first look, and its trace must open in a viewer.
constexpr std::int64_t kLongestTail = 200'000;

std::int64_t now() {
  return read_clock(CLOCK_MONOTONIC);
}

class Export {
 public:
  explicit Export(const fs::path& stem) : stem_(stem), reader_(journal::segment_path(stem, 0)) {}

  [[nodiscard]] bool is_whole() const { return is_whole_; }

  // All rows may take until `deadline_for_all`, which leaves time for a tail if they do not make
  // it.
  void write(Write format, std::string_view suffix, std::int64_t deadline_for_all,
             std::int64_t deadline) {
    if (is_whole_) {
      if (attempt(format, std::string(suffix), deadline_for_all)) {
        return;
      }
      is_whole_ = false;
    }
    for (std::int64_t rows = kLongestTail; rows > 0 && now() < deadline; rows /= 4) {
      if (rows < reader_.call_count()) {
        reader_.keep_newest(rows);
      }
      if (attempt(format, ".tail" + std::string(suffix), deadline)) {
        return;
      }
    }
  }

 private:
  bool attempt(Write format, const std::string& suffix, std::int64_t deadline) {
    const auto total = static_cast<double>(reader_.call_count());
    std::int64_t first_time = 0;
    std::int64_t first_rows = 0;
    const auto will_make_it = [&](std::int64_t rows) {
      const std::int64_t time = now();
      // From the first check, since finding a tail's start takes a while too.
      if (first_rows == 0) {
        first_time = time;
        first_rows = rows;
      }
      if (time - first_time < kTrial) {
        return time < deadline;
      }
      const double per_row =
          static_cast<double>(time - first_time) / static_cast<double>(rows - first_rows);
      return per_row * std::max(total - static_cast<double>(rows), 0.0) <
             static_cast<double>(deadline - time);
    };
    return format(reader_, stem_.native() + suffix, will_make_it);
  }

  fs::path stem_;
  journal::Reader reader_;
  bool is_whole_ = true;
};

}  // namespace

void export_at_exit(const Config& config, const fs::path& stem, std::int64_t deadline) {
  if (!config.export_csv && !config.export_chrome) {
    return;
  }
  const std::string for_the_rest = "nccltap export --format ranks -o " + config.folder.string() +
                                   ' ' + journal::segment_path(stem, 0).string();
  try {
    Export files(stem);
    const std::int64_t tenth = (deadline - now()) / 10;
    if (config.export_csv) {
      const std::int64_t for_trace = config.export_chrome ? 2 * tenth : 0;
      files.write(write_process_csv, kCsvSuffix, deadline - for_trace - tenth,
                  deadline - for_trace);
    }
    if (config.export_chrome) {
      files.write(write_process_trace, kTraceSuffix, deadline - (2 * tenth), deadline);
    }
    if (!files.is_whole()) {
      log::warn("there is no time to export all calls at exit, so the newest are in " +
                stem.string() + ".tail.*. For all of them: " + for_the_rest);
    }
  } catch (const std::exception& error) {
    log::fault(std::string("cannot export: ") + error.what() + ". To try again: " + for_the_rest);
  }
}

}  // namespace nccltap::shim
