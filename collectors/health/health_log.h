#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <tuple>

#include "model/health_facts.h"

namespace nccltap {

// Chooses the readings that are worth writing. They outlast the size cap, so their number grows
// only with the logarithm of the run's length, even where a count never stops rising.
class HealthLog {
 public:
  // `write` is called under a lock.
  HealthLog(std::int64_t start_ns, std::function<void(const HealthReading&)> write)
      : start_ns_(start_ns), write_(std::move(write)) {}

  void offer(const HealthReading& reading);
  // Writes the latest of each count, where that was held back.
  void flush();

 private:
  struct Series {
    HealthReading written;
    HealthReading latest;
  };

  [[nodiscard]] bool is_due(const HealthReading& written, const HealthReading& latest) const;

  const std::int64_t start_ns_;
  const std::function<void(const HealthReading&)> write_;
  std::mutex mutex_;
  std::map<std::tuple<Sign, std::optional<int>, std::string>, Series> series_;
};

}  // namespace nccltap
