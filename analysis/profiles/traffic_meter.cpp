#include "analysis/profiles/traffic_meter.h"

#include <algorithm>
#include <cstddef>

#include "model/numbers.h"

namespace nccltap::analysis {
namespace {

// An elastic job can go through any number of communicator sizes.
constexpr std::size_t kMostKeys = 64;

Traffic& traffic_in(TrafficTable& table, TrafficKey key) {
  if (table.size() >= kMostKeys && !table.contains(key)) {
    key.comm_size.reset();
  }
  return table[key];
}

}  // namespace

void add_traffic(TrafficTable& table, const TrafficTable& more, double factor) {
  for (const auto& [key, traffic] : more) {
    Traffic& sum = traffic_in(table, key);
    for (const auto field : {&Traffic::calls, &Traffic::bytes, &Traffic::timed, &Traffic::gpu_ns,
                             &Traffic::bus_bytes, &Traffic::bus_ns}) {
      sum.*field += factor * traffic.*field;
    }
  }
}

void TrafficMeter::add(const Row& row) {
  errors_ += row.status == Status::error ? 1 : 0;
  if (!moves_data(row.kind) || !row.host_start_ns) {
    return;
  }
  first_ns_ = first_ns_.value_or(*row.host_start_ns);
  const std::int64_t end_ns =
      row.gpu_start_ns.value_or(*row.host_start_ns) + row.gpu_dur_ns.value_or(0);
  const TrafficKey key{row.op, row.comm != nullptr ? row.comm->size : std::nullopt};
  Traffic& traffic = traffic_in(recent_[end_ns / kSecond], key);
  ++traffic.calls;
  if (row.status == Status::ok || row.status == Status::issued) {
    traffic.bytes += static_cast<double>(row.bytes.value_or(0));
  }
  if (row.gpu_share_ns) {
    const auto share_ns = static_cast<double>(*row.gpu_share_ns);
    ++traffic.timed;
    traffic.gpu_ns += share_ns;
    traffic.bus_bytes += row.busbw_gbs.value_or(0) * share_ns;
    traffic.bus_ns += row.busbw_gbs ? share_ns : 0;
  }
  if (recent_.size() > kRecentSeconds + 1) {
    add_traffic(older_, recent_.begin()->second);
    recent_.erase(recent_.begin());
  }
}

TrafficTable TrafficMeter::totals() const {
  TrafficTable totals = older_;
  for (const auto& [second, table] : recent_) {
    add_traffic(totals, table);
  }
  return totals;
}

TrafficTable TrafficMeter::per_second(std::int64_t now_ns) const {
  const std::int64_t first_second = (now_ns / kSecond) - kRecentSeconds;
  const std::int64_t span_ns = now_ns - std::max(first_second * kSecond, first_ns_.value_or(0));
  TrafficTable rates;
  for (const auto& [second, table] : recent_) {
    if (second >= first_second && span_ns > 0) {
      add_traffic(rates, table, static_cast<double>(kSecond) / static_cast<double>(span_ns));
    }
  }
  return rates;
}

}  // namespace nccltap::analysis
