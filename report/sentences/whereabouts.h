#pragma once

#include <span>
#include <string>

#include "analysis/finding.h"

// Where in the program ranks were, in words.
namespace nccltap::report {

// Of the first of the finding's places at that moment that has the rank and a site. May be null.
[[nodiscard]] const Site* site_of(const analysis::Finding& finding, int rank,
                                  analysis::Moment moment);
// Where the first of those ranks stood the longest, and which of them stood there too. May be null.
[[nodiscard]] const analysis::Whereabouts* stall_of(const analysis::Finding& finding,
                                                    std::span<const int> ranks);
// " at train.py:88 in evaluate", or nothing.
[[nodiscard]] std::string at_text(const Site* site);

// "`load_batch` (data.py:41)", "range data/load", or both.
[[nodiscard]] std::string code_text(const analysis::Whereabouts& place);
// What its places add to a finding's summary: whole sentences, each after a space.
[[nodiscard]] std::string sentences_of_places(const analysis::Finding& finding);

// For the evidence under a finding: "Called from", and "train.py:88 in evaluate, on ranks 0-3".
[[nodiscard]] std::string label_of(const analysis::Whereabouts& place);
[[nodiscard]] std::string place_text(const analysis::Whereabouts& place);

}  // namespace nccltap::report
