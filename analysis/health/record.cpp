#include "analysis/health/record.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "model/numbers.h"

namespace nccltap::analysis::health {

Record::Record(const ScannedJob& job) : job_(job), by_rank_(job.layout.ranks.size()) {
  for (int rank = 0; rank < std::ssize(by_rank_); ++rank) {
    const Rank& place = job.layout.ranks[rank];
    for (const Fact& known : job.layout.process_of(rank).facts) {
      if (known.device && place.device && known.device != place.device) {
        continue;
      }
      if (known.name == fact::kDriverError) {
        by_rank_[rank].try_emplace({Sign::cuda_error, known.value});
      } else if (const std::optional<HealthReading> reading = health_reading_in(known)) {
        if (const auto time_ns = job.clocks.aligned(place.host, plausible(reading->time_ns))) {
          by_rank_[rank][{reading->sign, reading->part}].push_back({*time_ns, reading->value});
        }
      }
    }
    for (auto& [key, series] : by_rank_[rank]) {
      std::ranges::stable_sort(series, {}, &Point::time_ns);
    }
  }
}

const Record::Series& Record::series_of(int rank, Sign sign, const std::string& part) const {
  static const Series none;
  const auto found = by_rank_[rank].find({sign, part});
  return found != by_rank_[rank].end() ? found->second : none;
}

std::optional<std::int64_t> Record::last_of(int rank, Sign sign) const {
  const Series& series = series_of(rank, sign);
  return series.empty() ? std::nullopt : std::optional(series.back().value);
}

double Record::share_in(int rank, Sign slowdown, Window window) const {
  const Series& series = series_of(rank, slowdown);
  const Process& process = job_.layout.process_of(rank);
  const int host = job_.layout.ranks[rank].host;
  const std::optional<std::int64_t> start_ns = job_.clocks.aligned(host, process.start_ns);
  if (series.empty() || !start_ns) {
    return 0;
  }
  const auto slowed_ns_at = [&](std::int64_t time_ns) {
    const auto next = std::ranges::upper_bound(series, time_ns, {}, &Point::time_ns);
    const Point before = next != series.begin() ? *std::prev(next) : Point{*start_ns, 0};
    const Point after = next != series.end() ? *next : before;
    const auto part =
        static_cast<double>(time_ns - before.time_ns) /
        static_cast<double>(std::max<std::int64_t>(after.time_ns - before.time_ns, 1));
    return (static_cast<double>(before.value) +
            (part * (static_cast<double>(after.value) - static_cast<double>(before.value)))) *
           kMillisecond;
  };
  const std::int64_t from_ns = std::max(window.from_ns, *start_ns);
  std::int64_t until_ns = std::min(
      window.until_ns, job_.clocks.aligned(host, process.heartbeat_ns).value_or(window.until_ns));
  // A count that still rises is written this much late, so the last reading ends what is known.
  const std::int64_t last_ns = series.back().time_ns;
  if (until_ns - last_ns <= std::max(kSecond / 2, (last_ns - *start_ns) / 16)) {
    until_ns = std::min(until_ns, last_ns);
  }
  return until_ns <= from_ns ? 0
                             : std::clamp((slowed_ns_at(until_ns) - slowed_ns_at(from_ns)) /
                                              static_cast<double>(until_ns - from_ns),
                                          0.0, 1.0);
}

std::optional<double> Record::clock_of(int rank, Window window) const {
  const std::optional<std::int64_t> slowed = last_of(rank, Sign::slowed_clock);
  const std::optional<std::int64_t> usual = last_of(rank, Sign::clock);
  if (!slowed && !usual) {
    return std::nullopt;
  }
  const double share = share_in(rank, Sign::thermal_slowdown, window) +
                       share_in(rank, Sign::hardware_slowdown, window);
  return std::lerp(static_cast<double>(usual.value_or(slowed.value_or(0))),
                   static_cast<double>(slowed.value_or(usual.value_or(0))), std::min(share, 1.0));
}

HealthEvidence Record::begin_evidence(int rank, Sign sign, const std::string& part) const {
  const Layout& layout = job_.layout;
  HealthEvidence evidence{
      .sign = sign, .part = part, .host = layout.hosts[layout.ranks[rank].host]};
  if (!is_of_port(sign)) {
    evidence.rank = layout.ranks[rank].global;
    evidence.device = layout.ranks[rank].device;
    evidence.gpu_uuid = layout.gpu_fact_of(rank, fact::kGpuUuid);
    evidence.gpu_bus_id = layout.gpu_fact_of(rank, fact::kGpuBus);
  }
  return evidence;
}

void Record::add_rise(int rank, Window window, std::int64_t lasting_ns,
                      HealthEvidence& evidence) const {
  const Series& ups = series_of(rank, Sign::port_up, evidence.part);
  std::int64_t before = 0;
  for (const auto& [time_ns, value] : series_of(rank, evidence.sign, evidence.part)) {
    const std::int64_t rise = value - std::exchange(before, value);
    std::optional<std::int64_t> recovered_ns;
    if (const auto up = std::ranges::lower_bound(ups, time_ns, {}, &Point::time_ns);
        evidence.sign == Sign::port_down && up != ups.end()) {
      recovered_ns = up->time_ns;
    }
    const std::int64_t over_ns =
        std::min(time_ns + lasting_ns, recovered_ns.value_or(kImplausible));
    if (rise > 0 && over_ns >= window.from_ns && time_ns <= window.until_ns) {
      add_to(evidence.count, rise);
      evidence.time_ns = evidence.time_ns.value_or(time_ns);
      evidence.recovered_ns = recovered_ns;
    }
  }
}

std::vector<HealthEvidence> Record::evidence_of(int rank, Window window,
                                                std::int64_t lasting_ns) const {
  std::vector<HealthEvidence> found;
  for (const auto& [key, series] : by_rank_[rank]) {
    const auto& [sign, part] = key;
    if (is_clock(sign) || sign == Sign::port_up) {
      continue;
    }
    HealthEvidence evidence = begin_evidence(rank, sign, part);
    const bool is_fault = sign <= Sign::xid || sign == Sign::port_down;
    add_rise(rank, window, is_fault ? lasting_ns : 0, evidence);
    if (sign == Sign::cuda_error) {
      // It has no time, but a process does nothing more on that GPU afterwards.
      evidence.count = 1;
    } else if (is_slowdown(sign)) {
      evidence.throttling = {.share = share_in(rank, sign, window),
                             .clock_mhz = last_of(rank, Sign::slowed_clock)};
    }
    if (evidence.count > 0 || evidence.throttling.value_or(Throttling{}).share > 0) {
      found.push_back(std::move(evidence));
    }
  }
  return found;
}

}  // namespace nccltap::analysis::health
