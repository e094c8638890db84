#include "analysis/delay/incidents.h"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "analysis/delay/mending.h"
#include "analysis/delay/thresholds.h"
#include "analysis/run/mentions.h"

namespace nccltap::analysis::delay {
namespace {

struct MendedPause {
  const RankStep* step = nullptr;
  Mending mending;
};

// The pauses are of one rank, the longest first.
Finding describe_incident(const Model& model, std::span<const MendedPause> pauses, double won) {
  const Layout& layout = model.job.layout;
  const Launch& delayed = *pauses.front().mending.delayed;
  double time = 0;
  for (const JobStep& step : model.sample.steps) {
    time += step.length();
  }
  Finding finding{.kind = FindingKind::incident,
                  .cause = pauses.front().mending.cause,
                  .ranks = {layout.ranks[pauses.front().step->rank].global},
                  .comm = layout.groups[delayed.group].id,
                  .seq = delayed.seq,
                  .op = std::string(name_of(delayed.op)),
                  .cost = Cost{won / static_cast<double>(model.sample.steps.size()), won / time},
                  .evidence = IncidentEvidence{},
                  .measures = {{"delay_ns", pauses.front().step->excess}}};
  for (const auto& [step, mending] : pauses.first(std::min(pauses.size(), kMostFindings))) {
    const Launch& launch = *mending.delayed;
    const Holdup holdup{.length_ns = step->excess,
                        .since_start_ns = std::max(launch.arrival - step->excess, step->begin),
                        .before_op = launch.op,
                        .before_seq = own_seq(launch.seq),
                        .comm = mention_of(layout, layout.groups[launch.group])};
    finding.time_ns = finding.time_ns.value_or(model.job.clocks.unix_ns(holdup.since_start_ns));
    finding.parties.push_back({.role = Role::paused, .ranks = finding.ranks, .detail = holdup});
  }
  return finding;
}

bool is_straggler(const Result& result, int global) {
  return std::ranges::any_of(result.findings, [global](const Finding& finding) {
    return finding.kind == FindingKind::straggler && std::ranges::count(finding.ranks, global) > 0;
  });
}

}  // namespace

void add_incidents(const Model& model, const Suspects& suspects, Repairs& mended, Result& result) {
  std::vector<std::vector<MendedPause>> by_rank;
  for (const Suspect& suspect : suspects.named) {
    if (suspect.pauses.empty() ||
        (suspect.has_habit && is_straggler(result, result.ranks[suspect.rank].rank))) {
      continue;
    }
    std::vector<MendedPause>& pauses = by_rank.emplace_back();
    for (const RankStep* const pause :
         std::span(suspect.pauses).first(std::min(suspect.pauses.size(), kMostFindings))) {
      // The host may pause before it joins a launch of the step before.
      const auto is_chosen = [pause](const RankStep& step) {
        return step.ordinal == pause->ordinal || step.ordinal + 1 == pause->ordinal;
      };
      Mending mending = mend(model, suspects, suspect.rank, is_chosen);
      if (mending.delayed != nullptr) {
        mended.add(mending.repair);
        pauses.push_back({pause, std::move(mending)});
      }
    }
  }
  std::erase_if(by_rank, [](const std::vector<MendedPause>& pauses) { return pauses.empty(); });
  std::ranges::stable_sort(by_rank, std::greater{},
                           [](const auto& pauses) { return pauses.front().step->excess; });
  std::vector<int> left_out;
  for (std::size_t index = 0; index < by_rank.size(); ++index) {
    const std::vector<MendedPause>& pauses = by_rank[index];
    if (index >= kMostFindings) {
      left_out.push_back(pauses.front().step->rank);
      continue;
    }
    std::vector<const Repair*> repairs;
    repairs.reserve(pauses.size());
    for (const auto& [step, mending] : pauses) {
      repairs.push_back(&mending.repair);
    }
    // A pipeline's bubble, or work queued on the GPU, may absorb a pause.
    double won = mended.wins_of(repairs).total();
    // A wait that was not inferred stays in the replay as work. The steps' lengths still show it.
    if (model.is_inferred) {
      double longer = 0;
      for (const auto& [step, mending] : pauses) {
        longer += std::min(step->length() - model.sample.usual_length, step->excess);
      }
      won = std::max(won, longer);
    }
    if (won >= kMostOfIt * pauses.front().step->excess) {
      result.findings.push_back(describe_incident(model, pauses, won));
    }
  }
  if (!left_out.empty()) {
    result.notes.push_back(
        {.topic = NoteTopic::more_incidents, .ranks = globals_of(model.job.layout, left_out)});
  }
}

}  // namespace nccltap::analysis::delay
