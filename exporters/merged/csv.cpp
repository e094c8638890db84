#include "exporters/merged/csv.h"

#include <algorithm>
#include <unordered_map>

#include "exporters/csv.h"

namespace nccltap {
namespace {

struct RowCounts {
  std::int64_t next_id = 0;
  std::int64_t left_out = 0;
  bool any_written = false;
  bool has_found_steps = false;
};

}  // namespace

void write_merged_csv(const Input& input, std::size_t run, const Selection& selection,
                      OutputFile& file) {
  const std::int64_t start_ns =
      selection.has_times() ? input.analyse(run).result.coverage.start_ns.value_or(0) : 0;
  const RowFilter filter(selection, input.runs()[run], start_ns);
  CsvWriter writer(file, CsvWriter::Columns::merged);
  std::unordered_map<const Process*, RowCounts> tallies;

  visit_rows(input.runs()[run],
             [&](const Process& process, const Row& row, const analysis::Annotation& annotation) {
               RowCounts& tally = tallies[&process];
               tally.next_id = std::max(tally.next_id, row.id + 1);
               if (!filter.passes(process, row, annotation)) {
                 tally.left_out += moves_data(row.kind) ? 1 : 0;
                 return;
               }
               tally.any_written = true;
               tally.has_found_steps = tally.has_found_steps || (annotation.step && !row.step);
               writer.write_row(process, row, columns_of(annotation));
             });
  if (std::ranges::none_of(tallies, [](const auto& entry) { return entry.second.any_written; })) {
    throw InputError("no call of the run is selected");
  }

  for (const RowSource* source : input.runs()[run].sources) {
    if (!selection.has_a_rank_of(source->process())) {
      continue;
    }
    // Whoever analyses this file must not take a row that was left out for a call never made.
    const RowCounts& tally = tallies[&source->process()];
    Process process = source->process();
    process.dropped += tally.left_out;
    // From an excerpt they could not be found again, so there they pass for marked ones.
    if (tally.has_found_steps && !selection.splits_ranks()) {
      process.facts.push_back({.name = std::string(fact::kFoundSteps), .value = "1"});
    }
    writer.write_meta_rows(process, tally.next_id);
  }
}

}  // namespace nccltap
