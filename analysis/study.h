#pragma once

#include "analysis/clocks.h"
#include "analysis/layout.h"
#include "analysis/options.h"
#include "analysis/parallel.h"
#include "analysis/scan.h"

namespace nccltap::analysis {

// All that is known of a run after the first pass over its rows.
struct Study {
  // That pass is this part of the whole work.
  static constexpr double kFirstPass = 0.35;

  Study(const Run& run, const Options& options)
      : workers(worker_count(options)),
        layout(run),
        scan(scan_run(layout, workers, Progress(options, 0, kFirstPass))),
        clocks(layout, scan, workers) {}

  int workers;
  Layout layout;
  Scan scan;
  Clocks clocks;
};

}  // namespace nccltap::analysis
