#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "importers/csv/layout.h"
#include "importers/csv/record.h"
#include "model/process.h"

namespace nccltap::importers {

struct CsvFile {
  std::filesystem::path path;
  CsvLayout layout;

  // Positioned at the first row.
  [[nodiscard]] CsvReader open() const;
};

// Numbers a file's processes in the order in which they appear.
class ProcessIndex {
 public:
  // One process may hold several ranks, so normally host and pid alone tell processes apart.
  explicit ProcessIndex(bool by_rank) : by_rank_(by_rank) {}

  [[nodiscard]] std::size_t number_of(const CsvRecord& record);

 private:
  using Key = std::tuple<std::optional<std::int64_t>, std::optional<int>, std::string>;

  bool by_rank_;
  std::map<Key, std::size_t> numbers_;
  Key latest_;
  std::size_t latest_number_ = 0;
};

struct SurveyedProcess {
  Process process;
  std::int64_t calls = 0;
  // From its first call to the end of its last, in the file's content.
  ByteRange range;
  // No other process has a call in that range, and the ids rise.
  bool is_contiguous = true;
  bool is_ordered = true;
};

struct CsvSurvey {
  ProcessIndex index;
  std::vector<SurveyedProcess> processes;
  // What saving the file again has added to each timestamp's error.
  std::int64_t rounding_ns = 0;
};

// The first pass. A Process must be complete before its first row, though `meta` rows come last.
// It checks every cell too, so a bad file is refused before any of it is used.
[[nodiscard]] CsvSurvey survey_csv(const CsvFile& file);

}  // namespace nccltap::importers
