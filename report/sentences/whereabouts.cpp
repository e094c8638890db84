#include "report/sentences/whereabouts.h"

#include <algorithm>
#include <array>
#include <variant>
#include <vector>

#include "report/sentences/naming.h"
#include "report/sentences/wording.h"

namespace nccltap::report {
namespace {

using analysis::Finding;
using analysis::Moment;
using analysis::Whereabouts;

std::string slow_code_text(const Finding& finding, const Whereabouts& place) {
  const std::string who = capitalised(ranks_text(place.ranks));
  const std::string time = duration_text(place.spent_ns.value_or(0));
  if (finding.kind == analysis::FindingKind::incident) {
    return who + " spent " + time + " more in " + code_text(place) + " than in a usual step.";
  }
  const auto* const straggler = std::get_if<analysis::StragglerEvidence>(&finding.evidence);
  if (straggler != nullptr && straggler->every > 1) {
    return who + " spends " + time + " more each time in " + code_text(place) + '.';
  }
  return who + " spends " + time + " a step more in " + code_text(place) +
         (straggler != nullptr ? "." : " than before.");
}

}  // namespace

const Site* site_of(const Finding& finding, int rank, Moment moment) {
  for (const analysis::Party& party : finding.parties) {
    for (const Whereabouts& place : party.whereabouts) {
      if (place.moment == moment && place.site && std::ranges::binary_search(place.ranks, rank)) {
        return &*place.site;
      }
    }
  }
  return nullptr;
}

const Whereabouts* stall_of(const Finding& finding, std::span<const int> ranks) {
  for (const analysis::Party& party : finding.parties) {
    for (const Whereabouts& place : party.whereabouts) {
      if (is_any_of(place.moment, Moment::stall, Moment::end) && place.site && !ranks.empty() &&
          std::ranges::binary_search(place.ranks, ranks.front())) {
        return &place;
      }
    }
  }
  return nullptr;
}

std::string at_text(const Site* site) {
  return site != nullptr ? " at " + site->text() : "";
}

std::string code_text(const Whereabouts& place) {
  std::string range = place.range.empty() ? "" : "range " + place.range;
  if (!place.site) {
    return range;
  }
  return '`' + place.site->function + "` (" + place.site->source() + ')' +
         (range.empty() ? "" : ", in " + range);
}

std::string sentences_of_places(const Finding& finding) {
  std::vector<std::string> odd_calls;
  std::int64_t seq = 0;
  for (const analysis::Party& party : finding.parties) {
    for (const Whereabouts& place : party.whereabouts) {
      if (place.moment == Moment::slow) {
        return ' ' + slow_code_text(finding, place);
      }
      if (place.moment == Moment::odd_call && place.site) {
        odd_calls.push_back(ranks_text(place.ranks) + (odd_calls.empty() ? " called" : "") +
                            at_text(&*place.site));
        seq = place.seq.value_or(0);
      }
    }
  }
  return odd_calls.empty() ? ""
                           : " They fell out of step at " + seq_text(seq) + ", which " +
                                 list_text(odd_calls) + '.';
}

std::string label_of(const Whereabouts& place) {
  constexpr std::array kLabels{"Out of step from",   "Called from",    "Last call from",
                               "Stalled earlier at", "Record ends in", "Another thread",
                               "Time goes to"};
  static_assert(kLabels.size() == static_cast<std::size_t>(Moment::slow) + 1);
  return place.moment == Moment::end && place.site
             ? "Stalled at"
             : kLabels[static_cast<std::size_t>(place.moment)];
}

std::string place_text(const Whereabouts& place) {
  std::string text = place.site ? place.site->text() : "";
  if (!place.range.empty()) {
    text += (text.empty() ? "range " : ", in range ") + place.range;
  }
  return (text.empty() ? "this stack" : text) + ", on " + ranks_text(place.ranks);
}

}  // namespace nccltap::report
