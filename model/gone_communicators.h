#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "model/process.h"

// A job may make and end communicators without limit, and readers must not keep much of each.
namespace nccltap {

// For each of its communicators, whether it has ended, and is neither among the first few nor the
// last few that have. The first include the world, and a hang may involve the last.
[[nodiscard]] std::vector<bool> find_long_gone(const Process& process);

// From the `info` of a call that derives one communicator from another.
[[nodiscard]] std::optional<CommId> parent_named_in(std::string_view info);

// Splits of a communicator that were made, and whose rows a reader has let go of.
struct ForgottenSplits {
  CommId parent = 0;
  int count = 0;
};

inline constexpr std::string_view kForgottenSplits = "forgotten_splits";

[[nodiscard]] Fact fact_of(const ForgottenSplits& splits);
[[nodiscard]] std::optional<ForgottenSplits> forgotten_splits_in(const Fact& known);

}  // namespace nccltap
