#include "report/html.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string_view>

#include "report/json.h"
#include "report/overview.h"
#include "report/page_files.h"
#include "report/sentences/costs.h"
#include "report/sentences/findings.h"
#include "report/tables.h"
#include "report/terminal.h"

namespace nccltap::report {
namespace {

constexpr std::size_t kMostRows = 5000;
constexpr std::size_t kMostFindings = 50;
constexpr std::size_t kLongestCell = 200;

// Every text that came from the job goes through here.
std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : printable(text)) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return html;
}

// In JSON `<` occurs only inside strings, where it could end the script element.
std::string safe_in_script(std::string_view json) {
  std::string safe;
  for (const char letter : json) {
    safe += letter == '<' ? "\\u003c" : std::string(1, letter);
  }
  return safe;
}

std::string frames_html(const std::vector<std::string>& frames) {
  std::string html;
  for (const std::string& frame : frames) {
    html += fmt::format("<li>{}</li>", escaped(frame));
  }
  return html.empty() ? html : R"(<ol class="stack" start="0">)" + html + "</ol>";
}

std::string list_html(const std::vector<Labelled>& lines) {
  std::string html = "<dl>";
  for (const Labelled& line : lines) {
    html += fmt::format("<dt>{}</dt><dd>{}{}</dd>\n", escaped(line.label), escaped(line.text),
                        frames_html(line.frames));
  }
  return html + "</dl>";
}

std::string findings_html(const Report& report) {
  const analysis::Result& result = report.result;
  std::string html;
  for (std::size_t index = 0; index < std::min(result.findings.size(), kMostFindings); ++index) {
    const analysis::Finding& finding = result.findings[index];
    html += fmt::format("<article class=\"finding {}\"><h3>{}</h3><p>{}</p>{}</article>\n",
                        name_of(finding.kind), heading_of(finding), escaped(summary_of(finding)),
                        list_html(details_of(finding, report)));
  }
  if (result.findings.size() > kMostFindings) {
    html += fmt::format("<p>And {} more, which <code>--json</code> lists.</p>\n",
                        result.findings.size() - kMostFindings);
  }
  return html;
}

std::string costs_html(const Report& report) {
  const std::vector<Labelled> lines = costs_of(report.result);
  return lines.empty() ? ""
                       : R"(<section id="costs"><h2>Where the time goes</h2>)" + list_html(lines) +
                             "</section>";
}

// The class that colours the verdict.
std::string state_of(const analysis::Result& result) {
  if (!result.findings.empty() || grave_loss_of(result) != nullptr) {
    return "found";
  }
  return result.budget ? "clear" : "unknown";
}

std::string coverage_html(const Report& report) {
  std::vector<Labelled> lines = coverage_of(report);
  for (const std::string& note : notes_of(report)) {
    lines.push_back({"Note", note});
  }
  return list_html(lines);
}

std::string cell_html(const Cell& cell, const Column& column) {
  const std::string_view kind = column.align == Align::left ? " class=\"text\"" : "";
  const std::string value = cell.value ? fmt::format(" data-value=\"{}\"", *cell.value) : "";
  return fmt::format("<td{}{}>{}</td>", kind, value,
                     escaped(shortened(printable(cell.text), kLongestCell)));
}

std::string table_html(const Table& table) {
  std::string html =
      fmt::format(R"(<section id="{}" class="table"><h2>{}</h2><p class="caption">{})", table.id,
                  escaped(table.title), escaped(table.caption));
  if (table.rows_left_out > 0) {
    html += fmt::format(" This page leaves out {} more rows, which <code>--json</code> has.",
                        grouped_digits(static_cast<std::int64_t>(table.rows_left_out)));
  }
  html += "</p><div class=\"scroll\"><table><thead><tr>";
  for (const Column& column : table.columns) {
    html +=
        fmt::format("<th{}><button>{}</button></th>",
                    column.align == Align::left ? " class=\"text\"" : "", escaped(column.heading));
  }
  html += "</tr></thead><tbody>";
  for (const std::vector<Cell>& row : table.rows) {
    html += "<tr>";
    for (std::size_t index = 0; index < row.size(); ++index) {
      html += cell_html(row[index], table.columns[index]);
    }
    html += "</tr>\n";
  }
  return html + "</tbody></table></div></section>\n";
}

std::string tables_html(const Report& report) {
  std::string html;
  if (report.runs.size() > 1) {
    html += table_html(runs_table(report.runs, report.chosen, kMostRows));
  }
  for (const Table& table : tables_of(report.result, kMostRows)) {
    html += table_html(table);
  }
  return html;
}

// Replaces each `{{name}}`. It reads only the template, so a job's name cannot be a placeholder.
std::string filled(std::string_view page, const std::map<std::string_view, std::string>& parts) {
  std::string html;
  for (std::size_t open = page.find("{{"); open != std::string_view::npos; open = page.find("{{")) {
    const std::size_t close = page.find("}}", open);
    html += page.substr(0, open);
    html += parts.at(page.substr(open + 2, close - open - 2));
    page.remove_prefix(close + 2);
  }
  return html.append(page);
}

}  // namespace

std::string html_of(const Report& report) {
  return filled(page_html(), {{"title", escaped(title_of(report))},
                              {"state", state_of(report.result)},
                              {"verdict", escaped(report.verdict)},
                              {"findings", findings_html(report)},
                              {"costs", costs_html(report)},
                              {"coverage", coverage_html(report)},
                              {"tables", tables_html(report)},
                              {"version", std::string(version())},
                              {"data", safe_in_script(chart_json_of(report))},
                              {"style", std::string(page_css())},
                              {"script", std::string(page_js())}});
}

}  // namespace nccltap::report
