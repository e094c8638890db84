#include "report/timeline_json.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "analysis/numbers/arithmetic.h"
#include "report/comm_names.h"
#include "report/overview.h"
#include "report/sentences/naming.h"
#include "report/sentences/whereabouts.h"
#include "report/sentences/wording.h"
#include "report/terminal.h"

namespace nccltap::report {
namespace {

using analysis::rounded;
using analysis::StepView;

// Names come from the job, and may be of any length.
std::string label_text(std::string_view text) {
  constexpr std::size_t kLongestLabel = 160;
  return shortened_at_start(printable(text), kLongestLabel);
}

std::string name_of_call(const StepView::Call& call) {
  if (call.is_replay) {
    return "Graph replay";
  }
  const std::string name(call.op == Op::other ? "Collective" : name_of(call.op));
  return call.calls == 1 || call.op == Op::all_to_all
             ? name
             : name + " and " + count_text(call.calls - 1, "more call");
}

// An array, since there are tens of thousands.
Json launch_json(const StepView::Launch& launch) {
  return Json::array({launch.call, launch.seq, rounded(launch.arrival),
                      rounded(launch.met - launch.arrival), rounded(launch.end - launch.arrival),
                      rounded(launch.exposed), or_null(launch.last_rank), launch.launches});
}

std::string host_of(int rank, const analysis::Result& result) {
  const auto found = std::ranges::lower_bound(result.ranks, rank, {}, &analysis::RankSummary::rank);
  return found != result.ranks.end() && found->rank == rank ? label_text(found->host) : "";
}

std::string absence_text(analysis::Role role) {
  switch (role) {
    case analysis::Role::never_called:
      return "never made the call that is waited for";
    case analysis::Role::queued:
      return "made the call, which is queued behind other work on the GPU";
    case analysis::Role::calling:
      return "never returned from the call";
    case analysis::Role::no_file:
      return "left no file";
    default:
      return "may not have reached the call";
  }
}

std::string standing_text(const analysis::WaitingRanks& group) {
  if (!group.call) {
    return absence_text(group.role);
  }
  const std::string time = group.waited_ns > 0 ? duration_text(group.waited_ns) + " in " : "in ";
  const std::string call =
      operation_text(*group.call) + (group.call->comm ? " on " + comm_text(*group.call->comm) : "");
  return "waited " +
         (group.operations > 1
              ? "up to " + time + count_text(group.operations, "operation") + ", such as " + call
              : time + call);
}

// Of the group's first rank.
std::string place_in_hang(const analysis::WaitingRanks& group, const analysis::Result& result) {
  if (group.call) {
    return group.site ? "called" + at_text(&*group.site) : "";
  }
  for (const analysis::Finding& finding : result.findings) {
    const analysis::Whereabouts* const stall = stall_of(finding, group.ranks);
    if (stall != nullptr && stall->site) {
      return (stall->ranks == group.ranks ? "" : few_ranks_text(stall->ranks) + ' ') + "stalled" +
             at_text(&*stall->site);
    }
  }
  return "";
}

}  // namespace

Json step_view_json(const StepView& view, const analysis::Result& result) {
  std::map<CommId, std::string> comm_names = comm_names_of(result);
  const auto call_json = [&](const StepView::Call& call) -> Json {
    return {{"name", name_of_call(call)},
            {"is_replay", call.is_replay},
            {"bytes", call.bytes},
            {"comm", label_text(comm_names[call.comm])},
            {"site", call.site ? Json(label_text(call.site->text())) : Json()}};
  };
  const analysis::Finding* const finding = view.finding ? &result.findings[*view.finding] : nullptr;
  const auto row_json = [&](const StepView::Row& row) -> Json {
    return {{"rank", row.rank},
            {"host", host_of(row.rank, result)},
            {"is_blamed", finding != nullptr && blames_its_ranks(*finding) &&
                              std::ranges::binary_search(finding->ranks, row.rank)},
            {"launches", list_json(row.launches, launch_json)}};
  };
  const auto leg_json = [](const StepView::Leg& leg) {
    return Json::array({leg.rank, rounded(leg.from), rounded(leg.until)});
  };
  return {{"finding", or_null(view.finding)},
          {"title", view.finding ? std::to_string(*view.finding + 1) + ". " + heading_of(*finding)
                                 : "A typical step"},
          {"step", result.steps ? Json(view.step) : Json()},
          {"begins", time_in_run(result, view.start_ns)},
          {"length", rounded(view.length)},
          {"is_inferred", view.is_inferred},
          {"calls", list_json(view.calls, call_json)},
          {"rows", list_json(view.rows, row_json)},
          {"path", list_json(view.critical_path, leg_json)}};
}

Json waiting_ranks_json(const analysis::WaitingRanks& group, const analysis::Result& result) {
  const std::string host = group.ranks.size() == 1 ? host_of(group.ranks.front(), result) : "";
  return {{"who", capitalised(few_ranks_text(group.ranks)) + (host.empty() ? "" : " on " + host)},
          {"ranks", ranks_text(group.ranks)},
          {"standing", printable(standing_text(group))},
          {"place", label_text(place_in_hang(group, result))},
          {"is_blamed", group.is_at_fault},
          {"depth", group.depth},
          {"awaited", group.awaited}};
}

}  // namespace nccltap::report
