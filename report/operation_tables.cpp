#include "report/operation_tables.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "report/comm_names.h"
#include "report/sentences/wording.h"
#include "report/tables.h"

namespace nccltap::report {
namespace {

using analysis::OperationStats;
using analysis::Result;

using Operations = std::vector<const OperationStats*>;

Operations operations_of(const Result& result, bool of_start_up) {
  Operations operations;
  for (const OperationStats& operation : result.operations) {
    if (operation.is_start_up() == of_start_up) {
      operations.push_back(&operation);
    }
  }
  return operations;
}

std::vector<Column> operation_columns(std::initializer_list<Column> more) {
  std::vector<Column> columns{{"Comm", Align::left}, {"Operation", Align::left}, {"Size"}};
  columns.insert(columns.end(), more);
  return columns;
}

// For those columns.
std::vector<Cell> operation_cells(const std::string& comm, const OperationStats& operation,
                                  std::initializer_list<Cell> more) {
  std::vector<Cell> cells{text_cell(comm), text_cell(operation.op), size_cell(operation)};
  cells.insert(cells.end(), more);
  return cells;
}

Cell time_cell(const OperationStats& operation, std::int64_t analysis::TimeStats::*figure) {
  return operation.time ? duration_cell(*operation.time.*figure) : Cell{};
}

void add_times(const Result& result, bool of_start_up, std::size_t most_rows, Table& table) {
  using analysis::TimeStats;
  table.columns = operation_columns(
      {{"Calls"}, {"Total"}, {"Share"}, {"Min"}, {"Mean"}, {"p50"}, {"p99"}, {"Max"}});
  std::map<CommId, std::string> names = comm_names_of(result);
  const Operations operations = operations_of(result, of_start_up);
  for (const OperationStats* const one : leading(operations, most_rows, table)) {
    table.rows.push_back(operation_cells(
        names[one->comm.value_or(0)], *one,
        {count_cell(one->calls), total_cell(one->gpu_total_ns), share_cell(one->share_of_run),
         time_cell(*one, &TimeStats::min_ns), time_cell(*one, &TimeStats::mean_ns),
         time_cell(*one, &TimeStats::p50_ns), time_cell(*one, &TimeStats::p99_ns),
         time_cell(*one, &TimeStats::max_ns)}));
  }
}

}  // namespace

Cell size_cell(const OperationStats& operation) {
  Cell cell = bytes_cell(operation.bytes);
  if (operation.max_bytes && operation.max_bytes != operation.bytes) {
    cell.text = "≤" + bytes_text(*operation.max_bytes);
  }
  return cell;
}

Table times_table(const Result& result, std::size_t most_rows) {
  Table table{.id = "operations",
              .title = "Operations",
              .caption = result.coverage.timed == 0
                             ? "Calls are over all ranks. None was timed."
                             : "Time on the GPU, waiting for peers included. Calls and Total are "
                               "over all ranks; Share is of the run."};
  add_times(result, false, most_rows, table);
  return table;
}

Table start_up_table(const Result& result, std::size_t most_rows) {
  Table table{.id = "start-up",
              .title = "Start-up calls",
              .caption = "Those that were made only before the steps had settled."};
  add_times(result, true, most_rows, table);
  return table;
}

Table bandwidth_table(const Result& result, std::size_t most_rows) {
  Table table{.id = "bandwidth",
              .title = "Wait, transfer and bandwidth",
              .caption =
                  "Means per call, and GB/s as in nccl-tests. Transfer begins when the last rank "
                  "arrives, so the busbw over it is what the network gave. It is left out where "
                  "the timing cannot resolve it.",
              .columns = operation_columns({{"Ranks"},
                                            {"Bytes"},
                                            {"Wait"},
                                            {"Transfer"},
                                            {"algbw"},
                                            {"busbw"},
                                            {"Transfer busbw"}})};
  const Operations operations = operations_of(result, false);
  const auto has_figures = [](const OperationStats* one) {
    return one->max_bytes || one->wait_mean_ns;
  };
  if (result.coverage.timed == 0 || std::ranges::none_of(operations, has_figures)) {
    return table;
  }
  std::map<CommId, std::string> names = comm_names_of(result);
  for (const OperationStats* const one : leading(operations, most_rows, table)) {
    table.rows.push_back(operation_cells(
        names[one->comm.value_or(0)], *one,
        {index_cell(one->comm_size), one->max_bytes ? bytes_cell(one->total_bytes) : Cell{},
         duration_cell(one->wait_mean_ns), duration_cell(one->transfer_mean_ns),
         number_cell(one->algbw_gbs), number_cell(one->busbw_gbs),
         number_cell(one->transfer_busbw_gbs)}));
  }
  return table;
}

}  // namespace nccltap::report
