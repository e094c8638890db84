#include "report/budget_bar.h"

#include <array>
#include <cmath>
#include <cstddef>

#include "report/sentences/costs.h"
#include "report/terminal.h"

namespace nccltap::report {

std::string budget_bar(const analysis::Steps& steps, const std::optional<analysis::Budget>& budget,
                       Palette palette) {
  std::string text = palette(Style::heading, paragraph(step_text(steps, budget)));
  if (!budget) {
    return text;
  }
  constexpr double kCells = 75;
  // They differ without colour too.
  constexpr std::array kBlocks{"█", "░", "▒"};
  constexpr std::array kStyles{Style::work, Style::wait, Style::transfer};
  const std::array<BudgetPart, 3> parts = parts_of(*budget);
  std::string bar = "  ";
  std::string legend;
  double share = 0;
  long cells = 0;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    std::string blocks;
    for (share += parts[index].share; cells < std::lround(share * kCells); ++cells) {
      blocks += kBlocks[index];
    }
    bar += palette(kStyles[index], blocks);
    legend += "  " + palette(kStyles[index], kBlocks[index]) + ' ' + parts[index].text;
  }
  text += bar + '\n' + legend + '\n';
  for (const std::string& remark : remarks_on(*budget)) {
    text += paragraph(remark, "  ");
  }
  return text;
}

}  // namespace nccltap::report
