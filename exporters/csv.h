#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "exporters/merged_columns.h"
#include "exporters/output_file.h"
#include "model/row.h"

namespace nccltap {

class CsvWriter {
 public:
  enum class Columns : std::uint8_t { one_process, merged };

  // Writes the header.
  explicit CsvWriter(OutputFile& file, Columns columns = Columns::one_process);

  // Each process must stay at its address.
  void write_row(const Process& process, const Row& row, const MergedColumns& merged = {});
  // The process's `meta` rows, numbered from `first_id`: one past its highest row id.
  void write_meta_rows(const Process& process, std::int64_t first_id);

 private:
  [[nodiscard]] std::string_view site_cell(const Process& process, std::int64_t stack);
  void write_line(const Row& row, std::string_view place, std::string_view site,
                  const MergedColumns& merged);

  OutputFile& file_;
  Columns columns_;
  // The cells from `rank` to `comm_size`, which many rows share.
  std::map<std::pair<const Process*, const Communicator*>, std::string> places_;
  // By stack.
  std::map<const Process*, std::map<std::int64_t, std::string>> sites_;
};

}  // namespace nccltap
