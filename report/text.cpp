#include "report/text.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/overview.h"
#include "report/sentences/findings.h"
#include "report/tables.h"
#include "report/terminal.h"

namespace nccltap::report {
namespace {

std::string frames_text(const std::vector<std::string>& frames, std::size_t indent,
                        std::size_t most_rows) {
  // Half a table's rows reach through a framework's own frames.
  const std::size_t shown = std::min(frames.size(), std::max<std::size_t>(most_rows / 2, 1));
  const std::string lead(indent, ' ');
  std::string text;
  for (std::size_t index = 0; index < shown; ++index) {
    text += paragraph(frames[index], lead + fmt::format("#{:<3}", index));
  }
  if (shown < frames.size()) {
    text += fmt::format("{}… and {} more: --rows all shows them.\n", lead, frames.size() - shown);
  }
  return text;
}

std::string findings_text(const Report& report, std::size_t most_rows) {
  const analysis::Result& result = report.result;
  // A finding takes about as much room as four rows.
  const std::size_t shown =
      std::min(result.findings.size(), std::max<std::size_t>(most_rows / 4, 1));
  std::string text;
  for (std::size_t index = 0; index < shown; ++index) {
    const analysis::Finding& finding = result.findings[index];
    const std::string number = fmt::format("{}. ", index + 1);
    text += '\n' + paragraph(heading_of(finding) + ". " + summary_of(finding), number);
    for (const Labelled& detail : details_of(finding, report)) {
      text += paragraph(detail.label + ": " + detail.text, std::string(number.size(), ' ') + "- ");
      text += frames_text(detail.frames, number.size() + 4, most_rows);
    }
  }
  if (shown < result.findings.size()) {
    text +=
        fmt::format("\n… and {} more: --rows all shows them.\n", result.findings.size() - shown);
  }
  return text;
}

std::string costs_text(const Report& report) {
  std::string text;
  for (const Labelled& line : costs_of(report.result)) {
    text += paragraph(line.text, fmt::format("  {:<9}", line.label));
  }
  return text.empty() ? text : "\nWhere the time goes\n" + text;
}

std::string coverage_text(const Report& report) {
  std::string text = "\nCoverage\n";
  for (const Labelled& line : coverage_of(report)) {
    text += paragraph(line.text, fmt::format("  {:<9}", line.label));
  }
  for (const std::string& note : notes_of(report)) {
    text += paragraph(note, "  Note     ");
  }
  return text;
}

}  // namespace

std::string text_of(const Report& report, std::size_t most_rows) {
  std::string text = paragraph(title_of(report)) + '\n';
  text += paragraph(report.verdict);
  text += findings_text(report, most_rows);
  text += costs_text(report);
  text += coverage_text(report);
  if (report.runs.size() > 1) {
    text += '\n' + text_of(runs_table(report.runs, report.chosen, most_rows));
  }
  for (const Table& table : tables_of(report.result, most_rows)) {
    text += '\n' + text_of(table);
  }
  return text;
}

}  // namespace nccltap::report
