#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "collectors/python/stack_reader.h"
#include "collectors/writer/fact_queue.h"

namespace nccltap::python {

// Puts all threads' stacks on record once the job has made no call for far longer than usual, and
// again when they change. Times are the process's.
class StallWatch {
 public:
  StallWatch(Interpreter& interpreter, FactQueue& fact_queue)
      : fact_queue_(fact_queue), reader_(interpreter, 0) {}

  void note_progress(std::int64_t now);
  // When there has been none since the last time.
  void look(Address training_thread, bool waits_for_gpu, std::int64_t now);

 private:
  // A job that stalls again and again may write one snapshot a minute, after this many.
  static constexpr double kMostSaved = 24;

  [[nodiscard]] std::int64_t patience() const;
  // The training thread's first, and then each other stack once.
  [[nodiscard]] std::vector<Stack> read_stacks(Address training_thread, std::int64_t now);
  void write(const journal::Snapshot& snapshot, const std::vector<Stack>& stacks);

  FactQueue& fact_queue_;
  std::int64_t last_progress_ = 0;
  // The longest time without a call in each of the latest stretches of a second or more.
  std::array<std::int64_t, 9> longest_gaps_{};
  std::size_t stretch_ = 0;
  std::int64_t stretch_start_ = 0;

  std::int64_t last_look_ = 0;
  double snapshots_left_ = kMostSaved;
  // Hashes: of the training thread's stack at the last look, and of the stacks on record.
  std::uint64_t last_seen_ = 0;
  std::optional<std::vector<std::uint64_t>> written_;
  StackReader reader_;
};

}  // namespace nccltap::python
