#include "analysis/analyse.h"

#include "analysis/study.h"
#include "analysis/tables.h"

namespace nccltap::analysis {

Result analyse(const Run& run, const Options& options) {
  const Study study(run, options);
  Result result;
  result.coverage = coverage_of(study);
  result.ranks = rank_summaries(study);
  result.operations = study.scan.operations.statistics(study.layout, result.coverage.duration_ns);
  result.communicators = communicator_summaries(study);
  result.all_to_alls = all_to_alls_of(study);
  result.matrix = byte_matrix_of(study);
  result.clocks = study.clocks.table(study.layout);
  result.settings = settings_of(study.layout);
  return result;
}

}  // namespace nccltap::analysis
