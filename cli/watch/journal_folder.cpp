#include "cli/watch/journal_folder.h"

#include <algorithm>
#include <system_error>

#include "inputs/find_files.h"
#include "inputs/liveness.h"
#include "system/parallel.h"

namespace nccltap::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// The recent calls of all processes together, which each look analyses, and of one.
constexpr std::size_t kAllWindows = 512 * 1024;
constexpr std::size_t kLeastWindow = 256;
constexpr std::size_t kLargestWindow = 4096;

constexpr Duration kMostPatience = 3min;
constexpr Duration kDelayIsRemembered = 10min;

journal::Extent extent_of(const std::vector<journal::Segment>& segments) {
  const journal::Segment& last = *std::ranges::max_element(segments, {}, &journal::Segment::number);
  std::error_code gone;
  return {last.number, fs::file_size(last.path, gone)};
}

}  // namespace

JournalFolder::Listing JournalFolder::list() {
  Listing listing;
  std::error_code error;
  if (fs::status(folder_, error).type() == fs::file_type::not_found) {
    return listing;
  }
  least_patience_ = longest_silence_in(folder_);
  for (const fs::path& file : files_below(folder_, problems_)) {
    if (file.native().ends_with(".tap")) {
      listing[journal::first_segment_of(file).native()].push_back(
          {.path = file, .number = journal::number_of_segment(file)});
    }
  }
  return listing;
}

void JournalFolder::follow_new(const Listing& listing) {
  for (const auto& [path, segments] : listing) {
    if (const auto retired = retired_.find(path); retired != retired_.end()) {
      if (retired->second == extent_of(segments)) {
        continue;
      }
      retired_.erase(retired);
    }
    if (followed_.try_emplace(path, path, has_looked_).second) {
      last_arrival_ = Clock::now();
    }
  }
}

void JournalFolder::forget_deleted(const Listing& listing) {
  const auto is_deleted = [&](const auto& known) { return !listing.contains(known.first); };
  std::erase_if(followed_, is_deleted);
  std::erase_if(retired_, is_deleted);
}

void JournalFolder::look(const std::atomic<bool>& stop) {
  problems_.clear();
  Listing listing = list();
  // What a folder that cannot be listed just now held is still there.
  if (problems_.empty()) {
    forget_deleted(listing);
  }
  follow_new(listing);
  has_looked_ = true;

  std::vector<std::pair<FollowedJournal*, std::vector<journal::Segment>>> work;
  for (auto& [path, journal] : followed_) {
    if (const auto listed = listing.find(path); listed != listing.end()) {
      work.emplace_back(&journal, std::move(listed->second));
    }
  }
  for_each_index(work.size(), [&](std::size_t index) {
    work[index].first->measure(std::move(work[index].second));
  });
  const std::size_t window =
      std::clamp(kAllWindows / std::max<std::size_t>(work.size(), 1), kLeastWindow, kLargestWindow);
  for_each_index(work.size(), [&](std::size_t index) {
    FollowedJournal& journal = *work[index].first;
    const std::int64_t before = journal.bytes_read();
    if (!stop) {
      journal.read(window);
    }
    bytes_read_ += journal.bytes_read() - before;
  });
  for (const auto& [journal, segments] : work) {
    note_delay(journal->delay());
    if (!journal->problem().empty()) {
      problems_.push_back(journal->problem());
    }
  }
}

void JournalFolder::note_delay(Duration delay) {
  if (delay >= longest_delay_ || Clock::now() - longest_delay_at_ > kDelayIsRemembered) {
    longest_delay_ = delay;
    longest_delay_at_ = Clock::now();
  }
}

Duration JournalFolder::patience() const {
  return std::clamp(2 * longest_delay_, least_patience_, kMostPatience);
}

std::vector<FollowedJournal*> JournalFolder::journals() {
  std::vector<FollowedJournal*> readable;
  for (auto& [path, journal] : followed_) {
    if (journal.digest().is_readable()) {
      readable.push_back(&journal);
    }
  }
  return readable;
}

void JournalFolder::retire(const FollowedJournal& journal) {
  const std::string path = journal.path().native();
  retired_[path] = journal.extent();
  followed_.erase(path);
}

}  // namespace nccltap::cli
