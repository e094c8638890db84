#include "report/sentences/costs.h"

#include <algorithm>

#include "report/sentences/naming.h"
#include "report/sentences/vendor_terms.h"
#include "report/sentences/whereabouts.h"
#include "report/sentences/wording.h"

namespace nccltap::report {
namespace {

using analysis::Cost;
using analysis::Loss;
using analysis::LossKind;
using Into = analysis::SlowdownEvidence::Into;

// "80 ms of each step in `load_batch` (data.py:41) and 20 ms in ...".
std::string idle_places_text(const std::vector<analysis::Whereabouts>& places) {
  std::vector<std::string> each;
  each.reserve(places.size());
  for (const analysis::Whereabouts& place : places) {
    each.push_back(duration_text(place.spent_ns.value_or(0)) +
                   (each.empty() ? " of each step in " : " in ") + code_text(place));
  }
  return list_text(each);
}

double share_of_budget(const analysis::Budget& budget, std::int64_t ns) {
  return budget.step_ns > 0 ? static_cast<double>(ns) / static_cast<double>(budget.step_ns) : 0;
}

std::string part_of_budget_text(const analysis::Budget& budget, std::int64_t ns) {
  return duration_text(static_cast<double>(ns)) + " (" + percent_text(share_of_budget(budget, ns)) +
         ')';
}

}  // namespace

bool shows_pace(const analysis::Result& result) {
  constexpr std::int64_t kLeastFoundSteps = 5;
  return result.steps &&
         (result.budget || result.steps->marked || result.steps->count >= kLeastFoundSteps);
}

std::string step_text(const analysis::Steps& steps, const std::optional<analysis::Budget>& budget) {
  return "A step takes " +
         duration_text(static_cast<double>(budget ? budget->step_ns : steps.mean_ns)) +
         " on average" +
         (!steps.marked && steps.calls_per_step == 1
              ? ", but the calls are all alike, so a true step may hold several"
              : "");
}

std::array<BudgetPart, 3> parts_of(const analysis::Budget& budget) {
  const bool is_bound = budget.is_inferred && budget.unresolved_ns == 0;
  const auto part = [&](const char* id, const std::string& label, const char* bound,
                        std::int64_t ns) {
    return BudgetPart{id, label + ' ' + (is_bound ? bound : "") + part_of_budget_text(budget, ns),
                      share_of_budget(budget, ns)};
  };
  return {part("work", "work", "≥ ", budget.work_ns),
          part("wait", "waiting for ranks", "≤ ", budget.wait_ns),
          part("transfer", "exposed transfer", "≤ ", budget.transfer_ns)};
}

std::vector<std::string> remarks_on(const analysis::Budget& budget) {
  std::vector<std::string> remarks;
  if (budget.unresolved_ns > 0) {
    remarks.push_back("Polling could not time the shortest calls, so up to " +
                      part_of_budget_text(budget, budget.unresolved_ns) +
                      " more may be transfer. NCCL_TAP_TIMING=" +
                      (budget.vendor == Vendor::amd ? "events" : "kernel") + " times them.");
  } else if (budget.is_inferred) {
    remarks.emplace_back("These are bounds, as the input does not say what waited for what.");
  }
  if (!budget.idle.empty()) {
    remarks.push_back("The GPUs may stand idle while their hosts spend " +
                      idle_places_text(budget.idle) + ", as a mean over ranks and steps.");
  }
  return remarks;
}

std::string cost_text(const Cost& cost) {
  return duration_text(cost.ns) + " a step (" + percent_text(cost.share) + ')';
}

std::string period_text(const analysis::StragglerEvidence& straggler) {
  const auto& span = straggler.from_and_until_ns;
  return span ? ", from " + duration_text(span->first) + " to " + duration_text(span->second) +
                    " into the run"
              : "";
}

std::string mending_text(const Cost& cost) {
  return "Mending it would win " + cost_text(cost) + '.';
}

std::string bound_text(analysis::Bound bound) {
  if (bound == analysis::Bound::none) {
    return "";
  }
  return bound == analysis::Bound::lower ? "at least " : "at most ";
}

std::string label_of(const Loss& loss) {
  std::string label(name_of(loss.kind));
  std::ranges::replace(label, '_', ' ');
  return label;
}

std::string summary_of(const Loss& loss) {
  const std::string gain = bound_text(loss.bound) + cost_text(loss.cost);
  switch (loss.kind) {
    case LossKind::uneven_work:
      return "Ranks have unequal work in a step, and wait for the slowest. Even work would win " +
             gain + '.';
    case LossKind::heavy_stage:
      return "Stage " + std::to_string(loss.stage) + " (" + ranks_text(loss.ranks) + ") has " +
             number_text(loss.work_ratio) +
             " times the mean stage's work. Equal stages would win " + gain + '.' +
             (loss.idle.empty() ? "" : " Its hosts spend " + idle_places_text(loss.idle) + '.');
    case LossKind::pipeline_bubble:
      return "The " + count_text(loss.stages, "stage") +
             " stand idle while the pipeline fills and drains, for " + gain + '.';
    case LossKind::exposed_transfer:
      break;
  }
  return "Compute stands still while data moves" +
         (loss.comm ? ", most of all on " + comm_text(*loss.comm) : "") +
         ". Hiding all transfers would win " + gain + '.';
}

std::string advice_of(const Loss& loss) {
  switch (loss.kind) {
    case LossKind::uneven_work:
      return "No one rank stands out. Give the ranks equal work in each step: pack or "
             "sort sequences by length, balance the experts, and collect garbage on all ranks in "
             "the same step.";
    case LossKind::heavy_stage:
      if (loss.is_on_host) {
        return "Its GPUs stand idle until their hosts give them work. Look at what only that "
               "stage does on the CPU, such as loading the data.";
      }
      return std::string("Move layers from that stage to the others.") +
             (loss.stage + 1 == loss.stages
                  ? " The last stage also computes the output layer and the loss."
                  : "") +
             (loss.ranks.size() == 1
                  ? " If its work should be the same as theirs, check that rank's GPU and host."
                  : "");
    case LossKind::pipeline_bubble:
      return "Use more micro-batches in a step, fewer stages, or an interleaved or zero-bubble "
             "schedule.";
    case LossKind::exposed_transfer:
      break;
  }
  return "Compare the transfer busbw with what " + terms_of(loss.vendor).benchmarks +
         " gives on those links. If it is as good, overlap more by prefetching or with smaller "
         "buckets, send a narrower type, or do more "
         "work for each transfer.";
}

std::string summary_of(const analysis::Finding& finding,
                       const analysis::SlowdownEvidence& slowdown) {
  const std::string text =
      "The job became slower at step " + std::to_string(slowdown.step) + ", " +
      duration_text(slowdown.since_start_ns) + " into the run, and stayed so: the step went from " +
      duration_text(slowdown.before_ns) + " to " + duration_text(slowdown.after_ns) + ". ";
  switch (slowdown.into) {
    case Into::ranks_work:
      return text + "The time went into the work of " + who_text(finding, finding.ranks) + '.';
    case Into::everyones_work:
      return text + "The time went into every rank's work.";
    case Into::transfers:
      if (slowdown.comm && slowdown.comm->ranks != finding.ranks) {
        return text + "The time went into transfers on several communicators among " +
               ranks_text(finding.ranks) + ", most of all on " + comm_text(*slowdown.comm) + '.';
      }
      return text + "The time went into transfers" +
             (slowdown.comm ? " on " + comm_text(*slowdown.comm) : "") + '.';
    case Into::unknown:
      break;
  }
  return text + "Nothing shows where the time went.";
}

std::string advice_of(const analysis::Finding& finding,
                      const analysis::SlowdownEvidence& slowdown) {
  const VendorTerms& terms = terms_of(finding.vendor);
  switch (slowdown.into) {
    case Into::ranks_work:
      return "See what changed there at that time: the GPU's clocks and temperature in " +
             terms.monitor + ", another process on the GPU or the host, or slower storage.";
    case Into::everyones_work:
      return "See what changed for all ranks at that time: longer sequences or larger batches, a "
             "new phase of training, shared storage, or memory that is running out.";
    case Into::transfers:
      return "See what happened to those ranks' links at that time: their speed and error "
             "counters, and other jobs on the same network. Run " +
             terms.benchmarks + " on them.";
    case Into::unknown:
      break;
  }
  return "See what the job and its hosts logged at that time, and profile a step from after it.";
}

}  // namespace nccltap::report
