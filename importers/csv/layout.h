#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "importers/csv/reader.h"

namespace nccltap::importers {

// `site` and the columns that only a merged file has are computed anew, so they are not read.
enum class Column : std::uint8_t {
  id,
  rank,
  world_size,
  host,
  pid,
  device,
  comm,
  comm_name,
  comm_rank,
  comm_size,
  kind,
  op,
  seq,
  replay,
  count,
  dtype,
  redop,
  root,
  peer,
  bytes,
  stream,
  thread,
  launch,
  launch_ops,
  host_start_ns,
  host_dur_ns,
  launch_return_ns,
  gpu_start_ns,
  gpu_dur_ns,
  gpu_share_ns,
  uncertainty_ns,
  algbw_gbs,
  busbw_gbs,
  timing,
  status,
  info,
  flags,
  algo,
  proto,
  step,
  range,
  stack,
  exposed_ns,
  joined_by,
  fork_call_ns,
  fork_ns,
  join_call_ns,
  join_ns,
  after,
  sync_start_ns,
  sync_end_ns,
  sync_dur_ns,
};

inline constexpr auto kColumnNames = std::to_array<std::string_view>({"id",
                                                                      "rank",
                                                                      "world_size",
                                                                      "host",
                                                                      "pid",
                                                                      "device",
                                                                      "comm",
                                                                      "comm_name",
                                                                      "comm_rank",
                                                                      "comm_size",
                                                                      "kind",
                                                                      "op",
                                                                      "seq",
                                                                      "replay",
                                                                      "count",
                                                                      "dtype",
                                                                      "redop",
                                                                      "root",
                                                                      "peer",
                                                                      "bytes",
                                                                      "stream",
                                                                      "thread",
                                                                      "launch",
                                                                      "launch_ops",
                                                                      "host_start_ns",
                                                                      "host_dur_ns",
                                                                      "launch_return_ns",
                                                                      "gpu_start_ns",
                                                                      "gpu_dur_ns",
                                                                      "gpu_share_ns",
                                                                      "uncertainty_ns",
                                                                      "algbw_gbs",
                                                                      "busbw_gbs",
                                                                      "timing",
                                                                      "status",
                                                                      "info",
                                                                      "flags",
                                                                      "algo",
                                                                      "proto",
                                                                      "step",
                                                                      "range",
                                                                      "stack",
                                                                      "exposed_ns",
                                                                      "joined_by",
                                                                      "fork_call_ns",
                                                                      "fork_ns",
                                                                      "join_call_ns",
                                                                      "join_ns",
                                                                      "after",
                                                                      "sync_start_ns",
                                                                      "sync_end_ns",
                                                                      "sync_dur_ns"});
static_assert(kColumnNames.size() == static_cast<std::size_t>(Column::sync_dur_ns) + 1);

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
