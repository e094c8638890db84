#include "report/tables.h"

#include <fmt/core.h>

#include <cstdlib>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "report/comm_names.h"
#include "report/operation_tables.h"
#include "report/overview.h"
#include "report/program_tables.h"
#include "report/sentences/health.h"
#include "report/sentences/wording.h"
#include "report/traffic_table.h"

namespace nccltap::report {
namespace {

using analysis::Result;

Cell ranks_cell(std::vector<int> ranks) {
  if (ranks.empty()) {
    return {};
  }
  std::ranges::sort(ranks);
  return {ranges_text(ranks), ranks.front()};
}

std::set<int> ranks_at_fault(const Result& result) {
  std::set<int> ranks;
  for (const analysis::Finding& finding : result.findings) {
    if (blames_its_ranks(finding)) {
      ranks.insert(finding.ranks.begin(), finding.ranks.end());
    }
  }
  return ranks;
}

class TableMaker {
 public:
  TableMaker(const Result& result, std::size_t most_rows)
      : result_(result), most_rows_(most_rows), comm_names_(comm_names_of(result)) {}

  [[nodiscard]] Table health() const;
  [[nodiscard]] Table ranks() const;
  [[nodiscard]] Table times() const { return times_table(result_, most_rows_); }
  [[nodiscard]] Table bandwidths() const { return bandwidth_table(result_, most_rows_); }
  [[nodiscard]] Table start_up() const { return start_up_table(result_, most_rows_); }
  [[nodiscard]] Table all_to_alls() const;
  [[nodiscard]] Table communicators() const;
  [[nodiscard]] Table budgets() const;
  [[nodiscard]] Table steps() const;
  [[nodiscard]] Table traffic() const { return traffic_table(result_.matrix, most_rows_); }
  [[nodiscard]] Table ranges() const { return ranges_table(result_, most_rows_); }
  [[nodiscard]] Table memory() const { return memory_table(result_); }
  [[nodiscard]] Table clocks() const;
  [[nodiscard]] Table settings() const;

 private:
  [[nodiscard]] Cell comm_cell(std::optional<CommId> id) const {
    const auto name = id ? comm_names_.find(*id) : comm_names_.end();
    return text_cell(name != comm_names_.end() ? name->second : "");
  }

