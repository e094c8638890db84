#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <filesystem>
#include <string>
#include <string_view>

#include "journal/segments.h"
#include "model/descriptor.h"

namespace nccltap::journal {

// Appends blocks to a journal's segments, and keeps their total under a cap by removing the oldest
// calls. The facts of a removed segment move to the first one. Throws std::system_error.
class Writer {
 public:
  // `stem` includes the folder. Fails with EEXIST where that journal exists.
  // `preamble` is the block that opens every segment.
  Writer(std::filesystem::path stem, std::uint64_t cap_bytes, std::string preamble);

  // Takes whole blocks.
  void append(std::string_view blocks);

  // kPauseFlag, as it was at the last append or change.
  [[nodiscard]] bool is_flagged() const { return is_flagged_; }
  void set_flag(bool flagged);

  [[nodiscard]] const std::filesystem::path& stem() const { return stem_; }
  // The most that one append should hold for the cap to be kept closely.
  [[nodiscard]] std::uint64_t largest_append() const { return segment_limit_ / 2; }

 private:
  void start_segment(std::uint64_t number);
  void remove_oldest_calls();
  void strip_first_segment();
  void check_file_is_ours();
  [[nodiscard]] std::uint64_t total_size() const;

  std::filesystem::path stem_;
  std::uint64_t cap_;
  std::uint64_t segment_limit_;
  std::string preamble_;
  std::deque<Segment> segments_;
  bool first_is_stripped_ = false;
  bool is_flagged_ = false;
  Descriptor file_;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

}  // namespace nccltap::journal
