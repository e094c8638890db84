#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "cli/watch/followed_journal.h"
#include "inputs/liveness.h"

namespace nccltap::cli {

// The journals in a folder and below it, which need not exist yet.
class JournalFolder {
 public:
  explicit JournalFolder(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Finds new journals, and reads what is new in all. Gives up early once `stop` is set.
  void look(const std::atomic<bool>& stop);
  // Those that say which process wrote them. Valid until the next look, unless retired.
  [[nodiscard]] std::vector<FollowedJournal*> journals();
  // Frees its memory. It is read again only if it changes.
  void retire(const FollowedJournal& journal);

  // How long a journal may show nothing new while its process lives.
  [[nodiscard]] Duration patience() const;
  [[nodiscard]] Clock::time_point last_arrival() const { return last_arrival_; }
  [[nodiscard]] std::int64_t bytes_read() const { return bytes_read_; }
  [[nodiscard]] const std::vector<std::string>& problems() const { return problems_; }

 private:
  // By the path of the first segment.
  using Listing = std::map<std::string, std::vector<journal::Segment>>;

  [[nodiscard]] Listing list();
  void follow_new(const Listing& listing);
  void forget_deleted(const Listing& listing);
  void note_delay(Duration delay);

  std::filesystem::path folder_;
  std::map<std::string, FollowedJournal> followed_;
  std::map<std::string, journal::Extent> retired_;
  std::vector<std::string> problems_;
  bool has_looked_ = false;
  Duration least_patience_ = longest_silence_in(folder_);
  Duration longest_delay_{};
  Clock::time_point longest_delay_at_;
  Clock::time_point last_arrival_;
  std::atomic<std::int64_t> bytes_read_ = 0;
};

}  // namespace nccltap::cli