  const Result& result_;
  std::size_t most_rows_;
  std::map<CommId, std::string> comm_names_;
};

Table TableMaker::health() const {
  Table table{.id = "health",
              .title = "What the GPUs and ports showed",
              .caption = "Since the job began, whether or not it did harm.",
              .columns = {{"Host", Align::left},
                          {"Rank"},
                          {"GPU or port", Align::left},
                          {"Evidence", Align::left},
                          {"Count"},
                          {"First seen"}}};
  for (const analysis::HealthEvidence& evidence : leading(result_.health, most_rows_, table)) {
    table.rows.push_back(
        {text_cell(evidence.host), index_cell(evidence.rank),
         text_cell(evidence.rank ? evidence.gpu_bus_id : evidence.part),
         text_cell(sign_text(evidence)), evidence.throttling ? Cell{} : count_cell(evidence.count),
         evidence.time_ns ? Cell{time_in_run(result_, *evidence.time_ns), *evidence.time_ns}
                          : Cell{}});
  }
  return table;
}

Table TableMaker::ranks() const {
  Table table{.id = "ranks",
              .title = "Ranks",
              .columns = {{"Rank"},
                          {"Host", Align::left},
                          {"GPU"},
                          {"Pid"},
                          {"Calls"},
                          {"GPU time"},
                          {"Waited"},
                          {"Was last"},
                          {"Caused wait"}}};
  std::vector<analysis::RankSummary> ranks = result_.ranks;
  const std::set<int> at_fault = ranks_at_fault(result_);
  std::ranges::stable_sort(ranks, std::greater{}, [&at_fault](const analysis::RankSummary& rank) {
    return std::pair(at_fault.contains(rank.rank), rank.caused_wait_ns.value_or(0));
  });
  for (const analysis::RankSummary& rank : leading(ranks, most_rows_, table)) {
    table.rows.push_back(
        {index_cell(rank.rank), text_cell(rank.host), index_cell(rank.device), index_cell(rank.pid),
         count_cell(rank.ops), total_cell(rank.gpu_total_ns), duration_cell(rank.wait_ns),
         rank.wait_ns ? count_cell(rank.times_last) : Cell{}, duration_cell(rank.caused_wait_ns)});
  }
  if (!at_fault.empty()) {
    table.caption = "Those at fault come first. ";
  }
  if (std::ranges::any_of(ranks,
                          [](const auto& rank) { return rank.caused_wait_ns.has_value(); })) {
    table.caption +=
        "Caused wait is how long the others' compute stood still, summed over them, in the steps "
        "in which this rank was the slowest.";
  }
  return table;
}

Table TableMaker::all_to_alls() const {
  Table table{.id = "all-to-all",
              .title = "All-to-all",
              .caption = "Grouped sends and receives, each group taken as one call.",
              .columns = {{"Comm", Align::left},
                          {"Ranks"},
                          {"Splits", Align::left},
                          {"Calls"},
                          {"Sent per call"},
                          {"Bytes"},
                          {"Total"},
                          {"Mean"},
                          {"algbw"},
                          {"busbw"},
                          {"Transfer busbw"}}};
  for (const analysis::AllToAllStats& exchange : leading(result_.all_to_alls, most_rows_, table)) {
    table.rows.push_back({comm_cell(exchange.comm), index_cell(exchange.comm_size),
                          text_cell(exchange.uneven ? "uneven" : "even"),
                          count_cell(exchange.calls), bytes_cell(exchange.mean_bytes),
                          bytes_cell(exchange.total_bytes), total_cell(exchange.gpu_total_ns),
                          duration_cell(exchange.mean_ns), number_cell(exchange.algbw_gbs),
                          number_cell(exchange.busbw_gbs),
                          number_cell(exchange.transfer_busbw_gbs)});
  }
  return table;
}

Table TableMaker::communicators() const {
  Table table{.id = "communicators",
              .title = "Communicators",
              .columns = {{"Comm", Align::left},
                          {"Id", Align::left},
                          {"Ranks"},
                          {"Members", Align::left},
                          {"Hosts"},
                          {"Set-up"},
                          {"Teardown"},
                          {"Calls"},
                          {"GPU time"}}};
  // Frameworks make many groups that they never use.
  std::vector<analysis::CommunicatorSummary> communicators = result_.communicators;
  std::ranges::stable_partition(communicators, [](const auto& one) { return one.ops > 0; });
  for (const auto& communicator : leading(communicators, most_rows_, table)) {
    table.rows.push_back(
        {comm_cell(communicator.id), text_cell(name_of_comm(communicator.id)),
         index_cell(communicator.size), ranks_cell(communicator.ranks),
         communicator.hosts.empty() ? Cell{} : count_cell(std::ssize(communicator.hosts)),
         duration_cell(communicator.setup_ns), duration_cell(communicator.teardown_ns),
         count_cell(communicator.ops), total_cell(communicator.gpu_total_ns)});
  }
  return table;
}

Table TableMaker::budgets() const {
  const bool is_bound = result_.budget && result_.budget->is_inferred;
  Table table{.id = "budgets",
              .title = "Exposed time by communicator",
              .caption = std::string("How long a member's compute stands still for it in a step") +
                         (is_bound ? ", at most." : "."),
              .columns = {{"Comm", Align::left}, {"Members", Align::left}, {"Wait"}, {"Transfer"}}};
  std::vector<analysis::CommunicatorSummary> communicators = result_.communicators;
  const auto exposed = [](const analysis::CommunicatorSummary& communicator) {
    const auto budget = communicator.budget.value_or(analysis::CommunicatorBudget());
    return budget.wait_ns + budget.transfer_ns;
  };
  std::erase_if(communicators, [&](const auto& one) { return exposed(one) <= 0; });
  // The step's budget says all there is to say of a single one.
  if (communicators.size() < 2) {
    return table;
  }
  std::ranges::stable_sort(communicators, std::greater{}, exposed);
  // Siblings cost much the same, so a third of the usual rows is enough.
  for (const auto& communicator : leading(communicators, (most_rows_ / 3) + 1, table)) {
    const auto budget = communicator.budget.value_or(analysis::CommunicatorBudget());
    table.rows.push_back({comm_cell(communicator.id), ranks_cell(communicator.ranks),
                          duration_cell(budget.wait_ns), duration_cell(budget.transfer_ns)});
  }
  return table;
}

Table TableMaker::steps() const {
  Table table{.id = "slowest-steps",
              .title = "Slowest steps",
              .caption = "Those that took a tenth longer than the median. A range shows its mean.",
              .columns = {{"Step"}, {"Begins at"}, {"Length"}, {"Communicating"}}};
  if (!result_.steps) {
    return table;
  }
  constexpr std::size_t kSlowest = 5;
  std::vector<analysis::Step> series = result_.steps->series;
  const std::int64_t usual_ns = result_.steps->p50_ns + (result_.steps->p50_ns / 10);
  std::erase_if(series, [usual_ns](const auto& step) { return step.duration_ns <= usual_ns; });
  std::ranges::stable_sort(series, std::greater{}, &analysis::Step::duration_ns);
  series.resize(std::min(series.size(), kSlowest));
  for (const analysis::Step& step : series) {
    Cell number = index_cell(step.first);
    if (step.steps > 1) {
      number.text += fmt::format("-{}", step.first + step.steps - 1);
    }
    table.rows.push_back({number, text_cell(time_in_run(result_, step.start_ns)),
                          duration_cell(step.duration_ns), share_cell(step.communicating_share)});
    table.rows.back()[1].value = static_cast<double>(step.first);
  }
  return table;
}

Table TableMaker::clocks() const {
  Table table{.id = "clocks",
              .title = "Clocks",
              .caption = "Adding the offset to a host's times gives its reference's.",
              .columns = {{"Host", Align::left},
                          {"Ranks"},
                          {"Reference", Align::left},
                          {"Offset"},
                          {"Drift, ppm"},
                          {"Error"},
                          {"Samples"}}};
  const auto was_fitted = [](const analysis::ClockAlignment& clock) { return clock.samples > 0; };
  if (result_.clocks.size() < 2 || std::ranges::none_of(result_.clocks, was_fitted)) {
    return table;
  }
  // Those that could not be aligned come first, then those that were furthest off.
  std::vector<analysis::ClockAlignment> clocks = result_.clocks;
  std::ranges::stable_sort(clocks, std::greater{}, [](const analysis::ClockAlignment& clock) {
    return std::pair(!clock.offset_ns, std::abs(clock.offset_ns.value_or(0)));
  });
  for (const analysis::ClockAlignment& clock : leading(clocks, most_rows_, table)) {
    table.rows.push_back({text_cell(clock.host), count_cell(clock.ranks),
                          text_cell(clock.offset_ns ? clock.reference : "not aligned"),
                          duration_cell(clock.offset_ns), number_cell(clock.drift_ppm),
                          duration_cell(clock.error_ns), count_cell(clock.samples)});
  }
  return table;
}

Table TableMaker::settings() const {
  Table table{.id = "settings",
              .title = "Versions and settings",
              .columns = {{"Name", Align::left}, {"Value", Align::left}, {"Ranks", Align::left}}};
  std::map<std::string, int> values;
  for (const analysis::Setting& setting : result_.settings) {
    ++values[setting.name];
  }
  std::vector<analysis::Setting> settings = result_.settings;
  const auto differs = [&](const analysis::Setting& setting) { return values[setting.name] > 1; };
  std::ranges::stable_partition(settings, differs);
  for (const analysis::Setting& setting : leading(settings, most_rows_, table)) {
    table.rows.push_back({text_cell(setting.name),
                          text_cell(setting.value.empty() ? "(not set)" : setting.value),
                          differs(setting) ? ranks_cell(setting.ranks) : text_cell("all")});
  }
  return table;
}

}  // namespace

std::vector<Table> tables_of(const Result& result, std::size_t most_rows) {
  const TableMaker maker(result, most_rows);
  std::vector<Table> tables;
  for (const auto make :
       {&TableMaker::health, &TableMaker::ranks, &TableMaker::budgets, &TableMaker::times,
        &TableMaker::bandwidths, &TableMaker::all_to_alls, &TableMaker::start_up,
        &TableMaker::communicators, &TableMaker::steps, &TableMaker::ranges, &TableMaker::memory,
        &TableMaker::traffic, &TableMaker::clocks, &TableMaker::settings}) {
    Table table = std::invoke(make, maker);
    if (!table.rows.empty()) {
      table.drop_empty_columns();
      tables.push_back(std::move(table));
    }
  }
  return tables;
}

}  // namespace nccltap::report
