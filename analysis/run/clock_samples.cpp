#include "analysis/run/clock_samples.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <utility>

#include "model/hash.h"

namespace nccltap::analysis {
namespace {

// Up to here a collective is a few hops of latency, and ends almost together on all ranks.
constexpr std::int64_t kSmallBytes = 256 << 10;
// Keeps this choice apart from the library's sampling, which hashes the same numbers.
constexpr std::uint64_t kSeed = 0x636c6f636b;

// The first and the last member on each host speak for its clock: in a pipeline they are the ones
// that talk to other hosts.
void choose_members(const Layout& layout, const ProcessGroup& group, std::vector<char>& chosen) {
  std::map<int, std::pair<int, int>> ends_on;
  for (const int endpoint : group.endpoints) {
    const int host = layout.ranks[layout.endpoints[endpoint].rank].host;
    ends_on.try_emplace(host, endpoint, endpoint).first->second.second = endpoint;
  }
  for (const auto& [host, ends] : ends_on) {
    chosen[ends.first] = 1;
    chosen[ends.second] = 1;
  }
}

}  // namespace

void ClockSampler::keep(std::uint64_t key, const Row& row, const GpuSpan& span) {
  // An anchor's error is the same from row to row, and is part of what the fit measures.
  const bool polled = row.timing == Timing::poll;
  ClockSample& sample = samples_.emplace_back();
  sample.key = key;
  sample.arrival = span.start;
  sample.end = span.end;
  sample.uncertainty = polled ? static_cast<float>(span.uncertainty) : 0;
  sample.sends = row.op == Op::send;
  if (samples_.size() == kMostClockSamples) {
    thin_out();
  }
}

void ClockSampler::thin_out() {
  constexpr std::size_t kKept = kMostClockSamples * 3 / 4;
  std::array<std::uint64_t, kMostClockSamples> keys{};
  std::ranges::transform(samples_, keys.begin(), &ClockSample::key);
  std::ranges::nth_element(keys, keys.begin() + (kKept - 1));
  highest_key_ = keys[kKept - 1];
  std::erase_if(samples_, [this](const ClockSample& sample) { return sample.key > highest_key_; });
  // More are left if a damaged file repeats a key.
  samples_.resize(kKept);
}

void ClockSamples::offer(const Row& row, const GpuSpan& span, int endpoint_rank) {
  if (!row.seq || (row.flags & (flag::kImprecise | flag::kFirstUse)) != 0) {
    return;
  }
  const std::uint64_t key = hash_combine(kSeed + static_cast<std::uint64_t>(row.replay.value_or(0)),
                                         static_cast<std::uint64_t>(*row.seq));
  if (needs_all_members(row.op)) {
    // Profiler traces often lack sizes, and then the fit's spread must speak for itself.
    const bool small = row.bytes.value_or(0) <= kSmallBytes && row.launch_ops.value_or(1) == 1;
    (small ? small_collectives : large_collectives).offer(key, row, span);
  } else if (row.kind == Kind::p2p && row.peer && *row.peer != endpoint_rank) {
    const auto own = static_cast<std::uint32_t>(endpoint_rank);
    const auto peer = static_cast<std::uint32_t>(*row.peer);
    const std::uint64_t route =
        row.op == Op::send ? (std::uint64_t{own} << 32) | peer : (std::uint64_t{peer} << 32) | own;
    transfers.offer(hash_combine(key, route), row, span);
  }
}

std::vector<char> choose_clock_endpoints(const Layout& layout) {
  std::vector<char> chosen(layout.endpoints.size());
  for (const ProcessGroup& group : layout.groups) {
    if (group.hosts.size() > 1) {
      choose_members(layout, group, chosen);
    }
  }
  return chosen;
}

}  // namespace nccltap::analysis
