#include "exporters/bounded_export.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "exporters/process_files.h"

namespace nccltap {
namespace {

namespace fs = std::filesystem;

using ExportClock = std::chrono::steady_clock;
using WriteFile = bool (*)(RowSource&, const fs::path&, const KeepGoing&);

// Long enough to tell how fast rows go out.
constexpr std::chrono::milliseconds kTrial{200};
// A tail is for a first look, and its trace must open in a viewer.
constexpr std::int64_t kLongestTail = 200'000;
// Rows differ in length and speed, so a tail is planned to fill only this much.
constexpr double kTailFill = 0.85;
// A live process touches its journal every second.
constexpr std::chrono::seconds kHeartbeatSlack{2};

ExportClock::time_point after_tenths(int tenths, ExportClock::time_point deadline) {
  const ExportClock::time_point now = ExportClock::now();
  return now + ((deadline - now) * tenths / 10);
}

// Judges from a file's beginning whether all of it will fit.
class Forecast {
 public:
  Forecast(const ExportShare& share, std::int64_t rows) : share_(share), rows_(rows) {}

  [[nodiscard]] bool will_fit(const Written& written) {
    const ExportClock::time_point now = ExportClock::now();
    // From the first check, since finding a tail's start takes a while too.
    if (last_.rows == 0) {
      first_time_ = now;
      first_rows_ = written.rows;
    }
    last_ = written;
    spent_ = now - first_time_;
    if (written.bytes > share_.bytes || written.is_all) {
      return written.bytes <= share_.bytes;
    }
    const auto rows_left = static_cast<double>(rows_ - written.rows);
    return now < share_.deadline && rows_ <= rows_in(share_.bytes) &&
           (spent_ < kTrial || rows_left <= rows_in(share_.deadline - now));
  }

  // How many rows like these a new file has room for.
  [[nodiscard]] std::int64_t rows_in(const ExportShare& share) const {
    const double most =
        std::min(rows_in(share.bytes), rows_in(share.deadline - ExportClock::now()));
    return static_cast<std::int64_t>(std::clamp<double>(most * kTailFill, 0, kLongestTail));
  }

  [[nodiscard]] std::int64_t bytes() const { return last_.bytes; }

 private:
  [[nodiscard]] double rows_in(std::int64_t bytes) const {
    return static_cast<double>(bytes) * last_.rows / std::max<std::int64_t>(last_.bytes, 1);
  }

  [[nodiscard]] double rows_in(std::chrono::duration<double> time) const {
    const std::int64_t timed_rows = last_.rows - first_rows_;
    return timed_rows > 0 ? time / spent_ * timed_rows : kLongestTail / kTailFill;
  }

  ExportShare share_;
  std::int64_t rows_;
  Written last_;
  ExportClock::time_point first_time_;
  std::int64_t first_rows_ = 0;
  ExportClock::duration spent_{};
};

class BoundedExport {
 public:
  BoundedExport(journal::Reader& reader, fs::path stem)
      : reader_(reader), stem_(std::move(stem)), calls_(reader.call_count()) {}

  [[nodiscard]] bool is_whole() const { return is_whole_; }

  // Returns the size of the file that it made, if any.
  std::int64_t write(WriteFile format, std::string_view suffix, const ExportShare& share) {
    std::int64_t calls = std::min(calls_, kLongestTail);
    if (is_whole_) {
      // Leaves time for a tail.
      Forecast forecast({share.bytes, after_tenths(8, share.deadline)}, calls_);
      if (attempt(format, std::string(suffix), forecast)) {
        return forecast.bytes();
      }
      is_whole_ = false;
      calls = fewer_than(calls_, forecast, share);
    }
    while (calls > 0 && ExportClock::now() < share.deadline) {
      reader_.keep_newest(calls);
      Forecast forecast(share, calls);
      if (attempt(format, std::string(kTailInfix).append(suffix), forecast)) {
        return forecast.bytes();
      }
      calls = fewer_than(calls, forecast, share);
    }
    return 0;
  }

 private:
  bool attempt(WriteFile format, const std::string& suffix, Forecast& forecast) {
    return format(reader_, stem_.native() + suffix,
                  [&forecast](const Written& written) { return forecast.will_fit(written); });
  }

  // Set-up rows and ranges take room too, so the forecast alone may not get there.
  static std::int64_t fewer_than(std::int64_t calls, const Forecast& failed,
                                 const ExportShare& share) {
    return std::min(calls * 3 / 4, failed.rows_in(share));
  }

  journal::Reader& reader_;
  fs::path stem_;
  std::int64_t calls_;
  bool is_whole_ = true;
};

std::string shell_word(const fs::path& path) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+";
  if (path.native().find_first_not_of(kPlain) == std::string::npos) {
    return path.native();
  }
  std::string word = "'";
  for (const char letter : path.native()) {
    word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return word + '\'';
}

}  // namespace

bool export_within(const ExportShare& share, journal::Reader& reader, const fs::path& stem,
                   ExportFormats formats) {
  BoundedExport files(reader, stem);
  std::int64_t used = 0;
  if (formats.csv) {
    // The CSV matters more: it is what other tools read, and the report too.
    const int tenths = formats.trace ? 8 : 10;
    used = files.write(write_process_csv, kCsvSuffix,
                       {share.bytes * tenths / 10, after_tenths(tenths, share.deadline)});
  }
  if (formats.trace) {
    files.write(write_process_trace, kTraceSuffix, {share.bytes - used, share.deadline});
  }
  return files.is_whole();
}

std::int64_t count_contemporaries(const fs::path& stem, const Process& process) {
  const fs::path own = journal::segment_path(stem, 0);
  const std::int64_t start_ns = process.start_ns.value_or(0);
  const std::chrono::nanoseconds lifetime(process.heartbeat_ns.value_or(start_ns) - start_ns);
  // By the file system's clock, which on a network need not be this host's.
  const fs::file_time_type birth =
      fs::last_write_time(journal::find_segments(own).back().path) - lifetime - kHeartbeatSlack;
  std::set<fs::path> journals{own};
  for (const fs::directory_entry& entry : fs::directory_iterator(stem.parent_path())) {
    std::error_code vanished;
    if (entry.path().extension() == ".tap" && entry.last_write_time(vanished) >= birth) {
      journals.insert(journal::first_segment_of(entry.path()));
    }
  }
  return std::ssize(journals);
}

std::string reason_for_cut_export() {
  return "A host's ranks share " + std::to_string(kHostExportTime.count()) + " s and " +
         std::to_string(kHostExportBytes / 1'000'000'000) +
         " GB for that, and what fitted is in *.tail.*. The journal has the rest: ";
}

std::string export_command(const fs::path& folder, std::span<const fs::path> inputs) {
  std::string text = "nccltap export --format ranks --run all -o " + shell_word(folder);
  for (const fs::path& input : inputs) {
    text += ' ' + shell_word(input);
  }
  return text;
}

}  // namespace nccltap
