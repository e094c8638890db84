#pragma once

#include "analysis/options.h"
#include "analysis/run/clocks.h"
#include "analysis/run/gaps.h"
#include "analysis/run/layout.h"
#include "analysis/run/scan.h"

namespace nccltap::analysis {

// All that is known of a run after the first pass over its rows.
struct ScannedJob {
  // That pass is this part of the whole work.
  static constexpr double kFirstPass = 0.35;

  ScannedJob(const Run& run, const Options& options)
      : workers(options.threads),
        layout(run),
        scan(scan_run(layout, workers, PassProgress(options, 0, kFirstPass))),
        clocks(layout, scan, workers) {
    scan.clock_samples = {};
    find_filtered_ranks(layout, scan);
  }

  int workers;
  Layout layout;
  Scan scan;
  Clocks clocks;
};

}  // namespace nccltap::analysis
