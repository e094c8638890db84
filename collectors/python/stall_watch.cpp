#include "collectors/python/stall_watch.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "collectors/python/frame_tree.h"
#include "model/numbers.h"

namespace nccltap::python {
namespace {

constexpr std::int64_t kTimesUsual = 5;
constexpr std::int64_t kLeastPatience = kSecond;
constexpr std::int64_t kMostPatience = 60 * kSecond;
constexpr std::int64_t kLookPeriod = kSecond;
constexpr double kSnapshotEarnedIn = 60.0 * kSecond;
constexpr std::size_t kMostStalledThreads = 64;
// A thread that runs may change its frames under a reading.
constexpr int kMostReadings = 4;

}  // namespace

void StallWatch::note_progress(std::int64_t now) {
  if (std::exchange(written_, std::nullopt)) {
    write({.time = now, .since = journal::kNone}, {});
  }
  std::int64_t& longest = longest_gaps_[stretch_];
  longest = std::max(longest, now - std::exchange(last_progress_, now));
  if (now - stretch_start_ >= kSecond) {
    stretch_start_ = now;
    stretch_ = (stretch_ + 1) % longest_gaps_.size();
    longest_gaps_[stretch_] = 0;
  }
}

// By the median, so that start-up and checkpoints do not count as usual.
std::int64_t StallWatch::patience() const {
  auto gaps = longest_gaps_;
  std::ranges::sort(gaps);
  return std::clamp(kTimesUsual * gaps[gaps.size() / 2], kLeastPatience, kMostPatience);
}

void StallWatch::look(Address training_thread, bool waits_for_gpu, std::int64_t now) {
  if (now - last_progress_ < patience() || now - last_look_ < kLookPeriod) {
    return;
  }
  const auto passed = static_cast<double>(now - std::exchange(last_look_, now));
  snapshots_left_ = std::min(snapshots_left_ + (passed / kSnapshotEarnedIn), kMostSaved);

  const std::vector<Stack> stacks = read_stacks(training_thread, now);
  std::vector<std::uint64_t> keys(stacks.size());
  std::ranges::transform(stacks, keys.begin(), key_of);
  // Half are kept for when the training thread comes to rest, which is what a hang looks like.
  const bool has_come_to_rest = std::exchange(last_seen_, keys.front()) == keys.front() &&
                                (!written_ || written_->front() != keys.front());
  if (keys != written_ && snapshots_left_ >= (has_come_to_rest ? 1 : kMostSaved / 2)) {
    write({.time = now, .since = last_progress_, .waits = waits_for_gpu ? 1 : 0}, stacks);
    written_ = std::move(keys);
    snapshots_left_ -= 1;
  }
}

std::vector<Stack> StallWatch::read_stacks(Address training_thread, std::int64_t now) {
  const auto read = [&](Address thread) {
    Stack stack;
    for (int reading = 0; reading < kMostReadings && !reader_.read(thread, now, stack);) {
      ++reading;
    }
    return stack;
  };
  std::vector<Stack> stacks{read(training_thread)};
  bool may_be_in_hook = waits_for_autograd(stacks.front());
  std::vector<Address> threads = reader_.threads();
  threads.resize(std::min(threads.size(), kMostStalledThreads));
  for (const Address thread : threads) {
    Stack stack = thread != training_thread ? read(thread) : Stack();
    if (stack.empty() || std::ranges::count(stacks, key_of(stack), key_of) > 0) {
      continue;
    }
    // What the autograd thread does, it does for the thread that waits in backward().
    if (may_be_in_hook && thread != threads.front() && !was_started_by_python(stack)) {
      stacks.front().insert(stacks.front().begin(), stack.begin(), stack.end());
      may_be_in_hook = false;
    } else {
      stacks.push_back(std::move(stack));
    }
  }
  std::ranges::for_each(stacks, abridge);
  return stacks;
}

void StallWatch::write(const journal::Snapshot& snapshot, const std::vector<Stack>& stacks) {
  std::string bytes;
  journal::BlockBuilder records(journal::BlockKind::stall, bytes);
  records.add(snapshot);
  FrameTree tree(records);
  std::int64_t bytes_left = FrameTree::kNoLimit;
  for (const Stack& stack : stacks) {
    records.add(journal::Sample{.node = tree.add(stack, bytes_left)});
  }
  records.seal();
  fact_queue_.add_blocks(bytes);
}

}  // namespace nccltap::python
