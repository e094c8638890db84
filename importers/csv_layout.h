#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "importers/csv_reader.h"

namespace nccltap::importers {

// X(column). The columns that only a merged file has are computed anew, so they are not read.
#define NCCLTAP_CSV_COLUMNS(X)                                                                    \
  X(id)                                                                                           \
  X(rank)                                                                                         \
  X(world_size)                                                                                   \
  X(host) X(pid) X(device) X(comm) X(comm_name) X(comm_rank) X(comm_size) X(kind) X(op) X(seq)    \
      X(replay) X(count) X(dtype) X(redop) X(root) X(peer) X(bytes) X(stream) X(thread) X(launch) \
          X(launch_ops) X(host_start_ns) X(host_dur_ns) X(launch_return_ns) X(gpu_start_ns)       \
              X(gpu_dur_ns) X(gpu_share_ns) X(uncertainty_ns) X(algbw_gbs) X(busbw_gbs) X(timing) \
                  X(status) X(info) X(flags) X(algo) X(proto) X(step) X(range)

#define NCCLTAP_AS_ENUM(column) column,
enum class Column : std::uint8_t { NCCLTAP_CSV_COLUMNS(NCCLTAP_AS_ENUM) };
#undef NCCLTAP_AS_ENUM

#define NCCLTAP_AS_NAME(column) std::string_view(#column),
inline constexpr std::array kColumnNames{NCCLTAP_CSV_COLUMNS(NCCLTAP_AS_NAME)};
#undef NCCLTAP_AS_NAME

[[nodiscard]] constexpr std::string_view name_of(Column column) {
  return kColumnNames[static_cast<std::size_t>(column)];
}

// How one file spells the table.
struct CsvLayout {
  // Beyond the end of any row, so such a column reads as empty.
  static constexpr std::uint16_t kAbsent = 0xffff;

  CsvDialect dialect;
  std::optional<char> decimal_mark;
  std::array<std::uint16_t, kColumnNames.size()> positions{};
  std::size_t width = 0;
  // Up to the first row: the header, and any titles above it.
  std::size_t header_bytes = 0;
  std::int64_t header_lines = 0;
  // A column that the header names more than once.
  std::optional<Column> repeated;

  [[nodiscard]] std::size_t position_of(Column column) const {
    return positions[static_cast<std::size_t>(column)];
  }
};

// Looks for our header in the first lines of a file.
[[nodiscard]] std::optional<CsvLayout> find_csv_layout(std::string_view head);

// Throws InputError unless the calls can be matched and judged with these columns.
void require_usable_columns(const CsvLayout& layout, const std::filesystem::path& file);

}  // namespace nccltap::importers
