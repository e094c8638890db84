#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_set>

#include "journal/records.h"
#include "journal/segments.h"
#include "model/vocabulary.h"

namespace nccltap::journal {

// The reader takes a stray byte for a lost block, which may have ended a set-up call.
inline constexpr char kLostFacts = '\0';

// Copies a segment of facts without the communicators that are `gone`, unless their index is
// `in_use`. Adds the splits that made them to `forgotten_splits`, by parent.
[[nodiscard]] std::string abridge_facts(const Segment& facts,
                                        const std::unordered_set<CommId>& gone,
                                        const std::set<Field>& in_use,
                                        std::map<CommId, int>& forgotten_splits);

}  // namespace nccltap::journal
