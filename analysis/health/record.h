#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/health_evidence.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis::health {

// Unix times on the aligned clock.
struct Window {
  std::int64_t from_ns = 0;
  std::int64_t until_ns = kImplausible;
};

// All health readings of a run, by rank. A process's ports are filed under each of its ranks.
class Record {
 public:
  explicit Record(const ScannedJob& job);

  // What rose in that time, or had begun within `lasting_ns` before it and was not over.
  [[nodiscard]] std::vector<HealthEvidence> evidence_of(int rank, Window window,
                                                        std::int64_t lasting_ns = 0) const;
  // The mean clock of the rank's GPU at work, slowdowns included.
  [[nodiscard]] std::optional<double> clock_of(int rank, Window window) const;

 private:
  struct Point {
    std::int64_t time_ns = 0;
    std::int64_t value = 0;
  };
  using Series = std::vector<Point>;
  using Readings = std::map<std::pair<Sign, std::string>, Series>;

  [[nodiscard]] const Series& series_of(int rank, Sign sign, const std::string& part = "") const;
  [[nodiscard]] std::optional<std::int64_t> last_of(int rank, Sign sign) const;
  [[nodiscard]] double share_in(int rank, Sign slowdown, Window window) const;
  [[nodiscard]] HealthEvidence begin_evidence(int rank, Sign sign, const std::string& part) const;
  void add_rise(int rank, Window window, std::int64_t lasting_ns, HealthEvidence& evidence) const;

  const ScannedJob& job_;
  std::vector<Readings> by_rank_;
};

}  // namespace nccltap::analysis::health
