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
#include "model/numbers.h"

namespace nccltap::analysis::health {

// Of a fault: for how long after it was seen it can explain a failure, and how late it may be seen.
// A transfer is retried, and a GPU's firmware waited for, for up to about this long.
inline constexpr std::int64_t kFaultReach = 60 * kSecond;

// Unix times on the aligned clock.
struct Window {
  std::int64_t from_ns = 0;
  std::int64_t until_ns = kImplausible;
  // An earlier fault that is still in force then counts too, and one that did no harm does not.
  bool is_of_failure = false;
};

// All health readings of a run, by rank. A process's ports are filed under each of its ranks.
class Record {
 public:
  explicit Record(const ScannedJob& job);

  // What rose in that time, once for each GPU or port: the gravest first, and then the greatest.
  [[nodiscard]] std::vector<HealthEvidence> evidence_of(const std::vector<int>& ranks,
                                                        Window window) const;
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
  [[nodiscard]] std::optional<double> mean_of(int rank, Sign clock, Window window) const;
  [[nodiscard]] double share_in(int rank, Sign slowdown, Window window) const;
  [[nodiscard]] HealthEvidence begin_evidence(int rank, Sign sign, const std::string& part) const;
  [[nodiscard]] std::int64_t last_use_of_network_ns(int rank) const;
  [[nodiscard]] bool is_still_in_force(int rank, const HealthEvidence& fault,
                                       std::int64_t time_ns) const;
  [[nodiscard]] bool was_outlived(int rank, const HealthEvidence& rise) const;
  void add_rises(int rank, Window window, HealthEvidence& evidence) const;
  [[nodiscard]] std::vector<HealthEvidence> evidence_of(int rank, Window window) const;

  const ScannedJob& job_;
  std::vector<Readings> by_rank_;
};

}  // namespace nccltap::analysis::health
