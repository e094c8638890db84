#pragma once

#include <cstddef>
#include <span>
#include <unordered_set>
#include <vector>

#include "analysis/delay/chance.h"
#include "analysis/delay/model.h"

namespace nccltap::analysis::delay {

// One event cannot pass a test of chance. But the greatest of many random delays is hardly ever
// four times the next, even where their tail is heavy.
inline constexpr double kPauseOverRivals = 4;
// More pauses than this are a habit: of one rank, or where different ranks have them, of the job.
inline constexpr std::size_t kFewPauses = 3;

// The steps in which a rank lost far more than it usually does, and than others ever did; the
// longest first. `on_host` has those whose greatest excess at any place was the host's.
[[nodiscard]] std::vector<const RankStep*> find_pauses(
    const Model& model, std::span<const Series> by_rank,
    const std::unordered_set<const RankStep*>& on_host);

}  // namespace nccltap::analysis::delay
