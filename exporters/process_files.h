#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "model/row.h"

// The files that a process writes at exit, and that the command line makes for one that could not.
namespace nccltap {

inline constexpr std::string_view kCsvSuffix = ".csv";
inline constexpr std::string_view kTraceSuffix = ".trace.json";
// Before the suffix of files that hold only the newest rows.
inline constexpr std::string_view kTailInfix = ".tail";

// `rank3.pid4711.20261225-052828-123456`, in UTC.
[[nodiscard]] std::string stem_of(const Process& process);
// The host's name, made safe as a folder's.
[[nodiscard]] std::string folder_of(const Process& process);

struct Written {
  std::int64_t rows = 0;
  std::int64_t bytes = 0;
  bool is_all = false;
};

// Asked now and then, and once more before the file appears. False gives up.
using KeepGoing = std::function<bool(const Written&)>;

// Both rewind the source. They return false, leaving no file, if told to give up.
bool write_process_csv(RowSource& source, const std::filesystem::path& file,
                       const KeepGoing& keep_going = {});
bool write_process_trace(RowSource& source, const std::filesystem::path& file,
                         const KeepGoing& keep_going = {});

// A range can begin before the first NCCL call, and viewers drop what comes before time 0.
[[nodiscard]] std::int64_t earliest_time(const RowSource& source, std::int64_t otherwise_ns);

}  // namespace nccltap
