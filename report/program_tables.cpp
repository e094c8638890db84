#include "report/program_tables.h"

#include <string>

#include "report/tables.h"

namespace nccltap::report {

Table ranges_table(const analysis::Result& result, std::size_t most_rows) {
  Table table{.id = "ranges",
              .title = "Ranges",
              .caption =
                  "Time on the host, inner ranges included. Calls and totals are over all ranks; "
                  "Share is of a rank's recorded time. NCCL is the GPU time of the operations "
                  "called from inside.",
              .columns = {{.heading = "Range", .align = Align::left, .keeps_its_end = true},
                          {"Category", Align::left},
                          {"Calls"},
                          {"Total"},
                          {"Share"},
                          {"Min"},
                          {"Mean"},
                          {"Max"},
                          {"NCCL"}}};
  for (const analysis::RangeStats& range : leading(result.ranges, most_rows, table)) {
    const bool was_closed = range.calls > 0;
    table.rows.push_back({text_cell(range.path), text_cell(std::string(name_of(range.category))),
                          was_closed ? count_cell(range.calls) : Cell{},
                          was_closed ? duration_cell(range.total_ns) : Cell{},
                          share_cell(range.share_of_run), duration_cell(range.min_ns),
                          duration_cell(range.mean_ns), duration_cell(range.max_ns),
                          range.gpu_total_ns > 0 ? duration_cell(range.gpu_total_ns) : Cell{}});
  }
  return table;
}

Table memory_table(const analysis::Result& result) {
  Table table{.id = "memory",
              .title = "GPU memory",
              .caption =
                  "Used is the whole GPU's, by all processes. Reserved and allocated are by the "
                  "job's allocator.",
              .columns = {{"Memory", Align::left},
                          {"Peak"},
                          {"Rank"},
                          {"Host", Align::left},
                          {"GPU"},
                          {"Lowest peak of a GPU"}}};
  for (const analysis::MemoryPeak& peak : result.memory) {
    table.rows.push_back({text_cell(peak.measure), bytes_cell(peak.bytes), index_cell(peak.rank),
                          text_cell(peak.host), index_cell(peak.device),
                          bytes_cell(peak.least_bytes)});
  }
  return table;
}

}  // namespace nccltap::report
