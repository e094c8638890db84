#pragma once

#include <cstdint>

#include "analysis/clocks.h"
#include "analysis/gaps.h"
#include "analysis/layout.h"
#include "analysis/options.h"
#include "analysis/parallel.h"
#include "analysis/scan.h"
#include "analysis/transcripts.h"

namespace nccltap::analysis {

// All that is known of a run after the first pass over its rows.
struct Study {
  // That pass is this part of the whole work.
  static constexpr double kFirstPass = 0.35;

  // Transcripts repay their making only where the second pass takes rows in short.
  enum class Rereading : std::uint8_t { in_short, in_full };

  Study(const Run& run, const Options& options, Rereading rereading)
      : workers(worker_count(options)),
        layout(run),
        transcripts(rereading == Rereading::in_short ? Transcripts(layout, workers)
                                                     : Transcripts()),
        scan(scan_run(layout, transcripts, workers, Progress(options, 0, kFirstPass))),
        clocks(layout, scan, workers) {
    scan.clock_samples = {};
    find_filtered_ranks(layout, scan);
  }

  int workers;
  Layout layout;
  Transcripts transcripts;
  Scan scan;
  Clocks clocks;
};

}  // namespace nccltap::analysis
