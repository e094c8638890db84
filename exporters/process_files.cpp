#include "exporters/process_files.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <optional>

#include "exporters/chrome.h"
#include "exporters/csv.h"
#include "exporters/output_file.h"
#include "model/utf8.h"

namespace nccltap {
namespace {

constexpr std::int64_t kRowsBetweenChecks = 4096;
// An imported row can have any id, and the meta rows need numbers above it.
constexpr std::int64_t kHighestId = std::numeric_limits<std::int64_t>::max() / 2;

std::string padded(std::int64_t value, std::size_t width) {
  const std::string digits = std::to_string(value);
  return std::string(width - std::min(width, digits.size()), '0') + digits;
}

// Not strftime, which takes the job's locale and time-zone lock.
std::string utc_stamp(std::int64_t unix_ns) {
  namespace chrono = std::chrono;
  const chrono::sys_time<chrono::microseconds> time{chrono::microseconds(unix_ns / 1000)};
  const chrono::sys_days midnight = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date(midnight);
  const chrono::hh_mm_ss clock(time - midnight);
  return padded(static_cast<int>(date.year()), 4) + padded(static_cast<unsigned>(date.month()), 2) +
         padded(static_cast<unsigned>(date.day()), 2) + '-' + padded(clock.hours().count(), 2) +
         padded(clock.minutes().count(), 2) + padded(clock.seconds().count(), 2) + '-' +
         padded(clock.subseconds().count(), 6);
}

// Counts what goes into a file, and asks whether it may go on.
class Gate {
 public:
  Gate(OutputFile& file, const KeepGoing& keep_going) : file_(file), keep_going_(keep_going) {}

  [[nodiscard]] bool count_row() { return ++rows_ % kRowsBetweenChecks != 0 || ask(false); }

  [[nodiscard]] bool commit() {
    if (!ask(true)) {
      return false;
    }
    file_.commit();
    return true;
  }

 private:
  [[nodiscard]] bool ask(bool is_all) const {
    return !keep_going_ || keep_going_({.rows = rows_, .bytes = file_.size(), .is_all = is_all});
  }

  OutputFile& file_;
  const KeepGoing& keep_going_;
  std::int64_t rows_ = 0;
};

template <typename Action>
bool for_each_row(RowSource& source, Gate& gate, Action action) {
  source.rewind();
  while (const Row* row = source.next()) {
    action(*row);
    if (!gate.count_row()) {
      return false;
    }
  }
  return true;
}

std::int64_t origin_of(RowSource& source) {
  if (const std::optional<std::int64_t> start = source.process().start_ns) {
    return earliest_time(source, *start);
  }
  std::optional<std::int64_t> earliest;
  source.rewind();
  while (const Row* row = source.next()) {
    const auto start = row->host_start_ns ? row->host_start_ns : row->gpu_start_ns;
    if (start && (!earliest || start < earliest)) {
      earliest = start;
    }
  }
  return earliest.value_or(0);
}

// Those that ended before `since_ns` go with calls that are left out.
bool write_marks(const RowSource& source, std::int64_t since_ns, Gate& gate, ChromeWriter& trace) {
  bool is_whole = true;
  source.for_each_mark([&](const Mark& mark) {
    if (is_whole && mark.start_ns + mark.dur_ns >= since_ns) {
      trace.write_mark(source.process(), source.process().rank, mark);
      is_whole = gate.count_row();
    }
  });
  return is_whole;
}

}  // namespace

std::int64_t earliest_time(const RowSource& source, std::int64_t otherwise_ns) {
  source.for_each_mark(
      [&](const Mark& mark) { otherwise_ns = std::min(otherwise_ns, mark.start_ns); });
  return otherwise_ns;
}

std::string stem_of(const Process& process) {
  const std::string rank = process.rank ? std::to_string(*process.rank) : "X";
  return "rank" + rank + ".pid" + std::to_string(process.pid.value_or(0)) + '.' +
         utc_stamp(process.start_ns.value_or(0));
}

std::string folder_of(const Process& process) {
  std::string name = valid_utf8(process.host);
  const auto is_unsafe = [](char letter) {
    return letter == '/' || static_cast<unsigned char>(letter) < ' ';
  };
  std::ranges::replace_if(name, is_unsafe, '_');
  if (name.empty() || name.front() == '.') {
    name.insert(name.begin(), '_');
  }
  return name;
}

bool write_process_csv(RowSource& source, const std::filesystem::path& file,
                       const KeepGoing& keep_going) {
  OutputFile output(file);
  Gate gate(output, keep_going);
  CsvWriter csv(output);
  const Process& process = source.process();
  std::int64_t next_id = 0;
  const bool is_whole = for_each_row(source, gate, [&](const Row& row) {
    csv.write_row(process, row);
    next_id = std::max(next_id, std::min(row.id, kHighestId) + 1);
  });
  if (is_whole) {
    csv.write_meta_rows(process, next_id);
  }
  return is_whole && gate.commit();
}

bool write_process_trace(RowSource& source, const std::filesystem::path& file,
                         const KeepGoing& keep_going) {
  OutputFile output(file);
  Gate gate(output, keep_going);
  ChromeWriter trace(output, origin_of(source));
  const Process& process = source.process();
  constexpr std::int64_t kEver = std::numeric_limits<std::int64_t>::min();
  std::optional<std::int64_t> since_ns;
  const bool has_all_rows = for_each_row(source, gate, [&](const Row& row) {
    trace.write_row(process, row);
    if (!since_ns && process.dropped > 0 && moves_data(row.kind)) {
      since_ns = row.host_start_ns;
    }
  });
  const bool is_whole = has_all_rows && write_marks(source, since_ns.value_or(kEver), gate, trace);
  if (is_whole) {
    trace.finish(process.dropped == 0 ? ""
                                      : std::to_string(process.dropped) + " calls are left out");
  }
  return is_whole && gate.commit();
}

}  // namespace nccltap
