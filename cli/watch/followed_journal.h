#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "analysis/profiles/traffic_meter.h"
#include "journal/live/digest.h"
#include "journal/live/tail.h"

namespace nccltap::cli {

// The watch's own time. It never compares this with a host's, which may be wrong by any amount.
using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;

// One process, as far as its journal has been read.
class FollowedJournal {
 public:
  // `is_new` if it was not there when the watch began.
  FollowedJournal(std::filesystem::path path, bool is_new);

  void measure(std::vector<journal::Segment> listed);
  void read(std::size_t window);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] journal::Digest& digest() { return digest_; }
  [[nodiscard]] const journal::Digest& digest() const { return digest_; }
  [[nodiscard]] const Process& process() const { return digest_.process(); }
  [[nodiscard]] const analysis::TrafficMeter& traffic() const { return traffic_; }
  [[nodiscard]] std::int64_t bytes_read() const { return tail_.bytes_read(); }
  [[nodiscard]] journal::Extent extent() const { return tail_.extent(); }
  // Why the last reading failed. Empty if it did not.
  [[nodiscard]] const std::string& problem() const { return problem_; }

  // Whether it was written to during this watch.
  [[nodiscard]] bool was_seen_alive() const { return was_seen_alive_; }
  // When it last had something new, and for how long since it has been seen to have nothing.
  [[nodiscard]] Clock::time_point heard_at() const { return heard_at_; }
  [[nodiscard]] Duration silence() const { return measured_at_ - heard_at_; }
  // How long the file system held back what the last reading found.
  [[nodiscard]] Duration delay() const { return delay_; }

 private:
  std::filesystem::path path_;
  journal::Tail tail_;
  analysis::TrafficMeter traffic_;
  journal::Digest digest_;
  std::string problem_;
  bool was_read_ = false;
  bool was_seen_alive_;
  Clock::time_point measured_at_ = Clock::now();
  Clock::time_point heard_at_ = measured_at_;
  Duration silence_before_{};
  Duration delay_{};
};

}  // namespace nccltap::cli
