#include "report/json.h"

#include <cstddef>
#include <functional>
#include <utility>

#include "report/charts_json.h"
#include "report/comm_names.h"
#include "report/costs_json.h"
#include "report/findings_json.h"
#include "report/flame.h"
#include "report/json_document.h"
#include "report/overview.h"
#include "report/sentences/changes.h"

namespace nccltap::report {
namespace {

constexpr int kSchema = 1;

Json coverage_json(const analysis::Coverage& coverage) {
  return {{"ranks_found", coverage.ranks_found},
          {"ranks_expected", coverage.ranks_expected},
          {"ops", coverage.ops},
          {"timed", coverage.timed},
          {"captured", coverage.captured},
          {"dropped", coverage.dropped},
          {"issued", coverage.ops + coverage.dropped},
          {"paused_ranks", coverage.paused_ranks},
          {"paused_ns", coverage.paused_ns},
          {"replayed", coverage.replayed},
          {"unfinished", coverage.unfinished},
          {"with_wait", coverage.with_wait},
          {"setup_calls", coverage.setup_calls},
          {"errors", coverage.errors},
          {"missing_ranks", coverage.missing_ranks},
          {"processes", coverage.processes},
          {"hosts", coverage.hosts},
          {"start_ns", or_null(coverage.start_ns)},
          {"duration_ns", or_null(coverage.duration_ns)},
          {"timing", or_null(coverage.timing)},
          {"sample", coverage.sample},
          {"least_lateness_ns", or_null(coverage.least_lateness_ns)},
          {"ranks_with_gpu_health", coverage.ranks_with_gpu_health},
          {"hosts_with_port_health", coverage.hosts_with_port_health}};
}

// For one of the functions here that needs the report's stacks.
template <typename ToJson>
auto within(const Report& report, ToJson to_json) {
  return [&report, to_json](const auto& item) { return to_json(item, report); };
}

Json note_json(const NoteText& note) {
  return {{"kind", note.kind}, {"text", note.text}};
}

Json runs_json(const Report& report) {
  Json list = Json::array();
  for (const analysis::Run& run : report.runs) {
    list.push_back({{"run", list.size() + 1},
                    {"start_ns", or_null(run.start_ns)},
                    {"end_ns", or_null(run.end_ns)},
                    {"ranks_found", run.ranks_found},
                    {"ranks_expected", run.ranks_expected},
                    {"hosts", run.hosts},
                    {"program", or_null(run.program)},
                    {"job", or_null(run.job)}});
  }
  return list;
}

Json rank_json(const analysis::RankSummary& rank) {
  return {{"rank", rank.rank},
          {"host", or_null(rank.host)},
          {"pid", or_null(rank.pid)},
          {"device", or_null(rank.device)},
          {"gpu", or_null(rank.gpu)},
          {"gpu_uuid", or_null(rank.gpu_uuid)},
          {"gpu_bus_id", or_null(rank.gpu_bus_id)},
          {"exited", rank.exited},
          {"ops", rank.ops},
          {"gpu_total_ns", rank.gpu_total_ns},
          {"wait_ns", or_null(rank.wait_ns)},
          {"times_last", rank.times_last},
          {"caused_wait_ns", or_null(rank.caused_wait_ns)}};
}

Json operation_json(const analysis::OperationStats& operation) {
  const auto time = [&operation](std::int64_t analysis::TimeStats::*field) {
    return operation.time ? Json(*operation.time.*field) : Json();
  };
  return {{"comm", comm_json(operation.comm)},
          {"op", operation.op},
          {"bytes", or_null(operation.bytes)},
          {"calls", operation.calls},
          {"gpu_total_ns", operation.gpu_total_ns},
          {"min_ns", time(&analysis::TimeStats::min_ns)},
          {"mean_ns", time(&analysis::TimeStats::mean_ns)},
          {"p50_ns", time(&analysis::TimeStats::p50_ns)},
          {"p99_ns", time(&analysis::TimeStats::p99_ns)},
          {"max_ns", time(&analysis::TimeStats::max_ns)},
          {"kind", name_of(operation.kind)},
          {"comm_size", or_null(operation.comm_size)},
          {"max_bytes", or_null(operation.max_bytes)},
          {"total_bytes", operation.total_bytes},
          {"timed", operation.timed},
          {"host_mean_ns", or_null(operation.host_mean_ns)},
          {"share_of_run", or_null(operation.share_of_run)},
          {"start_up_calls", operation.calls - operation.steady.calls},
          {"steady_mean_ns", or_null(operation.steady.mean_ns)},
          {"steady_share", or_null(operation.steady.share)},
          {"exposed_share", or_null(operation.steady.exposed_share)},
          {"algbw_gbs", or_null(operation.algbw_gbs)},
          {"busbw_gbs", or_null(operation.busbw_gbs)},
          {"with_wait", operation.with_wait},
          {"wait_mean_ns", or_null(operation.wait_mean_ns)},
          {"transfer_mean_ns", or_null(operation.transfer_mean_ns)},
          {"transfer_busbw_gbs", or_null(operation.transfer_busbw_gbs)}};
}

Json communicator_json(const analysis::CommunicatorSummary& communicator,
                       const std::string& label) {
  return {{"comm", comm_json(communicator.id)},
          {"name", or_null(communicator.name)},
          {"label", label},
          {"size", or_null(communicator.size)},
          {"ranks", communicator.ranks},
          {"hosts", communicator.hosts},
          {"created_by", or_null(communicator.created_by)},
          {"setup_ns", or_null(communicator.setup_ns)},
          {"teardown_ns", or_null(communicator.teardown_ns)},
          {"ops", communicator.ops},
          {"gpu_total_ns", communicator.gpu_total_ns},
          {"wait_total_ns", or_null(communicator.wait_total_ns)},
          {"transfer_total_ns", or_null(communicator.transfer_total_ns)},
          {"budget", budget_json(communicator.budget)}};
}

Json all_to_all_json(const analysis::AllToAllStats& exchange) {
  return {{"comm", comm_json(exchange.comm)},
          {"comm_size", or_null(exchange.comm_size)},
          {"calls", exchange.calls},
          {"timed", exchange.timed},
          {"total_bytes", exchange.total_bytes},
          {"mean_bytes", exchange.mean_bytes},
          {"uneven", exchange.uneven},
          {"gpu_total_ns", exchange.gpu_total_ns},
          {"mean_ns", or_null(exchange.mean_ns)},
          {"algbw_gbs", or_null(exchange.algbw_gbs)},
          {"busbw_gbs", or_null(exchange.busbw_gbs)},
          {"transfer_mean_ns", or_null(exchange.transfer_mean_ns)},
          {"transfer_busbw_gbs", or_null(exchange.transfer_busbw_gbs)}};
}

Json clock_json(const analysis::ClockAlignment& clock) {
  return {{"host", clock.host},
          {"ranks", clock.ranks},
          {"reference", clock.reference},
          {"offset_ns", or_null(clock.offset_ns)},
          {"drift_ppm", or_null(clock.drift_ppm)},
          {"error_ns", or_null(clock.error_ns)},
          {"samples", clock.samples}};
}

Json setting_json(const analysis::Setting& setting) {
  return {{"name", setting.name}, {"value", or_null(setting.value)}, {"ranks", setting.ranks}};
}

Json range_json(const analysis::RangeStats& range) {
  return {{"range", range.path},
          {"category", or_null(std::string(name_of(range.category)))},
          {"processes", range.processes},
          {"calls", range.calls},
          {"total_ns", range.calls > 0 ? Json(range.total_ns) : Json()},
          {"mean_ns", or_null(range.mean_ns)},
          {"min_ns", or_null(range.min_ns)},
          {"max_ns", or_null(range.max_ns)},
          {"share_of_run", or_null(range.share_of_run)},
          {"ops", range.ops},
          {"gpu_total_ns", range.gpu_total_ns}};
}

Json memory_json(const analysis::MemoryPeak& peak) {
  return {{"measure", peak.measure},
          {"peak_bytes", peak.bytes},
          {"rank", peak.rank},
          {"host", or_null(peak.host)},
          {"device", or_null(peak.device)},
          {"least_peak_bytes", peak.least_bytes}};
}

Json compared_run_json(const Report& report) {
  return {{"run", report.chosen + 1},         {"gpus", gpu_models(report.result)},
          {"verdict", report.verdict.text()}, {"coverage", coverage_json(report.result.coverage)},
          {"budget", budget_json(report)},    {"losses", losses_json(report)}};
}

Json side_json(const std::optional<analysis::OperationSide>& side) {
  if (!side) {
    return {};
  }
  return {{"calls", side->calls},
          {"gpu_total_ns", side->gpu_total_ns},
          {"mean_ns", or_null(side->mean_ns)},
          {"p50_ns", or_null(side->p50_ns)},
          {"wait_mean_ns", or_null(side->wait_mean_ns)},
          {"transfer_mean_ns", or_null(side->transfer_mean_ns)}};
}

Json operation_change_json(const analysis::OperationChange& change) {
  return {{"op", change.op},
          {"comm_size", or_null(change.comm_size)},
          {"bytes", or_null(change.bytes)},
          {"before", side_json(change.before)},
          {"after", side_json(change.after)},
          {"ratio", or_null(change.ratio)},
          {"notable", change.notable}};
}

template <typename Change>
Json change_json(const Change& change) {
  return {
      {"name", change.name}, {"before", or_null(change.before)}, {"after", or_null(change.after)}};
}

}  // namespace

std::string json_of(const Report& report) {
  JsonDocument document;
  const analysis::Result& result = report.result;
  document.add("schema", kSchema);
  document.add("version", version());
  document.add("gpus", gpu_models(result));
  document.add("verdict", report.verdict.text());
  document.add("coverage", coverage_json(result.coverage));
  document.add_list("findings", result.findings, within(report, finding_json));
  document.add("budget", budget_json(report));
  document.add_list("losses", losses_json(report), std::identity{});
  document.add_list("health", result.health,
                    [](const auto& one) { return health_json(one, nullptr); });
  document.add_list("notes", analysis_notes_of(report), note_json);
  document.add("unusable_files", report.unusable_files);
  document.add("run", report.chosen + 1);
  document.add_list("runs", runs_json(report), std::identity{});
  document.add_list("operations", result.operations, operation_json);
  document.add_list("ranks", result.ranks, rank_json);
  document.add_list("communicators", result.communicators,
                    [names = comm_names_of(result)](const auto& comm) {
                      return communicator_json(comm, names.at(comm.id));
                    });
  document.add_list("all_to_alls", result.all_to_alls, all_to_all_json);
  document.add_list("clocks", result.clocks, clock_json);
  document.add_list("settings", result.settings, setting_json);
  document.add_list("ranges", result.ranges, range_json);
  document.add_list("memory", result.memory, memory_json);
  document.add_list("flame", flame_of(report), flame_box_json);
  document.add("steps", steps_json(result.steps));
  document.add("matrix", matrix_json(result.matrix));
  document.add("lateness", lateness_json(result.lateness));
  return std::move(document).finish();
}

std::string json_of(const analysis::Difference& difference, const Report& before,
                    const Report& after) {
  JsonDocument document;
  document.add("schema", kSchema);
  document.add("version", version());
  document.add("before", compared_run_json(before));
  document.add("after", compared_run_json(after));
  document.add("summary", summary_of(difference, before.result, after.result));
  document.add_list("new_findings", difference.new_findings, within(after, finding_json));
  document.add_list("gone_findings", difference.gone_findings, within(before, finding_json));
  document.add_list("kept_findings", difference.kept_findings, kept_finding_json);
  document.add_list("figures", difference.figures, change_json<analysis::FigureChange>);
  document.add_list("operations", difference.operations, operation_change_json);
  document.add_list("settings", difference.settings, change_json<analysis::SettingChange>);
  return std::move(document).finish();
}

}  // namespace nccltap::report
