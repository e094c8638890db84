#include "collectors/health/health_log.h"

#include <cstdlib>

#include "model/vocabulary.h"

namespace nccltap {

bool HealthLog::is_due(const HealthReading& written, const HealthReading& latest) const {
  const std::int64_t change = std::abs(latest.value - written.value);
  if (is_clock(latest.sign)) {
    return 50 * change > written.value;
  }
  if (is_any_of(latest.sign, Sign::port_down, Sign::port_up)) {
    return true;
  }
  // It has grown by this part, or the run has. Some fabrics retransmit on every port, all the time.
  const std::int64_t part = latest.sign == Sign::port_retransmissions ? 2 : kHealthResolution;
  return change >= written.value / part ||
         latest.time_ns - written.time_ns >= (written.time_ns - start_ns_) / part;
}

void HealthLog::offer(const HealthReading& reading) {
  const std::lock_guard lock(mutex_);
  Series& series = series_[{reading.sign, reading.device, reading.part}];
  if (reading.value != series.latest.value) {
    series.latest = reading;
  }
  if (reading.value != series.written.value && is_due(series.written, reading)) {
    series.written = series.latest;
    write_(series.latest);
  }
}

void HealthLog::flush() {
  const std::lock_guard lock(mutex_);
  for (auto& [key, series] : series_) {
    if (!is_clock(series.latest.sign) && series.latest.value != series.written.value) {
      series.written = series.latest;
      write_(series.latest);
    }
  }
}

}  // namespace nccltap
