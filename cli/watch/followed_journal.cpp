#include "cli/watch/followed_journal.h"

#include <stdexcept>
#include <utility>

namespace nccltap::cli {

FollowedJournal::FollowedJournal(std::filesystem::path path, bool is_new)
    : path_(std::move(path)),
      digest_([this](const Row& row) { traffic_.add(row); }),
      was_seen_alive_(is_new) {}

void FollowedJournal::measure(std::vector<journal::Segment> listed) {
  problem_.clear();
  silence_before_ = silence();
  measured_at_ = Clock::now();
  try {
    tail_.measure(std::move(listed));
  } catch (const std::runtime_error& error) {
    problem_ = error.what();
  }
}

void FollowedJournal::read(std::size_t window) {
  delay_ = {};
  if (!problem_.empty()) {
    return;
  }
  const std::optional<std::int64_t> awake_before = digest_.awake_ns();
  digest_.set_window(window);
  try {
    if (tail_.read(digest_)) {
      heard_at_ = measured_at_;
      was_seen_alive_ = was_seen_alive_ || was_read_;
      // A process that had stopped wrote nothing meanwhile that could have been held back.
      const std::optional<std::int64_t> awake = digest_.awake_ns();
      const bool had_stopped = awake && (!awake_before || awake < awake_before);
      delay_ = had_stopped ? Duration() : silence_before_;
    }
    was_read_ = true;
  } catch (const std::runtime_error& error) {
    problem_ = error.what();
  }
  digest_.settle();
}

}  // namespace nccltap::cli
