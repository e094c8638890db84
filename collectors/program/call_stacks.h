#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "collectors/program/native_stack.h"
#include "collectors/python/call_frames.h"
#include "collectors/writer/fact_queue.h"

namespace nccltap {

// The stacks of NCCL calls: native frames if they are wanted, and then Python's. Each distinct one
// is put on record once. Native frames are addresses within files, which the command line names.
class CallStacks {
 public:
  CallStacks(FactQueue& fact_queue, bool takes_native_frames)
      : fact_queue_(fact_queue), takes_native_frames_(takes_native_frames) {}

  // The number of this thread's stack, from 1. 0 where it has none, or there are too many.
  // `python` is null in a program without it.
  [[nodiscard]] std::uint16_t take_here(python::CallFrames* python, bool is_work);

 private:
  static constexpr std::size_t kSlots = 16 * 1024;

  [[nodiscard]] std::optional<std::uint16_t> find(std::uint64_t key) const;
  void remember(std::uint64_t key, std::uint16_t number);
  [[nodiscard]] std::uint16_t number_of(const std::vector<LocatedFrame>& native,
                                        const python::Stack& python);
  [[nodiscard]] std::int64_t number_of(const CodeFile& file);

  FactQueue& fact_queue_;
  const bool takes_native_frames_;
  // Read without the lock. Each has a key's high bits, and a number in the low ones.
  std::array<std::atomic<std::uint64_t>, kSlots> slots_{};

  std::mutex mutex_;
  std::size_t slots_used_ = 0;
  // By a hash of their frames, since code that is made again gives the same stack another key.
  std::map<std::uint64_t, std::uint16_t> stacks_;
  std::map<std::uint64_t, std::int64_t> files_;
};

}  // namespace nccltap
