// score-jobs FIRST_SEED COUNT: scores the analysis on seeded jobs, and shows each wrong answer.
// Fails if it blames an innocent rank, finds anything in a healthy job, misses a hang or a
// mismatch, or misses more than 1% of all culprits.

#include <cstdint>
#include <exception>
#include <iostream>
#include <optional>

#include "model/numbers.h"
#include "report/sentences/findings.h"
#include "tests/analysis/job_plan.h"
#include "tests/analysis/job_score.h"

namespace nccltap::jobs {
namespace {

struct Tally {
  int jobs = 0;
  int right = 0;
  int right_causes = 0;

  void add(const Score& score) {
    ++jobs;
    right += score.is_right ? 1 : 0;
    right_causes += score.cause_is_right ? 1 : 0;
  }
};

std::ostream& operator<<(std::ostream& out, const Tally& tally) {
  return out << tally.right << " of " << tally.jobs << " right, " << tally.right_causes
             << " with the right cause\n";
}

bool score_jobs(std::uint64_t first, std::uint64_t count) {
  Tally healthy;
  Tally stopped;
  Tally slowed;
  int innocents = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    const JobPlan plan = draw_job(seed);
    const analysis::Result result = analyse_job(plan);
    const Score scored = score(plan, result);
    Tally& faulty = plan.hangs() || plan.fault == Fault::mismatch ? stopped : slowed;
    (plan.fault <= Fault::killed ? healthy : faulty).add(scored);
    innocents += scored.blames_innocent ? 1 : 0;
    if (!scored.cause_is_right || scored.blames_innocent) {
      std::cout << (scored.blames_innocent ? "BLAMED " : "") << (scored.is_right ? "" : "MISSED ")
                << describe(plan) << '\n';
      for (const analysis::Finding& finding : result.findings) {
        std::cout << "    " << report::summary_of(finding) << '\n';
      }
    }
  }
  std::cout << "healthy: " << healthy << "hangs and mismatches: " << stopped
            << "stragglers, incidents and slow groups: " << slowed
            << "jobs with an innocent rank blamed: " << innocents << '\n';
  return innocents == 0 && healthy.right == healthy.jobs && stopped.right == stopped.jobs &&
         (slowed.jobs - slowed.right) * 100 <= slowed.jobs + stopped.jobs;
}

}  // namespace
}  // namespace nccltap::jobs

int main(int argc, char** argv) {
  try {
    const auto first = argc == 3 ? nccltap::parse_integer<std::uint64_t>(argv[1]) : std::nullopt;
    const auto count = argc == 3 ? nccltap::parse_integer<std::uint64_t>(argv[2]) : std::nullopt;
    if (!first || !count) {
      std::cerr << "usage: score-jobs FIRST_SEED COUNT\n";
      return 2;
    }
    return nccltap::jobs::score_jobs(*first, *count) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
