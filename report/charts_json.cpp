#include "report/charts_json.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "report/comm_names.h"
#include "report/costs_json.h"
#include "report/overview.h"
#include "report/timeline_json.h"

namespace nccltap::report {
namespace {

// A list of rows, from cells that are stored row after row.
template <typename Value, typename ToJson>
Json grid_json(const std::vector<Value>& cells, int columns, ToJson to_json) {
  Json rows = Json::array();
  for (const Value& cell : cells) {
    if (rows.empty() || std::cmp_equal(rows.back().size(), columns)) {
      rows.push_back(Json::array());
    }
    rows.back().push_back(to_json(cell));
  }
  return rows;
}

Json step_json(const analysis::Step& step) {
  return {{"first", step.first},
          {"steps", step.steps},
          {"start_ns", step.start_ns},
          {"duration_ns", step.duration_ns},
          {"communicating_share", or_null(step.communicating_share)}};
}

Json category_colours_json(const analysis::Result& result) {
  const auto colour = [](Category category) { return fmt::format("#{:06x}", colour_of(category)); };
  Json colours{{"none", colour(Category::none)}};
  for (const analysis::RangeStats& range : result.ranges) {
    if (range.category != Category::none) {
      colours[std::string(name_of(range.category))] = colour(range.category);
    }
  }
  return colours;
}

Json bandwidth_points_json(const analysis::Result& result) {
  constexpr std::size_t kMostPoints = 4000;
  std::map<CommId, std::string> names = comm_names_of(result);
  Json points = Json::array();
  for (const analysis::OperationStats& operation : result.operations) {
    if (points.size() < kMostPoints && !operation.is_start_up() &&
        operation.bytes.value_or(0) > 0 && operation.busbw_gbs) {
      points.push_back({{"comm", names[operation.comm.value_or(0)]},
                        {"op", operation.op},
                        {"comm_size", or_null(operation.comm_size)},
                        {"bytes", or_null(operation.bytes)},
                        {"calls", operation.calls},
                        {"busbw_gbs", or_null(operation.busbw_gbs)},
                        {"transfer_busbw_gbs", or_null(operation.transfer_busbw_gbs)}});
    }
  }
  return points;
}

std::set<int> blamed_for_lateness(const analysis::Result& result) {
  std::set<int> ranks;
  for (const analysis::Finding& finding : result.findings) {
    if (finding.kind >= analysis::FindingKind::straggler && blames_its_ranks(finding)) {
      ranks.insert(finding.ranks.begin(), finding.ranks.end());
    }
  }
  return ranks;
}

}  // namespace

Json matrix_json(const analysis::ByteMatrix& matrix) {
  return {{"ranks_per_cell", matrix.ranks_per_cell},
          {"unrouted_bytes", matrix.unrouted_bytes},
          {"bytes", grid_json(matrix.bytes, matrix.side, std::identity{})}};
}

Json lateness_json(const analysis::LatenessGrid& grid) {
  return {{"ranks_per_row", grid.ranks_per_row},
          {"start_ns", grid.start_ns},
          {"column_ns", grid.column_ns},
          {"late_ns", grid_json(grid.cells, grid.columns, or_null<std::int64_t>)}};
}

Json steps_json(const std::optional<analysis::Steps>& steps) {
  if (!steps) {
    return {};
  }
  return {{"marked", steps->marked},
          {"count", steps->count},
          {"calls_per_step", steps->calls_per_step},
          {"mean_ns", steps->mean_ns},
          {"p50_ns", steps->p50_ns},
          {"max_ns", steps->max_ns},
          {"communicating_share", or_null(steps->communicating_share)},
          {"series", list_json(steps->series, step_json)}};
}

Json flame_box_json(const FlameBox& box) {
  return {{"depth", box.depth},
          {"kind", box.kind},
          {"name", box.name},
          {"gpu_total_ns", box.gpu_total_ns},
          {"category", or_null(std::string(name_of(box.category)))}};
}

std::string page_json_of(const Report& report) {
  const analysis::Result& result = report.result;
  JsonDocument document;
  document.add("start_ns", or_null(result.coverage.start_ns));
  document.add("ranks", result.coverage.ranks_expected);
  document.add("late_ranks", blamed_for_lateness(result));
  document.add("is_uneven", std::ranges::count(result.losses, analysis::LossKind::uneven_work,
                                               &analysis::Loss::kind) > 0);
  document.add("least_lateness_ns", or_null(result.coverage.least_lateness_ns));
  document.add("lateness", lateness_json(result.lateness));
  document.add_list("flame", flame_of(report), flame_box_json);
  document.add("category_colours", category_colours_json(result));
  document.add("bandwidths", bandwidth_points_json(result));
  document.add("matrix", matrix_json(result.matrix));
  document.add("steps", steps_json(result.steps));
  document.add("budgets", result.budget ? budget_series_json(*result.budget) : Json::array());
  document.add_list("views", result.step_views,
                    [&](const analysis::StepView& view) { return step_view_json(view, result); });
  document.add_list("wait_chain", result.wait_chain, [&](const analysis::WaitingRanks& group) {
    return waiting_ranks_json(group, result);
  });
  return std::move(document).finish();
}

}  // namespace nccltap::report
