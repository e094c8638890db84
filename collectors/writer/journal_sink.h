#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "journal/writer.h"
#include "model/global_rank.h"
#include "model/process.h"

namespace nccltap {

// A process's journal, as the writer thread sees it: it has a name, and the disk may fail.
class JournalSink {
 public:
  struct Naming {
    Process process;
    LauncherRank launcher;
    // Where its files go, with the folder and without a suffix.
    std::function<std::filesystem::path(const Process&)> stem_for;
    std::uint64_t cap_bytes = 0;
  };

  explicit JournalSink(Naming naming) : naming_(std::move(naming)) {}

  [[nodiscard]] bool was_opened() const { return was_opened_; }
  // `first` gives the rank where no launcher does.
  void open(const Communicator& first);

  // False if the blocks are lost. After a failure it tries again now and then.
  [[nodiscard]] bool append(std::string_view blocks, std::int64_t now);
  void retry_now() { retry_at_ = std::min<std::int64_t>(retry_at_, 1); }

  [[nodiscard]] bool is_flagged() const { return writer_ && writer_->is_flagged(); }
  void set_flag(bool flagged) {
    if (writer_) {
      writer_->set_flag(flagged);
    }
  }

  [[nodiscard]] std::size_t largest_append() const;
  // The block that says whose journal this is.
  [[nodiscard]] const std::string& identity() const { return identity_; }
  // Nothing where there is no journal to read.
  [[nodiscard]] std::optional<std::filesystem::path> stem() const;

 private:
  void create(Process process);

  Naming naming_;
  std::string identity_;
  std::optional<journal::Writer> writer_;
  bool was_opened_ = false;
  std::int64_t retry_at_ = 0;
};

}  // namespace nccltap
