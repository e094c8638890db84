#pragma once

#include <cstdint>
#include <span>

#include "analysis/entry.h"
#include "analysis/entry_maker.h"
#include "analysis/options.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// Is told what the second pass finds. Calls about different sources, or different shards, come on
// different threads at once. A communicator belongs to one shard.
class PassObserver {
 public:
  PassObserver() = default;
  PassObserver(const PassObserver&) = delete;
  PassObserver& operator=(const PassObserver&) = delete;
  virtual ~PassObserver() = default;

  // The pass is much faster without them.
  [[nodiscard]] virtual bool needs_rows() const { return false; }
  virtual void row_read(int /*source*/, const Row& /*row*/, const RowContext& /*context*/) {}
  // For the first row of each launch.
  virtual void launches_read(int /*worker*/, std::span<const RowContext> /*launches*/) {}
  // Each entry comes after its rows, and before it is matched.
  virtual void entries_made(int /*source*/, std::span<const Entry> /*entries*/) {}
  virtual void batch_read(int /*source*/, std::int64_t /*settled_rows*/) {}
  virtual void matched(int shard, const Match& match) = 0;
  // On the calling thread, while nothing else runs.
  virtual void round_ended() {}
};

[[nodiscard]] int shard_count(const Study& study);

// Reads all sources side by side, in rounds that each cover the same stretch of the run's time, so
// that few operations are ever incomplete. A round takes about `batch_rows` from each source.
void run_second_pass(Study& study, const Options& options, int batch_rows, PassObserver& observer);

}  // namespace nccltap::analysis
