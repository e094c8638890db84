#include "cli/watch/verdict.h"

#include <algorithm>
#include <deque>

#include "analysis/analyse.h"
#include "analysis/run/rank_numbers.h"
#include "journal/reader.h"

namespace nccltap::cli {
namespace {

using analysis::Cause;
using analysis::Finding;
using analysis::FindingKind;

bool rests_on_history(const Finding& finding) {
  return follows_from_mismatch(finding) || finding.cause == Cause::deadlock;
}

// Naming a stack's frames takes the job's binaries and too long for each look.
void keep_only_sites(Finding& finding) {
  for (analysis::Party& party : finding.parties) {
    std::erase_if(party.whereabouts,
                  [](const auto& place) { return place.range.empty() && !place.site; });
    for (analysis::Whereabouts& place : party.whereabouts) {
      place.stack.reset();
    }
  }
}

std::vector<Finding> hangs_and_their_reasons(const analysis::Result& result) {
  std::vector<Finding> findings = result.findings;
  std::erase_if(findings, [&](const Finding& finding) {
    const auto explains = [&](const Finding& hang) {
      return follows_from_mismatch(hang) && hang.comm == finding.comm;
    };
    const bool is_reason =
        finding.kind == FindingKind::mismatch && std::ranges::any_of(result.findings, explains);
    return finding.kind != FindingKind::hang && !is_reason;
  });
  std::ranges::for_each(findings, keep_only_sites);
  return findings;
}

// Where most members of the communicator agree, no earlier call is needed to say who is wrong.
bool has_clear_majority(const Finding& mismatch, const analysis::Result& result) {
  const auto comm = std::ranges::find(result.communicators, mismatch.comm.value_or(0),
                                      &analysis::CommunicatorSummary::id);
  return mismatch.kind == FindingKind::mismatch && comm != result.communicators.end() &&
         !mismatch.parties.empty() && 2 * std::ssize(mismatch.parties.front().ranks) > comm->size;
}

Finding without_blame(const Finding& hang) {
  return {.cause = hang.cause,
          .action = hang.action,
          .comm = hang.comm,
          .seq = hang.seq,
          .op = hang.op,
          .evidence = analysis::UnreadHistory{},
          .cycle = hang.cycle};
}

std::vector<Finding> read_history(analysis::Run run, const analysis::Options& options,
                                  std::span<FollowedJournal* const> journals) {
  std::deque<journal::Reader> readers;
  run.sources.clear();
  try {
    for (const FollowedJournal* journal : journals) {
      run.sources.push_back(&readers.emplace_back(journal->path()));
    }
    analysis::settle_rank_numbers(run.sources);
    return hangs_and_their_reasons(analysis::analyse(run, options));
  } catch (const InputError&) {
    // A journal has just been deleted.
    return {};
  }
}

}  // namespace

std::vector<Finding> LiveFindings::of(const analysis::Result& result,
                                      const analysis::Options& options, const analysis::Run& run,
                                      std::span<FollowedJournal* const> journals) {
  std::vector<Finding> findings = hangs_and_their_reasons(result);
  std::int64_t bytes = 0;
  bool is_abridged = false;
  for (const FollowedJournal* journal : journals) {
    bytes += journal->bytes_read();
    is_abridged = is_abridged || journal->digest().left_calls_out();
  }
  const auto hang = std::ranges::find_if(findings, rests_on_history);
  if (!is_abridged || hang == findings.end()) {
    return findings;
  }
  if (from_history_.empty() && bytes <= most_bytes_) {
    from_history_ = read_history(run, options, journals);
  }
  if (!from_history_.empty()) {
    return from_history_;
  }
  if (has_clear_majority(findings.front(), result)) {
    return findings;
  }
  return {without_blame(*hang)};
}

}  // namespace nccltap::cli
