#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/result.h"
#include "cli/watch/followed_journal.h"
#include "cli/watch/journal_folder.h"

namespace nccltap::cli {

enum class Judgement : std::uint8_t { no_hang, unsure, hang };

// Decides when the analysis is to be believed. It takes the end of each file for the present, but
// a file that is behind makes its rank look absent or dead.
class HangJudge {
 public:
  explicit HangJudge(Duration stall) : stall_(stall) {}

  [[nodiscard]] Judgement judge(const analysis::Result& result,
                                std::span<FollowedJournal* const> run, const JournalFolder& folder);

 private:
  struct Suspicion {
    std::vector<int> ranks;
    Clock::time_point since;
    bool is_confirmed = false;
  };

  [[nodiscard]] bool has_caught_up(const FollowedJournal& journal, std::int64_t due_ns,
                                   const Suspicion& suspicion, Duration patience) const;
  [[nodiscard]] bool has_just_resumed(std::span<FollowedJournal* const> run,
                                      Duration patience) const;

  Duration stall_;
  std::optional<Suspicion> suspicion_;
};

}  // namespace nccltap::cli
