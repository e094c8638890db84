#include "report/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "report/budget_bar.h"
#include "report/key_operations.h"
#include "report/overview.h"
#include "report/sentences/costs.h"
#include "report/sentences/findings.h"
#include "report/sentences/wording.h"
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

Style style_of(Verdict::Tone tone) {
  constexpr std::array kByTone{Style::good, Style::heading, Style::costly, Style::failed};
  return kByTone.at(static_cast<std::size_t>(tone));
}

std::ptrdiff_t lines_in(std::string_view text) {
  return std::ranges::count(text, '\n');
}

std::string opening_text(const Report& report, Palette palette) {
  const analysis::Coverage& coverage = report.result.coverage;
  const std::string extent =
      grouped_digits(coverage.ops) + (coverage.ops == 1 ? " call" : " calls") +
      (coverage.duration_ns ? " in " + duration_text(*coverage.duration_ns) : "");
  std::string text = palette(Style::faint, paragraph(title_of(report) + ", " + extent)) + '\n';
  text += palette(style_of(report.verdict.tone), paragraph(report.verdict.headline));
  if (!report.verdict.rest.empty()) {
    text += paragraph(std::string_view(report.verdict.rest).substr(1));
  }
  if (report.result.steps && shows_pace(report.result)) {
    text += '\n' + budget_bar(*report.result.steps, report.result.budget, palette);
  }
  return text;
}

std::string findings_text(const Report& report, std::size_t most_rows, Palette palette) {
  const analysis::Result& result = report.result;
  // A finding takes about as much room as four rows.
  const std::size_t shown =
      std::min(result.findings.size(), std::max<std::size_t>(most_rows / 4, 1));
  std::string text;
  for (std::size_t index = 0; index < shown; ++index) {
    const analysis::Finding& finding = result.findings[index];
    const std::string number = fmt::format("{}. ", index + 1);
    const std::string heading = number + heading_of(finding) + '.';
    const Style style = is_failure(finding) ? Style::failed : Style::costly;
    text += '\n' + paragraph(heading_of(finding) + ". " + summary_of(finding), number)
                       .replace(0, heading.size(), palette(style, heading));
    for (const Labelled& detail : details_of(finding, report)) {
      text += paragraph(detail.label + ": " + detail.text, std::string(number.size(), ' ') + "- ");
      text += palette(Style::faint, frames_text(detail.frames, number.size() + 4, most_rows));
    }
  }
  if (shown < result.findings.size()) {
    text +=
        fmt::format("\n… and {} more: --rows all shows them.\n", result.findings.size() - shown);
  }
  return text;
}

std::string loss_text(const analysis::Loss& loss, bool with_advice) {
  return paragraph(capitalised(label_of(loss)) + ". " + summary_of(loss) +
                       (with_advice ? ' ' + advice_of(loss) : ""),
                   fmt::format("  {:>4}  ", percent_text(loss.cost.share)));
}

std::string losses_heading(Palette palette) {
  return '\n' + palette(Style::heading, "Losses with no rank at fault\n");
}

std::string coverage_text(const Report& report, Palette palette) {
  std::string text = '\n' + palette(Style::heading, "Coverage\n");
  for (const Labelled& line : coverage_of(report)) {
    text += paragraph(line.text, fmt::format("  {:<9}", line.label));
  }
  for (const std::string& note : notes_of(report)) {
    text += paragraph(note, "  Note     ");
  }
  return text;
}

// Appends each part that fits in the lines that are left, and returns how many did not.
std::int64_t append_fitting(std::span<const std::string> parts, std::ptrdiff_t& room,
                            std::string& text) {
  std::size_t shown = 0;
  for (; shown < parts.size() && lines_in(parts[shown]) <= room; ++shown) {
    room -= lines_in(parts[shown]);
    text += parts[shown];
  }
  return static_cast<std::int64_t>(parts.size() - shown);
}

// What the summary left out, and how to get it.
std::string closing_text(const analysis::Result& result, std::int64_t losses, std::int64_t notes) {
  std::int64_t start_up_calls = 0;
  for (const analysis::OperationStats& operation : result.operations) {
    start_up_calls += operation.is_start_up() ? operation.calls : 0;
  }
  std::vector<std::string> more{"all tables"};
  if (start_up_calls > 0) {
    more.push_back(count_text(start_up_calls, "start-up call"));
  }
  if (losses > 0) {
    more.push_back(std::to_string(losses) + (losses == 1 ? " more loss" : " more losses"));
  }
  if (notes > 0) {
    more.push_back(count_text(notes, "more note"));
  }
  return paragraph("nccltap report --tables adds " + list_text(more) +
                   (result.step_views.empty() ? "; --html FILE writes a page."
                                              : "; --html FILE draws a timeline."));
}

}  // namespace

std::string summary_text_of(const Report& report, Palette palette) {
  constexpr std::ptrdiff_t kMostLines = 30;
  constexpr std::ptrdiff_t kLeastOperations = 2;
  constexpr std::ptrdiff_t kMostOperations = 5;
  // Of the table: a gap, its title and its headings. Of the end: a gap, and up to two lines.
  constexpr std::ptrdiff_t kFixedLines = 6;
  const analysis::Result& result = report.result;
  std::string text = opening_text(report, palette);
  // Findings take what room they need, besides.
  std::ptrdiff_t room = kMostLines - kFixedLines - kLeastOperations - lines_in(text);
  text += findings_text(report, kDefaultRows, palette);

  std::vector<std::string> losses;
  losses.reserve(result.losses.size());
  for (const analysis::Loss& loss : result.losses) {
    losses.push_back((losses.empty() ? losses_heading(palette) : "") +
                     loss_text(loss, losses.empty()));
  }
  // Beside a failure, what slowed the job can wait.
  const bool has_failed = report.verdict.tone == Verdict::Tone::failed;
  const std::int64_t losses_left =
      has_failed ? std::ssize(losses) : append_fitting(losses, room, text);

  std::vector<std::string> notes = notes_of(report);
  if (report.runs.size() > 1) {
    notes.insert(notes.begin(), runs_text(report.runs.size(), report.chosen));
  }
  std::ranges::transform(notes, notes.begin(),
                         [](const std::string& note) { return paragraph(note, "Note: "); });
  std::string ending;
  const std::int64_t notes_left = append_fitting(notes, room, ending);

  const Table operations = key_operations_table(
      result, static_cast<std::size_t>(
                  std::clamp(kLeastOperations + room, kLeastOperations, kMostOperations)));
  if (!operations.rows.empty() && !has_failed) {
    text += '\n' + text_of(operations, palette);
  }
  return text + '\n' + ending +
         palette(Style::faint, closing_text(result, losses_left, notes_left));
}

std::string full_text_of(const Report& report, std::size_t most_rows, Palette palette) {
  std::string text = opening_text(report, palette) + findings_text(report, most_rows, palette);
  text += report.result.losses.empty() ? "" : losses_heading(palette);
  for (const analysis::Loss& loss : report.result.losses) {
    text += loss_text(loss, true);
  }
  text += coverage_text(report, palette);
  if (report.runs.size() > 1) {
    text += '\n' + text_of(runs_table(report.runs, report.chosen, most_rows), palette);
  }
  for (const Table& table : tables_of(report.result, most_rows)) {
    text += '\n' + text_of(table, palette);
  }
  return text;
}

}  // namespace nccltap::report
