#include "collectors/writer/journal_sink.h"

#include <algorithm>
#include <system_error>

#include "collectors/log.h"
#include "journal/block_builder.h"
#include "model/numbers.h"

namespace nccltap {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kRetryAfter = 5 * kSecond;
constexpr std::size_t kLargestAppend = 256 * 1024;
constexpr int kMostNames = 1000;

}  // namespace

void JournalSink::open(const Communicator& first) {
  was_opened_ = true;
  Process process = naming_.process;
  process.communicators.push_back(first);
  assign_global_ranks(naming_.launcher, process);

  journal::BlockBuilder builder(journal::BlockKind::facts, identity_);
  builder.add(
      journal::Identity{.start_ns = process.start_ns.value_or(0),
                        .pid = process.pid.value_or(0),
                        .launcher_rank = naming_.launcher.rank.value_or(journal::kNone),
                        .launcher_world_size = naming_.launcher.world_size.value_or(journal::kNone),
                        .text = process.host});
  builder.seal();
  try {
    create(std::move(process));
  } catch (const std::system_error& error) {
    log::fault(std::string("nothing is recorded, since the journal cannot be made: ") +
               error.what() + ". Set NCCL_TAP_DIR to a folder that can be written.");
  }
}

void JournalSink::create(Process process) {
  fs::create_directories(naming_.stem_for(process).parent_path());
  for (int attempt = 1;; ++attempt) {
    try {
      writer_.emplace(naming_.stem_for(process), naming_.cap_bytes, identity_);
      log::info("recording to " + journal::segment_path(writer_->stem(), 0).string());
      return;
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::file_exists || attempt == kMostNames) {
        throw;
      }
      // Containers repeat host names and pids, and a frozen clock repeats the time.
      process.start_ns = process.start_ns.value_or(0) + kMicrosecond;
    }
  }
}

bool JournalSink::append(std::string_view blocks, std::int64_t now) {
  if (!writer_ || now < retry_at_) {
    return false;
  }
  try {
    writer_->append(blocks);
    return true;
  } catch (const std::system_error& error) {
    const bool is_gone = error.code() == std::errc::no_such_file_or_directory;
    const std::string outlook = is_gone ? "recording has stopped: " : "records are being lost: ";
    if (is_gone || retry_at_ == 0) {
      log::fault(outlook + error.what());
    }
    if (is_gone) {
      writer_.reset();
    }
    retry_at_ = now + kRetryAfter;
    return false;
  }
}

std::size_t JournalSink::largest_append() const {
  return writer_ ? std::min<std::size_t>(writer_->largest_append(), kLargestAppend)
                 : kLargestAppend;
}

std::optional<fs::path> JournalSink::stem() const {
  return writer_ ? std::optional(writer_->stem()) : std::nullopt;
}

}  // namespace nccltap
