#include "analysis/health/explanations.h"

#include <set>
#include <string>
#include <utility>

#include "analysis/health/culprits.h"
#include "analysis/health/meaning.h"
#include "analysis/health/record.h"
#include "analysis/health/scope.h"

namespace nccltap::analysis::health {
namespace {

void note_other_faults(Result& result) {
  std::set<std::pair<Sign, std::string>> told;
  for (const Finding& finding : result.findings) {
    for (const HealthEvidence& evidence : finding.health) {
      told.emplace(evidence.sign, evidence.hosts > 1 ? "" : evidence.host);
    }
  }
  Note note{.topic = NoteTopic::machine_faults};
  for (std::size_t index = result.health.size(); index-- > 0;) {
    const HealthEvidence& evidence = result.health[index];
    if (meaning_of(evidence) <= Meaning::gpu_error && !told.contains({evidence.sign, ""}) &&
        !told.contains({evidence.sign, evidence.host})) {
      ++note.count;
      note.amount = static_cast<double>(index);
    }
  }
  if (note.count > 0) {
    result.notes.insert(result.notes.begin(), note);
  }
}

void count_sources(const Layout& layout, Coverage& coverage) {
  std::set<int> hosts;
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    coverage.ranks_with_gpu_health += layout.gpu_fact_of(rank, fact::kGpuHealth).empty() ? 0 : 1;
    if (layout.process_of(rank).find_fact(fact::kPortHealth)) {
      hosts.insert(layout.ranks[rank].host);
    }
  }
  coverage.hosts_with_port_health = static_cast<int>(hosts.size());
}

}  // namespace

void add_health(const ScannedJob& job, const Endings& endings, Result& result) {
  const Record record(job);
  result.health = record.evidence_of(all_ranks_of(job.layout), {});
  count_sources(job.layout, result.coverage);
  for (Finding& finding : result.findings) {
    if (const std::optional<Scope> scope = scope_of(job, endings, finding)) {
      finding.health = evidence_for(job.layout, record, result.health, finding, *scope);
    }
  }
  note_other_faults(result);
}

}  // namespace nccltap::analysis::health
