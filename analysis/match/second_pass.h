#pragma once

#include <cstdint>
#include <span>

#include "analysis/match/entry.h"
#include "analysis/match/entry_maker.h"
#include "analysis/options.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// Is told what the second pass finds. Calls about different sources, or different communicators,
// come on different threads at once. Each thread has a number below ScannedJob::workers.
class PassObserver {
 public:
  PassObserver() = default;
  PassObserver(const PassObserver&) = delete;
  PassObserver& operator=(const PassObserver&) = delete;
  virtual ~PassObserver() = default;

  virtual void row_read(int worker, int source, const Row& row, const RowContext& context) = 0;
  // Each entry comes after its rows, and before it is matched.
  virtual void entries_made(int /*source*/, std::span<const Entry> /*entries*/) {}
  virtual void batch_read(int /*source*/, std::int64_t /*settled_rows*/) {}
  virtual void matched(int worker, const Match& match) = 0;
  // On the calling thread, while nothing else runs.
  virtual void round_ended() {}
};

// Reads all sources side by side, in rounds that each cover the same stretch of the run's time, so
// that few operations are ever incomplete. A round takes about `batch_rows` from each source.
void run_second_pass(ScannedJob& job, const Options& options, int batch_rows,
                     PassObserver& observer);

}  // namespace nccltap::analysis
