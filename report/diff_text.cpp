#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "report/overview.h"
#include "report/sentences/changes.h"
#include "report/sentences/findings.h"
#include "report/sentences/wording.h"
#include "report/tables.h"
#include "report/terminal.h"
#include "report/text.h"

namespace nccltap::report {
namespace {

using analysis::Difference;
using analysis::OperationSide;

Cell change_cell(std::optional<double> before, std::optional<double> after) {
  if (!before || !after || *before == 0) {
    return {};
  }
  const double change = (*after / *before) - 1;
  if (std::abs(change) < 0.0005) {
    return text_cell("same");
  }
  if (*after >= 10 * *before && change > 0) {
    return text_cell(number_text(*after / *before) + " times");
  }
  return text_cell((change > 0 ? "+" : "") + percent_text(change));
}

// A figure's name ends in its unit.
Cell figure_cell(std::string_view name, std::optional<double> value) {
  if (name.ends_with("_ns")) {
    return duration_cell(value);
  }
  if (name.ends_with("_share")) {
    return share_cell(value);
  }
  if (value && name.ends_with("bytes")) {
    return bytes_cell(std::llround(*value));
  }
  return value && *value >= 1000 ? count_cell(std::llround(*value)) : number_cell(value);
}

std::string figure_label(std::string name) {
  if (name.ends_with("_ns")) {
    name.erase(name.rfind('_'));
  } else if (name.ends_with("_gbs")) {
    name.replace(name.rfind('_'), std::string::npos, ", GB/s");
  }
  if (name.starts_with("gpu_")) {
    name.replace(0, name.find('_'), "GPU");
  }
  std::ranges::replace(name, '_', ' ');
  return capitalised(name);
}

Table figures_table(const Difference& difference) {
  Table table{.title = "The whole run",
              .columns = {{"Figure", Align::left}, {"A"}, {"B"}, {"Change"}}};
  for (const analysis::FigureChange& figure : difference.figures) {
    table.rows.push_back(
        {text_cell(figure_label(figure.name)), figure_cell(figure.name, figure.before),
         figure_cell(figure.name, figure.after), change_cell(figure.before, figure.after)});
  }
  return table;
}

Cell pair_cell(const Cell& before, const Cell& after) {
  if (before.text == after.text) {
    return before;
  }
  const auto shown = [](const Cell& cell) { return cell.text.empty() ? "-" : cell.text; };
  return text_cell(shown(before) + " → " + shown(after));
}

Table operations_table(const Difference& difference, std::size_t most_rows) {
  Table table{.title = "Operations",
              .caption = "Means per call, from A to B. The changes that matter most come first.",
              .columns = {{"Operation", Align::left},
                          {"Ranks"},
                          {"Size"},
                          {"Calls"},
                          {"Time"},
                          {"Change"},
                          {"Wait"},
                          {"Transfer"}}};
  for (const auto& operation : leading(difference.operations, most_rows, table)) {
    // An operation that only one run has shows that run's figures alone.
    const OperationSide before =
        operation.before.value_or(operation.after.value_or(OperationSide{}));
    const OperationSide after = operation.after.value_or(before);
    const auto durations = [&](std::optional<std::int64_t> OperationSide::*field) {
      return pair_cell(duration_cell(before.*field), duration_cell(after.*field));
    };
    Cell change = change_cell(before.mean_ns, after.mean_ns);
    if (!operation.before || !operation.after) {
      change = text_cell(operation.after ? "new" : "gone");
    }
    table.rows.push_back(
        {text_cell(operation.op), index_cell(operation.comm_size), bytes_cell(operation.bytes),
         pair_cell(count_cell(before.calls), count_cell(after.calls)),
         durations(&OperationSide::mean_ns), change, durations(&OperationSide::wait_mean_ns),
         durations(&OperationSide::transfer_mean_ns)});
  }
  return table;
}

Table settings_table(const Difference& difference, std::size_t most_rows) {
  Table table{.title = "Versions and settings that changed",
              .columns = {{"Name", Align::left}, {"A", Align::left}, {"B", Align::left}}};
  const auto value_cell = [](const std::string& value) {
    return text_cell(value.empty() ? "(not set)" : value);
  };
  for (const analysis::SettingChange& setting : leading(difference.settings, most_rows, table)) {
    table.rows.push_back(
        {text_cell(setting.name), value_cell(setting.before), value_cell(setting.after)});
  }
  return table;
}

std::string findings_text(std::string_view title, const std::vector<analysis::Finding>& findings,
                          std::size_t most_rows) {
  if (findings.empty()) {
    return {};
  }
  std::string text = fmt::format("\n{}\n", title);
  for (std::size_t index = 0; index < std::min(findings.size(), most_rows); ++index) {
    text += paragraph(heading_of(findings[index]) + ". " + summary_of(findings[index]), "  - ");
  }
  if (findings.size() > most_rows) {
    text += fmt::format("  … and {} more: --rows all shows them.\n", findings.size() - most_rows);
  }
  return text;
}

}  // namespace

std::string text_of(const Difference& difference, const Report& before, const Report& after,
                    std::size_t most_rows) {
  std::string text = paragraph(title_of(before), "A  ") + paragraph(title_of(after), "B  ") + '\n';
  for (const std::string& sentence : summary_of(difference, before.result, after.result)) {
    text += paragraph(sentence);
  }
  text += findings_text("Found only in B", difference.new_findings, most_rows);
  text += findings_text("Found only in A", difference.gone_findings, most_rows);
  for (Table table : {figures_table(difference), operations_table(difference, most_rows),
                      settings_table(difference, most_rows)}) {
    if (!table.rows.empty()) {
      table.drop_empty_columns();
      text += '\n' + text_of(table);
    }
  }
  return text;
}

}  // namespace nccltap::report
