// How budgets, losses and costs are told, from results that are made by hand.

#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "analysis/diff.h"
#include "catch_compat.h"
#include "report/html.h"
#include "report/json.h"
#include "report/overview.h"
#include "report/sentences/changes.h"
#include "report/sentences/findings.h"
#include "report/sentences/notes.h"
#include "report/sentences/verdict.h"
#include "report/text.h"

namespace nccltap {
namespace {

using analysis::Finding;
using analysis::FindingKind;
using analysis::LossKind;
using analysis::Result;
using Catch::Matchers::Equals;
using Catch::Matchers::StartsWith;
using Into = analysis::SlowdownEvidence::Into;

constexpr std::int64_t kMilli = 1'000'000;

Result replayed_run() {
  Result result;
  result.coverage = {.ranks_found = 4, .ranks_expected = 4, .ops = 100, .timed = 100};
  result.conclusion.saw_a_launch_end = true;
  result.conclusion.comparable_ranks = 4;
  result.conclusion.least_cost_share = 0.025;
  result.budget = {.step_ns = 400 * kMilli,
                   .work_ns = 300 * kMilli,
                   .wait_ns = 80 * kMilli,
                   .transfer_ns = 20 * kMilli,
                   .steps_replayed = 30};
  result.steps = {.count = 30, .mean_ns = 400 * kMilli};
  return result;
}

report::Report told(const Result& result) {
  report::Report report{.result = result, .verdict = report::verdict_of(result)};
  report.runs.emplace_back();
  return report;
}

nlohmann::json parsed(const Result& result) {
  return nlohmann::json::parse(report::json_of(told(result)));
}

Finding slow_rank(double cost_ns, std::int64_t every = 1) {
  return {.kind = FindingKind::straggler,
          .ranks = {2},
          .cost = analysis::Cost{cost_ns, cost_ns / 400e6},
          .evidence = analysis::StragglerEvidence{.delay_ns = cost_ns,
                                                  .period_ns = 400e6,
                                                  .period_is_step = true,
                                                  .every = every,
                                                  .each_ns = cost_ns * static_cast<double>(every)}};
}

TEST_CASE("the budget is exact where waits were recorded, and else bounds") {
  Result result = replayed_run();
  result.communicators = {{.id = 1, .budget = analysis::CommunicatorBudget{7, 5}}, {.id = 2}};
  CHECK_THAT(report::summary_text_of(told(result)),
             ContainsSubstring("A step takes 400 ms on average") &&
                 ContainsSubstring("█ work 300 ms (75%)  ░ waiting for ranks 80 ms (20%)  ▒ "
                                   "exposed transfer 20 ms (5%)"));
  const nlohmann::json json = parsed(result);
  CHECK(json["budget"]["wait_ns"] == 80 * kMilli);
  CHECK(json["communicators"][0]["budget"]["transfer_ns"] == 5);
  CHECK(json["communicators"][1]["budget"].is_null());
  CHECK_THAT(report::html_of(told(result)),
             ContainsSubstring(R"(class="wait" style="width: 20.00%)"));

  result.budget = {.step_ns = 400 * kMilli, .wait_ns = 400 * kMilli, .is_inferred = true};
  CHECK_THAT(report::summary_text_of(told(result)),
             ContainsSubstring("waiting for ranks ≤ 400 ms (100%)"));
}

TEST_CASE("a large loss opens the verdict, and is no finding") {
  Result result = replayed_run();
  result.losses = {{.kind = LossKind::heavy_stage,
                    .cost = {100e6, 0.25},
                    .ranks = {2, 3},
                    .stage = 1,
                    .work_ratio = 1.33,
                    .stages = 2},
                   {.kind = LossKind::pipeline_bubble, .cost = {20e6, 0.05}, .stages = 2}};
  const nlohmann::json json = parsed(result);
  CHECK_THAT(json["verdict"].get<std::string>(),
             Equals("A heavy pipeline stage (ranks 2 and 3) costs 100 ms a step (25%), and no rank "
                    "is at fault."));
  CHECK(json["findings"].empty());
  CHECK(json["losses"][0]["kind"] == "heavy_stage");
  CHECK(json["losses"][0]["cost_ns"] == 100 * kMilli);
  CHECK(json["losses"][0]["summary"] ==
        "Stage 1 (ranks 2 and 3) has 1.33 times the mean stage's work. Equal "
        "stages would win 100 ms a step (25%).");
  CHECK_THAT(report::summary_text_of(told(result)), ContainsSubstring("5%  Pipeline bubble."));
  CHECK_THAT(report::html_of(told(result)),
             ContainsSubstring("Move layers") && !ContainsSubstring(R"(class="good")"));

  // Waiting that nothing explains is no all-clear.
  result.losses.erase(result.losses.begin());
  result.conclusion.has_unproven_ranks = true;
  CHECK(report::verdict_of(result).text() ==
        "Ranks wait for each other for 20% of each step, and there is not enough evidence to say "
        "whether a rank is slow.");
  result.conclusion.has_unproven_ranks = false;
  result.budget = {.step_ns = 400 * kMilli, .work_ns = 380 * kMilli, .wait_ns = 20 * kMilli};
  CHECK_THAT(report::verdict_of(result).text(),
             StartsWith("Nothing hangs or fails, no rank slows") &&
                 ContainsSubstring("95% of each step is work."));
}

TEST_CASE("a run with no replayed step gets no all-clear") {
  Result result = replayed_run();
  result.budget.reset();
  result.conclusion.comparable_ranks = 0;
  CHECK(parsed(result)["budget"].is_null());
  CHECK_THAT(report::verdict_of(result).text(), ContainsSubstring("not enough evidence"));
  const analysis::Note note{.topic = analysis::NoteTopic::no_step_replayed};
  CHECK_THAT(report::text_of(note, result).text, !ContainsSubstring("NCCL_TAP_SAMPLE=1"));
  result.coverage.sample = 8;
  CHECK_THAT(report::text_of(note, result).text, ContainsSubstring("NCCL_TAP_SAMPLE=1"));
}

TEST_CASE("a straggler is told with its cost and its rhythm") {
  CHECK(report::summary_of(slow_rank(40e6)) ==
        "Rank 2 slows the job. Mending it would win 40 ms a step (10%).");
  CHECK_THAT(report::summary_of(slow_rank(40e6, 25)),
             StartsWith("Rank 2 slows the job by 1 s every 25 steps."));
  Result result = replayed_run();
  result.findings = {slow_rank(40e6)};
  CHECK(parsed(result)["findings"][0]["cost_share"] == 0.1);
}

TEST_CASE("a slowdown blames ranks only for their own work") {
  const auto [into, words] = GENERATE(
      table<Into, std::string>({{Into::ranks_work, "the work of rank 2."},
                                {Into::everyones_work, "every rank's work."},
                                {Into::transfers, "transfers on the communicator of ranks 0 and 2"},
                                {Into::unknown, "Nothing shows where"}}));
  const Finding finding{.kind = FindingKind::slowdown,
                        .ranks = into == Into::transfers ? std::vector{0, 2} : std::vector{2},
                        .cost = analysis::Cost{400e6, 0.5},
                        .evidence = analysis::SlowdownEvidence{
                            .into = into,
                            .step = 20,
                            .since_start_ns = 8e9,
                            .before_ns = 400e6,
                            .after_ns = 800e6,
                            .comm = analysis::CommMention{.id = 1, .ranks = {0, 2}}}};
  CHECK_THAT(report::summary_of(finding), ContainsSubstring("at step 20, 8 s into the run") &&
                                              ContainsSubstring("from 400 ms to 800 ms") &&
                                              ContainsSubstring(words) &&
                                              ContainsSubstring("would win 400 ms a step (50%)"));
  CHECK(report::blames_its_ranks(finding) == (into == Into::ranks_work));
}

TEST_CASE("the verdict names the finding that matters most") {
  const analysis::CommMention pair{.id = 1, .label = {.own_name = "tp"}, .ranks = {0, 2}};
  const Finding mismatch{.kind = FindingKind::mismatch,
                         .cause = analysis::Cause::dtype,
                         .ranks = {1},
                         .evidence = analysis::MismatchEvidence{.comm = pair, .seq = 3}};
  const Finding hang{.cause = analysis::Cause::died,
                     .ranks = {2},
                     .evidence = analysis::HangEvidence{
                         .wait = {.call = {.name = "AllReduce", .seq = 90, .comm = pair},
                                  .ranks = {0},
                                  .waited_ns = 40e9},
                         .reason = analysis::hang::Absence{}}};
  const Finding error{.kind = FindingKind::error,
                      .op = "Send",
                      .evidence = analysis::ErrorEvidence{.result = "ncclSystemError"},
                      .parties = {{.ranks = {3}}}};
  const Finding slow_group{.kind = FindingKind::slow_group,
                           .cost = analysis::Cost{40e6, 0.1},
                           .evidence = analysis::SlowGroupEvidence{.comm = pair}};
  const auto headline = [](std::vector<Finding> findings) {
    Result result = replayed_run();
    result.findings = std::move(findings);
    return report::verdict_of(result).headline;
  };
  CHECK(headline({mismatch}) ==
        "Rank 1 disagrees with the others on the dtype of call #3, which can hang the job or make "
        "its results wrong.");
  CHECK(headline({mismatch, hang}) ==
        "Rank 2 died, so the job hangs in AllReduce #90 on tp, and rank 0 waited 40 s.");
  CHECK(headline({error, slow_group}) == "Send failed on rank 3 with ncclSystemError.");
  CHECK(headline({slow_group}) ==
        "Transfers are slow on communicator tp (ranks 0 and 2), which costs 40 ms a step (10%).");
}

TEST_CASE("diff compares budgets and costs") {
  Result before = replayed_run();
  Result after = replayed_run();
  before.findings = {slow_rank(40e6)};
  after.findings = {slow_rank(80e6)};
  after.budget = {.step_ns = 440 * kMilli,
                  .work_ns = 300 * kMilli,
                  .wait_ns = 120 * kMilli,
                  .transfer_ns = 20 * kMilli};
  const analysis::Difference difference = analysis::compare(before, after);
  CHECK(report::summary_of(difference, before, after) ==
        std::vector<std::string>{
            "The cost of the straggler (rank 2) went from 40 ms to 80 ms (+100%).",
            "Waiting for other ranks went from 80 ms to 120 ms a step."});
  const auto json = nlohmann::json::parse(report::json_of(difference, told(before), told(after)));
  CHECK(json["kept_findings"][0]["after"]["cost_ns"] == 80 * kMilli);
  CHECK(json["before"]["budget"]["step_ns"] == 400 * kMilli);
}

}  // namespace
}  // namespace nccltap
