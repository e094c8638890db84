#include "exporters/merged/folded.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "analysis/tables/call_sites.h"
#include "console/console.h"
#include "report/flame.h"
#include "report/name_frames.h"

namespace nccltap {
namespace {

constexpr std::size_t kMostSites = 1'000'000;

// Selecting by rank alone needs nothing from the other ranks, and so one reading of the rows.
void visit_each_process(const analysis::Run& run, const Selection& selection,
                        const analysis::RowVisitor& visit) {
  ProgressBar progress("Exporting");
  double done = 0;
  for (RowSource* source : run.sources) {
    if (selection.has_a_rank_of(source->process())) {
      source->rewind();
      while (const Row* row = source->next()) {
        visit(source->process(), *row, {});
      }
    }
    progress.show(++done / static_cast<double>(run.sources.size()));
  }
}

}  // namespace

void write_folded(const Input& input, std::size_t run, const Selection& selection,
                  OutputFile& file) {
  const std::int64_t start_ns =
      selection.has_times() ? input.analyse(run).result.coverage.start_ns.value_or(0) : 0;
  const RowFilter filter(selection, input.runs()[run], start_ns);
  analysis::StackPool pool;
  analysis::SiteTable table(kMostSites);
  std::unordered_map<const Process*, const analysis::StackNumbers*> numbers;
  const auto add = [&](const Process& process, const Row& row,
                       const analysis::Annotation& annotation) {
    if (filter.passes(process, row, annotation)) {
      const auto [found, is_new] = numbers.try_emplace(&process);
      if (is_new) {
        found->second = &pool.add(process);
      }
      table.add(row, found->second->of(row.stack));
    }
  };
  if (selection.splits_ranks()) {
    visit_rows(input.runs()[run], add);
  } else {
    visit_each_process(input.runs()[run], selection, add);
  }

  const std::vector<analysis::CallSite> sites = table.sites();
  if (sites.empty()) {
    throw InputError("no call of the run is selected");
  }
  if (std::ranges::none_of(sites, [](const auto& site) { return site.gpu_total_ns > 0; })) {
    throw InputError("none of those calls has a time on the GPU, which --format folded weighs by");
  }
  const Symbolised named = symbolise(pool.stacks());
  if (const std::string problems = report::unnamed_frames_text(named); !problems.empty()) {
    tell(problems);
  }
  report::fold(sites, pool.stacks(), named.symbols,
               [&file](std::string_view line) { file.write(line); });
}

}  // namespace nccltap
