// score-jobs FIRST_SEED COUNT: scores the analysis on seeded jobs, and shows each wrong answer.
// Fails if it finds under 99% of the slow faults that matter, names an innocent rank in over 0.1%
// of the jobs, is off by 1% of the step in the median cost, or misses a hang or a mismatch.
//
// score-jobs --write SEED FOLDER: writes one job's journals.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iomanip>
#include <iostream>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "model/numbers.h"
#include "report/sentences/findings.h"
#include "tests/analysis/job_journals.h"
#include "tests/analysis/job_model.h"
#include "tests/analysis/job_plan.h"
#include "tests/analysis/job_score.h"

namespace nccltap::jobs {
namespace {

// As shares of the step: the least cost that must be found, the error that the median must stay
// under, and the error from which a job is shown.
constexpr double kCostThatMatters = 0.04;
constexpr double kMedianError = 0.01;
constexpr double kErrorShown = 0.05;

std::string as_percent(double share) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(2) << 100 * share << '%';
  return text.str();
}

std::string as_cost(double ns, double share) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(2) << ns / 1e6 << " ms, " << as_percent(share);
  return text.str();
}

struct Fraction {
  int part = 0;
  int whole = 0;

  void add(bool counts) {
    part += counts ? 1 : 0;
    ++whole;
  }
};

std::ostream& operator<<(std::ostream& out, const Fraction& fraction) {
  return out << fraction.part << " of " << fraction.whole << " ("
             << as_percent(static_cast<double>(fraction.part) / std::max(fraction.whole, 1)) << ')';
}

std::optional<TrueCost> cost_of(const JobPlan& plan) {
  return plan.slows() ? std::optional(true_cost(plan)) : std::nullopt;
}

void show_job(const JobPlan& plan, const std::optional<TrueCost>& truth) {
  std::cout << describe(plan) << (truth ? "; true cost " + as_cost(truth->ns, truth->share()) : "")
            << '\n';
}

class Scoreboard {
 public:
  void add(const JobPlan& plan) {
    const analysis::Result result = analyse_job(plan);
    const Score scored = score(plan, result);
    const std::optional<TrueCost> truth = cost_of(plan);
    const auto says_so = [](const analysis::Note& note) {
      return note.topic == analysis::NoteTopic::no_step_replayed ||
             note.topic == analysis::NoteTopic::too_few_steps;
    };
    const bool cannot_tell = plan.sample > 1 && std::ranges::any_of(result.notes, says_so);
    if (plan.sample > 1) {
      untold_.add(cannot_tell);
    }
    innocents_.add(scored.blames_innocent);
    std::string wrongs = scored.blames_innocent ? "BLAMED " : "";
    if (plan.is_healthy()) {
      false_alarms_.add(!scored.is_right);
      wrongs += scored.is_right ? "" : "ALARM ";
    } else if (!truth) {
      wrongs += add_answer(scored, stops_, stop_causes_);
    } else if (scored.is_right || !cannot_tell) {
      wrongs += add_slow(plan, scored, *truth);
    }
    if (wrongs.empty()) {
      return;
    }
    std::cout << wrongs;
    show_job(plan, truth);
    for (const analysis::Finding& finding : result.findings) {
      std::cout << "    [" << name_of(finding.kind) << ", " << name_of(finding.cause)
                << (finding.cost ? ", " + as_cost(finding.cost->ns, finding.cost->share) : "")
                << "] " << report::summary_of(finding) << '\n';
    }
  }

  // Whether the analysis has passed.
  bool conclude() {
    std::ranges::sort(errors_);
    std::cout << "slow faults that cost 4% or more, found: " << found_
              << "\n  with the right cause: " << causes_
              << "\n  error in cost, of the step: median " << as_percent(error_at(0.5))
              << ", 95th percentile " << as_percent(error_at(0.95))
              << "\nlesser slow faults found: " << lesser_
              << "\nhangs and mismatches right: " << stops_
              << "\n  with the right cause: " << stop_causes_
              << "\njobs with an innocent rank named: " << innocents_
              << "\nhealthy jobs with a finding: " << false_alarms_
              << "\nsampled jobs that cannot tell: " << untold_ << '\n';
    return 100 * found_.part >= 99 * found_.whole &&
           innocents_.part <= (innocents_.whole + 999) / 1000 && error_at(0.5) < kMedianError &&
           stops_.part == stops_.whole;
  }

 private:
  // These two give the words for what was wrong.
  static std::string add_answer(const Score& scored, Fraction& right, Fraction& causes) {
    right.add(scored.is_right);
    if (!scored.is_right) {
      return "MISSED ";
    }
    causes.add(scored.cause_is_right);
    return scored.cause_is_right ? "" : "CAUSE ";
  }

  std::string add_slow(const JobPlan& plan, const Score& scored, const TrueCost& truth) {
    const bool matters = plan.fault == Fault::pause ? plan.delay_ns >= truth.step_ns - truth.ns
                                                    : truth.share() >= kCostThatMatters;
    if (!matters) {
      lesser_.add(scored.is_right);
      return "";
    }
    std::string wrongs = add_answer(scored, found_, causes_);
    if (scored.is_right) {
      errors_.push_back(std::abs(scored.cost_ns.value_or(0) - truth.ns) / truth.step_ns);
      wrongs += errors_.back() >= kErrorShown ? "COST " : "";
    }
    return wrongs;
  }

  [[nodiscard]] double error_at(double quantile) const {
    const auto place = static_cast<std::size_t>(quantile * static_cast<double>(errors_.size()));
    return errors_.empty() ? 0 : errors_[place];
  }

  Fraction found_;
  Fraction causes_;
  Fraction lesser_;
  Fraction stops_;
  Fraction stop_causes_;
  Fraction innocents_;
  Fraction false_alarms_;
  Fraction untold_;
  std::vector<double> errors_;
};

int run_command(const std::vector<std::string_view>& words) {
  const auto number = [&](std::size_t index) { return parse_integer<std::uint64_t>(words[index]); };
  if (const auto seed = words.size() == 3 && words[0] == "--write" ? number(1) : std::nullopt) {
    const JobPlan plan = draw_job(*seed);
    write_journals(plan, words[2]);
    show_job(plan, cost_of(plan));
    return 0;
  }
  const auto first = words.size() == 2 ? number(0) : std::nullopt;
  const auto count = words.size() == 2 ? number(1) : std::nullopt;
  if (!first || !count) {
    std::cerr << "usage: score-jobs FIRST_SEED COUNT\n       score-jobs --write SEED FOLDER\n";
    return 2;
  }
  Scoreboard scoreboard;
  for (std::uint64_t index = 0; index < *count; ++index) {
    scoreboard.add(draw_job(*first + index));
  }
  return scoreboard.conclude() ? 0 : 1;
}

}  // namespace
}  // namespace nccltap::jobs

int main(int argc, char** argv) {
  try {
    return nccltap::jobs::run_command({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
