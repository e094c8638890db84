#include "analysis/health/record.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <ranges>
#include <tuple>

#include "analysis/health/meaning.h"

namespace nccltap::analysis::health {
namespace {

// Between the host's clock and the end of an operation, also where that was polled.
constexpr std::int64_t kClockError = 100 * kMillisecond;

}  // namespace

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

// Each reading is the mean of a stretch that ends with it, and holds until the next one's begins.
std::optional<double> Record::mean_of(int rank, Sign clock, Window window) const {
  const Series& series = series_of(rank, clock);
  if (series.empty()) {
    return std::nullopt;
  }
  const Process& process = job_.layout.process_of(rank);
  const std::int64_t from_ns = std::max(window.from_ns, series.front().time_ns);
  std::int64_t until_ns =
      std::min(window.until_ns,
               job_.clocks.aligned(job_.layout.ranks[rank].host, process.heartbeat_ns).value_or(0));
  const auto length = static_cast<double>(until_ns - from_ns);
  if (length <= 0) {
    return static_cast<double>(series.front().value);
  }
  double sum = 0;
  for (const auto& [time_ns, value] : std::views::reverse(series)) {
    const std::int64_t begin_ns = std::clamp(
        time_ns - ((time_ns - series.front().time_ns) / kHealthResolution), from_ns, until_ns);
    sum += static_cast<double>(value) * static_cast<double>(until_ns - begin_ns);
    until_ns = begin_ns;
  }
  return sum / length;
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
  if (static_cast<double>(until_ns - last_ns) <=
      std::max(0.5 * kSecond, slowed_ns_at(last_ns) / kHealthResolution)) {
    until_ns = std::min(until_ns, last_ns);
  }
  return until_ns <= from_ns ? 0
                             : std::clamp((slowed_ns_at(until_ns) - slowed_ns_at(from_ns)) /
                                              static_cast<double>(until_ns - from_ns),
                                          0.0, 1.0);
}

std::optional<double> Record::clock_of(int rank, Window window) const {
  const std::optional<double> slowed = mean_of(rank, Sign::slowed_clock, window);
  const std::optional<double> usual = mean_of(rank, Sign::clock, window);
  if (!slowed && !usual) {
    return std::nullopt;
  }
  const double share = share_in(rank, Sign::thermal_slowdown, window) +
                       share_in(rank, Sign::hardware_slowdown, window);
  return std::lerp(usual.value_or(slowed.value_or(0)), slowed.value_or(usual.value_or(0)),
                   std::min(share, 1.0));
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

// A port that is down harms no operation within a host, however long those go on.
std::int64_t Record::last_use_of_network_ns(int rank) const {
  const Rank& place = job_.layout.ranks[rank];
  std::optional<std::int64_t> last_ns;
  for (const int endpoint : place.endpoints) {
    if (job_.layout.group_of(endpoint).hosts.size() > 1) {
      keep_greatest(last_ns, job_.scan.endpoints[endpoint].last_gpu_end_ns);
    }
  }
  // Where nothing was timed, it may have used the network until the end.
  return job_.clocks.aligned(place.host, last_ns)
      .value_or(job_.scan.ranks[rank].last_gpu_end_ns ? 0 : kImplausible);
}

bool Record::is_still_in_force(int rank, const HealthEvidence& fault, std::int64_t time_ns) const {
  const std::int64_t seen_ns = fault.time_ns.value_or(0);
  switch (meaning_of(fault)) {
    case Meaning::broken_gpu:
      return seen_ns + kFaultReach >= time_ns;
    case Meaning::broken_port:
      return fault.recovered_ns
                 ? fault.recovered_ns >= time_ns
                 : seen_ns + kFaultReach >= std::min(time_ns, last_use_of_network_ns(rank));
    default:
      return false;
  }
}

// A process does nothing more after its own kernel's fault, so that was another process's.
bool Record::was_outlived(int rank, const HealthEvidence& rise) const {
  return is_failed_kernel(meaning_of(rise)) &&
         job_.clocks.aligned(job_.layout.ranks[rank].host, job_.scan.ranks[rank].last_gpu_end_ns) >
             rise.time_ns.value_or(0) + kClockError;
}

void Record::add_rises(int rank, Window window, HealthEvidence& evidence) const {
  const Series& ups = series_of(rank, Sign::port_up, evidence.part);
  HealthEvidence rise{.sign = evidence.sign, .part = evidence.part};
  std::int64_t before = 0;
  for (const auto& [time_ns, value] : series_of(rank, evidence.sign, evidence.part)) {
    rise.count = value - std::exchange(before, value);
    rise.time_ns = time_ns;
    const auto up = std::ranges::lower_bound(ups, time_ns, {}, &Point::time_ns);
    rise.recovered_ns =
        rise.sign == Sign::port_down && up != ups.end() ? std::optional(up->time_ns) : std::nullopt;
    const bool fits = window.is_of_failure ? !was_outlived(rank, rise) &&
                                                 (time_ns >= window.from_ns ||
                                                  is_still_in_force(rank, rise, window.from_ns))
                                           : time_ns >= window.from_ns;
    if (rise.count > 0 && fits && time_ns <= window.until_ns) {
      add_to(evidence.count, rise.count);
      evidence.time_ns = evidence.time_ns.value_or(time_ns);
      evidence.recovered_ns = rise.recovered_ns;
    }
  }
}

std::vector<HealthEvidence> Record::evidence_of(int rank, Window window) const {
  std::vector<HealthEvidence> found;
  for (const auto& [key, series] : by_rank_[rank]) {
    const auto& [sign, part] = key;
    if (is_clock(sign) || sign == Sign::port_up) {
      continue;
    }
    HealthEvidence evidence = begin_evidence(rank, sign, part);
    add_rises(rank, window, evidence);
    if (sign == Sign::cuda_error) {
      // It has no time, but it lasts to the end.
      evidence.count = 1;
    } else if (is_slowdown(sign)) {
      const std::optional<double> clock = mean_of(rank, Sign::slowed_clock, window);
      evidence.throttling = {.share = share_in(rank, sign, window),
                             .clock_mhz = clock ? std::optional(rounded(*clock)) : std::nullopt};
    }
    if (evidence.count > 0 || evidence.throttling.value_or(Throttling{}).share > 0) {
      found.push_back(std::move(evidence));
    }
  }
  return found;
}

// Each of a host's processes reads all of its ports.
std::vector<HealthEvidence> Record::evidence_of(const std::vector<int>& ranks,
                                                Window window) const {
  std::map<std::tuple<Sign, std::string, std::string, std::optional<int>>, HealthEvidence> by_part;
  for (const int rank : ranks) {
    for (const HealthEvidence& evidence : evidence_of(rank, window)) {
      HealthEvidence& kept =
          by_part
              .try_emplace({evidence.sign, evidence.part, evidence.host, evidence.rank}, evidence)
              .first->second;
      kept.count = std::max(kept.count, evidence.count);
      keep_least(kept.time_ns, evidence.time_ns);
      keep_greatest(kept.recovered_ns, evidence.recovered_ns);
    }
  }
  std::vector<HealthEvidence> all;
  all.reserve(by_part.size());
  for (auto& [key, evidence] : by_part) {
    all.push_back(std::move(evidence));
  }
  std::ranges::stable_sort(all, {}, [](const HealthEvidence& evidence) {
    return std::tuple(meaning_of(evidence), evidence.sign, -evidence.count, evidence.time_ns);
  });
  return all;
}

}  // namespace nccltap::analysis::health
