#include "report/html.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "report/charts_json.h"
#include "report/overview.h"
#include "report/page_files.h"
#include "report/sentences/costs.h"
#include "report/sentences/findings.h"
#include "report/sentences/wording.h"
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

// The same for a sentence, which sets code between backticks.
std::string prose_html(std::string_view sentence) {
  std::string html = escaped(sentence);
  for (std::size_t open = html.find('`'); open != std::string::npos; open = html.find('`', open)) {
    const std::size_t close = html.find('`', open + 1);
    if (close == std::string::npos) {
      break;
    }
    html.replace(close, 1, "</code>").replace(open, 1, "<code>");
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
    html += fmt::format("<dt>{}</dt><dd>{}{}</dd>\n", escaped(line.label), prose_html(line.text),
                        frames_html(line.frames));
  }
  return html + "</dl>";
}

// To where the page draws it, if it does.
std::string link_html(const analysis::Result& result, std::size_t finding) {
  const auto view = std::ranges::find(result.step_views, finding, &analysis::StepView::finding);
  if (view != result.step_views.end()) {
    return fmt::format(R"(<a href="#timeline" data-view="{}">Show its step</a>)",
                       view - result.step_views.begin());
  }
  const bool is_drawn = is_failure(result.findings[finding]) && !result.wait_chain.empty();
  return is_drawn ? R"(<a href="#hang">Show who waits for whom</a>)" : "";
}

std::string findings_html(const Report& report) {
  const analysis::Result& result = report.result;
  std::string html;
  for (std::size_t index = 0; index < std::min(result.findings.size(), kMostFindings); ++index) {
    const analysis::Finding& finding = result.findings[index];
    html +=
        fmt::format("<article class=\"finding {}\"><h3>{}. {} {}</h3><p>{}</p>{}</article>\n",
                    name_of(finding.kind), index + 1, heading_of(finding), link_html(result, index),
                    prose_html(summary_of(finding)), list_html(details_of(finding, report)));
  }
  if (result.findings.size() > kMostFindings) {
    html += fmt::format("<p>And {} more, which <code>--json</code> lists.</p>\n",
                        result.findings.size() - kMostFindings);
  }
  return html.empty() ? html : R"(<section id="findings"><h2>Findings</h2>)" + html + "</section>";
}

std::string budget_html(const analysis::Result& result) {
  if (!result.steps || !shows_pace(result)) {
    return "";
  }
  const std::string heading = "<h2>" + escaped(step_text(*result.steps, result.budget)) + "</h2>";
  std::string bar;
  std::string legend;
  std::string remarks;
  if (result.budget) {
    for (const BudgetPart& part : parts_of(*result.budget)) {
      bar += fmt::format(R"(<div class="{}" style="width: {:.2f}%"></div>)", part.id,
                         100 * part.share);
      legend += fmt::format(R"(<span><span class="swatch {}"></span>{}</span>)", part.id,
                            escaped(part.text));
    }
    for (const std::string& remark : remarks_on(*result.budget)) {
      remarks += R"(<p class="caption">)" + prose_html(remark) + "</p>";
    }
    bar = fmt::format(R"(<div class="bar">{}</div><div class="legend">{}</div>)", bar, legend);
  }
  return R"(<div id="budget">)" + heading + bar + remarks + "</div>";
}

std::string losses_html(const analysis::Result& result) {
  std::vector<Labelled> lines;
  lines.reserve(result.losses.size());
  for (const analysis::Loss& loss : result.losses) {
    lines.push_back({percent_text(loss.cost.share) + ", " + label_of(loss),
                     summary_of(loss) + ' ' + advice_of(loss)});
  }
  return lines.empty() ? ""
                       : R"(<section id="losses"><h2>Losses with no rank at fault</h2>)" +
                             list_html(lines) + "</section>";
}

// The class that colours the verdict.
std::string tone_of(const Verdict& verdict) {
  constexpr std::array kByTone{"good", "unsure", "costly", "failed"};
  return kByTone.at(static_cast<std::size_t>(verdict.tone));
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
                              {"tone", tone_of(report.verdict)},
                              {"headline", prose_html(report.verdict.headline)},
                              {"limits", escaped(report.verdict.rest)},
                              {"budget", budget_html(report.result)},
                              {"findings", findings_html(report)},
                              {"losses", losses_html(report.result)},
                              {"coverage", coverage_html(report)},
                              {"tables", tables_html(report)},
                              {"version", std::string(version())},
                              {"data", safe_in_script(page_json_of(report))},
                              {"style", std::string(page_css())},
                              {"library", std::string(page_library())},
                              {"script", std::string(page_js())}});
}

}  // namespace nccltap::report
