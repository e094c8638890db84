#include "collectors/writer/fact_queue.h"

#include <limits>
#include <utility>

namespace nccltap {
namespace {

// Reached only while the writer is stalled.
constexpr std::size_t kMostBytes = 4 << 20;
constexpr std::size_t kMostFailures = 1024;

}  // namespace

bool FactQueue::is_full() const {
  return bytes_.size() + copy_bytes_.size() > kMostBytes;
}

void FactQueue::note(std::string_view name, std::string_view value, std::optional<int> device) {
  const std::string text = std::string(name).append(1, '=').append(value);
  const std::lock_guard lock(mutex_);
  if (!is_full()) {
    facts_.add(journal::Note{.device = device.value_or(journal::kNone), .text = text});
  }
}

void FactQueue::add(const journal::Comm& comm) {
  const std::lock_guard lock(mutex_);
  if (!first_ && comm.rank >= 0 && comm.size > comm.rank) {
    first_ = Communicator{.rank = static_cast<int>(comm.rank), .size = static_cast<int>(comm.size)};
  }
  if (is_full()) {
    return;
  }
  facts_.add(comm);
  // Only the final form, which has a device: a copy of an earlier one would come after it.
  if (comm.device != journal::Comm::kUnknown) {
    copies_.add(comm);
  }
}

void FactQueue::add(const journal::Setup& setup) {
  const std::lock_guard lock(mutex_);
  has_setup_ = true;
  const bool is_new = setup.duration == journal::kNone && setup.result == 0;
  // The end of a call that is on record must follow, or it would look stuck.
  if (is_new && is_full()) {
    dropped_setups_.insert(setup.id);
    ++setups_dropped_;
  } else if (!dropped_setups_.contains(setup.id)) {
    facts_.add(setup);
    if (setup.duration != journal::kNone) {
      copies_.add(setup);
    }
  } else if (setup.duration != journal::kNone) {
    dropped_setups_.erase(setup.id);
  }
}

void FactQueue::add(const journal::Path& path) {
  const std::lock_guard lock(mutex_);
  facts_.add(path);
}

bool FactQueue::add(std::span<const journal::GraphCall> calls) {
  const std::lock_guard lock(mutex_);
  if (is_full()) {
    return false;
  }
  for (const journal::GraphCall& call : calls) {
    facts_.add(call);
    copies_.add(call);
  }
  return true;
}

void FactQueue::add_blocks(std::string_view blocks) {
  const std::lock_guard lock(mutex_);
  if (!is_full()) {
    bytes_ += blocks;
  }
}

std::uint8_t FactQueue::name(std::string_view text) {
  const std::lock_guard lock(mutex_);
  if (const auto known = names_.find(text); known != names_.end()) {
    return known->second;
  }
  if (text.empty() || names_.size() == std::numeric_limits<std::uint8_t>::max()) {
    return 0;
  }
  const auto index = static_cast<std::uint8_t>(names_.size() + 1);
  names_.emplace(text, index);
  facts_.add(journal::Name{.index = index, .text = text});
  return index;
}

void FactQueue::add_failure(std::int64_t id, std::string_view text) {
  const std::lock_guard lock(mutex_);
  if (failures_.size() < kMostFailures) {
    failures_.emplace(id, text);
  }
}

void FactQueue::take_blocks(std::string& bytes) {
  const std::lock_guard lock(mutex_);
  facts_.seal();
  copies_.seal();
  bytes += std::exchange(due_copies_, std::exchange(copy_bytes_, {}));
  bytes += std::exchange(bytes_, {});
}

std::string FactQueue::take_failure(std::int64_t id) {
  const std::lock_guard lock(mutex_);
  auto node = failures_.extract(id);
  return node ? std::move(node.mapped()) : std::string();
}

std::optional<Communicator> FactQueue::first_communicator() {
  const std::lock_guard lock(mutex_);
  return has_setup_ ? first_.value_or(Communicator{}) : first_;
}

std::int64_t FactQueue::calls_dropped() {
  const std::lock_guard lock(mutex_);
  return setups_dropped_;
}

}  // namespace nccltap
