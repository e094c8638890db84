#include "analysis/run/clocks.h"

#include <limits>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "analysis/numbers/arithmetic.h"
#include "analysis/numbers/disjoint_sets.h"
#include "analysis/run/clock_fit.h"
#include "system/parallel.h"

namespace nccltap::analysis {
namespace {

struct Link {
  int first = 0;
  int second = 0;
  ClockFit fit;
};

using Samples = std::span<const ClockSample>;
// By pair of hosts.
using BestFits = std::map<std::pair<int, int>, ClockFit>;

void keep_best(BestFits& fits, std::pair<int, int> hosts, const ClockFit& fit) {
  ClockFit& best = fits.try_emplace(hosts, fit).first->second;
  best = fit.error < best.error ? fit : best;
}

// Fits pairs of hosts from the samples of one communicator.
class LinkFinder {
 public:
  LinkFinder(const Layout& layout, const Scan& scan, const std::vector<FitSpan>& spans)
      : layout_(layout), scan_(scan), spans_(spans) {}

  BestFits find(const ProcessGroup& group) && {
    link_by_collectives(group, &ClockSamples::small_collectives, false);
    link_by_collectives(group, &ClockSamples::large_collectives, true);
    link_by_transfers(group);
    return std::move(best_);
  }

 private:
  [[nodiscard]] int host_of(int endpoint) const {
    return layout_.ranks[layout_.endpoints[endpoint].rank].host;
  }

  void keep(int first, int second, const std::optional<ClockFit>& fit) {
    if (fit) {
      keep_best(best_, {host_of(first), host_of(second)}, *fit);
    }
  }

  // A star around the member with the most samples.
  void link_by_collectives(const ProcessGroup& group, ClockSampler ClockSamples::*kind,
                           bool large) {
    const auto samples = [&](int endpoint) -> Samples {
      return (scan_.clock_samples_of(endpoint).*kind).samples();
    };
    const int hub = *std::ranges::max_element(group.endpoints, {}, [&](int endpoint) {
      constexpr std::size_t kPlenty = 64;
      return std::min(samples(endpoint).size(), kPlenty);
    });
    int linked = kNobody;
    for (const int endpoint : group.endpoints) {
      const int host = host_of(endpoint);
      if (host != host_of(hub) && host != linked && !samples(endpoint).empty()) {
        keep(hub, endpoint, fit_ends(samples(hub), samples(endpoint), large, spans_[host_of(hub)]));
        linked = host;
      }
    }
  }

  void link_by_transfers(const ProcessGroup& group) {
    for (const int endpoint : group.endpoints) {
      const Samples own = scan_.clock_samples_of(endpoint).transfers.samples();
      if (own.empty()) {
        continue;
      }
      for (const auto& [peer, unused] : scan_.endpoints[endpoint].peers) {
        const int other = layout_.endpoint_in(group, peer);
        if (other != kNobody && host_of(other) > host_of(endpoint)) {
          keep(endpoint, other,
               fit_transfers(own, scan_.clock_samples_of(other).transfers.samples(),
                             spans_[host_of(endpoint)]));
        }
      }
    }
  }

  const Layout& layout_;
  const Scan& scan_;
  const std::vector<FitSpan>& spans_;
  BestFits best_;
};

// Where each GPU of a host has its own copy of a communicator, all copies say the same of the
// clocks. Two are kept, in case one is slow.
std::vector<const ProcessGroup*> groups_worth_fitting(const Layout& layout, const Scan& scan) {
  constexpr int kMostCopies = 2;
  using SampleCounts = std::array<std::size_t, 3>;
  std::map<std::pair<std::vector<int>, std::vector<SampleCounts>>, int> copies;
  std::vector<const ProcessGroup*> groups;
  for (const ProcessGroup& group : layout.groups) {
    if (group.hosts.size() < 2) {
      continue;
    }
    std::vector<int> hosts;
    std::vector<SampleCounts> counts;
    for (const int endpoint : group.endpoints) {
      const auto& [small, large, transfers] = scan.clock_samples_of(endpoint);
      hosts.push_back(layout.ranks[layout.endpoints[endpoint].rank].host);
      counts.push_back(
          {small.samples().size(), large.samples().size(), transfers.samples().size()});
    }
    if (++copies[{std::move(hosts), std::move(counts)}] <= kMostCopies) {
      groups.push_back(&group);
    }
  }
  return groups;
}

// The most exact first.
std::vector<Link> find_links(const Layout& layout, const Scan& scan,
                             const std::vector<FitSpan>& spans, int workers) {
  const std::vector<const ProcessGroup*> groups = groups_worth_fitting(layout, scan);
  std::vector<BestFits> by_group(groups.size());
  for_each_index(by_group.size(), workers, [&](std::size_t group, int /*worker*/) {
    by_group[group] = LinkFinder(layout, scan, spans).find(*groups[group]);
  });
  BestFits best;
  for (const BestFits& fits : by_group) {
    for (const auto& [hosts, fit] : fits) {
      keep_best(best, hosts, fit);
    }
  }
  std::vector<Link> links;
  links.reserve(best.size());
  for (const auto& [hosts, fit] : best) {
    links.push_back({.first = hosts.first, .second = hosts.second, .fit = fit});
  }
  std::ranges::stable_sort(links, {}, [](const Link& link) { return link.fit.error; });
  return links;
}

// A child's curve, from its parent's and the link's, which runs `forward` from parent to child or
// the other way. Hosts may begin `lead` apart, so each knot is looked up at its own moment.
ClockCurve chain(const ClockCurve& parent, const ClockCurve& link, bool forward, double lead,
                 double per_ns) {
  const double sign = forward ? 1 : -1;
  const double shift = (lead + (sign * link.at(0))) * per_ns;
  ClockCurve child;
  for (std::size_t knot = 0; knot < child.knots.size(); ++knot) {
    const double on_child = static_cast<double>(knot) / ClockCurve::kPieces;
    const double on_parent = on_child + shift;
    child.knots[knot] = parent.at(on_parent) + (sign * link.at(forward ? on_parent : on_child));
  }
  return child;
}

// When the run began on each host's own clock, and the longest that it lasted on any.
std::vector<FitSpan> spans_of(const Layout& layout, const Scan& scan) {
  std::vector<std::optional<std::int64_t>> firsts(layout.hosts.size());
  std::vector<std::optional<std::int64_t>> lasts(layout.hosts.size());
  for (std::size_t rank = 0; rank < layout.ranks.size(); ++rank) {
    keep_least(firsts[layout.ranks[rank].host], scan.ranks[rank].first_ns);
    keep_greatest(lasts[layout.ranks[rank].host], scan.ranks[rank].last_ns);
  }
  double longest = 1;
  for (std::size_t host = 0; host < firsts.size(); ++host) {
    longest =
        std::max(longest, static_cast<double>(lasts[host].value_or(0) - firsts[host].value_or(0)));
  }
  std::vector<FitSpan> spans;
  spans.reserve(firsts.size());
  for (const std::optional<std::int64_t>& first : firsts) {
    spans.push_back({.first_ns = first.value_or(0), .duration_ns = longest});
  }
  return spans;
}

}  // namespace

Clocks::Clocks(const Layout& layout, const Scan& scan, int workers) : hosts_(layout.hosts.size()) {
  if (layout.ranks.empty()) {
    return;
  }
  first_ = layout.ranks.front().host;
  link_hosts(layout, scan, workers);
  measure_run(layout, scan);
  for (const ProcessGroup& group : layout.groups) {
    // No two members are further apart than the two that are furthest from the first.
    std::vector<double> errors{0, 0};
    for (const int host : group.hosts) {
      errors.push_back(error_between(group.hosts.front(), host));
    }
    std::ranges::partial_sort(errors, errors.begin() + 2, std::greater{});
    group_errors_.push_back(errors[0] + errors[1]);
  }
}

void Clocks::link_hosts(const Layout& layout, const Scan& scan, int workers) {
  const std::vector<FitSpan> spans = spans_of(layout, scan);
  per_ns_ = 1 / spans.front().duration_ns;
  piece_ns_ = (rounded(spans.front().duration_ns) / std::int64_t{ClockCurve::kPieces}) + 1;
  const std::vector<Link> links = find_links(layout, scan, spans, workers);
  DisjointSets sets(hosts_.size());
  std::vector<std::vector<const Link*>> links_at(hosts_.size());
  for (const Link& link : links) {
    if (sets.join(link.first, link.second)) {
      links_at[link.first].push_back(&link);
      links_at[link.second].push_back(&link);
    }
  }

  for (int host = 0; host < std::ssize(hosts_); ++host) {
    hosts_[host].first_ns = spans[host].first_ns;
    hosts_[host].root = sets.root_of(host) == sets.root_of(first_) ? first_ : sets.root_of(host);
  }
  std::vector<int> reached;
  for (int host = 0; host < std::ssize(hosts_); ++host) {
    if (hosts_[host].root == host) {
      reached.push_back(host);
    }
  }
  for (std::size_t next = 0; next < reached.size(); ++next) {
    const int from = reached[next];
    const Host& parent = hosts_[from];
    for (const Link* link : links_at[from]) {
      const bool forward = link->first == from;
      const int to = forward ? link->second : link->first;
      if (to == parent.parent) {
        continue;
      }
      Host& child = hosts_[to];
      child.parent = from;
      child.depth = parent.depth + 1;
      child.error = parent.error + link->fit.error;
      child.samples = link->fit.samples;
      const auto lead = static_cast<double>(child.first_ns - parent.first_ns);
      child.curve = chain(parent.curve, link->fit.curve, forward, lead, per_ns_);
      reached.push_back(to);
    }
  }
}

ClockPiece Clocks::piece_at(int host, std::int64_t own_ns) const {
  const Host& clock = hosts_[host];
  const auto& knots = clock.curve.knots;
  if (own_ns < clock.first_ns) {
    return {.until_ns = clock.first_ns, .first_offset = knots.front()};
  }
  const std::int64_t piece = (own_ns - clock.first_ns) / piece_ns_;
  if (piece >= std::int64_t{ClockCurve::kPieces}) {
    return {.from_ns = clock.first_ns + (piece_ns_ * std::int64_t{ClockCurve::kPieces}),
            .until_ns = std::numeric_limits<std::int64_t>::max(),
            .first_offset = knots.back()};
  }
  const std::int64_t from_ns = clock.first_ns + (piece * piece_ns_);
  return {.from_ns = from_ns,
          .until_ns = from_ns + piece_ns_,
          .first_offset = knots[piece],
          .slope = (knots[piece + 1] - knots[piece]) / static_cast<double>(piece_ns_)};
}

void Clocks::measure_run(const Layout& layout, const Scan& scan) {
  std::optional<std::int64_t> first;
  std::optional<std::int64_t> last;
  for (std::size_t rank = 0; rank < layout.ranks.size(); ++rank) {
    keep_least(first, aligned(layout.ranks[rank].host, scan.ranks[rank].first_ns));
    keep_greatest(last, aligned(layout.ranks[rank].host, scan.ranks[rank].last_ns));
  }
  has_times_ = first && last;
  origin_ns_ = first.value_or(0);
  duration_ns_ = static_cast<double>(std::max<std::int64_t>(last.value_or(0) - origin_ns_, 0));
}

std::optional<std::int64_t> Clocks::aligned(int host, std::optional<std::int64_t> own_ns) const {
  const std::optional<std::int64_t> own = plausible(own_ns);
  return own ? plausible(*own + offset(host, *own)) : std::nullopt;
}

double Clocks::error_between(int one, int other) const {
  if (hosts_[one].root != hosts_[other].root) {
    return std::numeric_limits<double>::infinity();
  }
  const double both = hosts_[one].error + hosts_[other].error;
  while (one != other) {
    int& deeper = hosts_[one].depth >= hosts_[other].depth ? one : other;
    deeper = hosts_[deeper].parent;
  }
  return both - (2 * hosts_[one].error);
}

std::optional<std::int64_t> Clocks::start_ns() const {
  return has_times_ ? std::optional(origin_ns_) : std::nullopt;
}

std::vector<ClockAlignment> Clocks::table(const Layout& layout) const {
  std::vector<ClockAlignment> table(hosts_.size());
  std::vector<int> followers(hosts_.size());
  for (const Rank& rank : layout.ranks) {
    ClockAlignment& row = table[rank.host];
    if (row.ranks++ == 0) {
      const std::string& name = layout.hosts[rank.host];
      row.host = name.empty() ? "(host of rank " + std::to_string(rank.global) + ')' : name;
      followers[hosts_[rank.host].root] += hosts_[rank.host].depth;
    }
  }
  for (std::size_t host = 0; host < hosts_.size(); ++host) {
    const Host& clock = hosts_[host];
    ClockAlignment& row = table[host];
    row.reference = table[clock.root].host;
    row.samples = clock.samples;
    if (clock.root == first_ || followers[clock.root] > 0) {
      row.offset_ns = rounded(clock.curve.knots.front());
      row.drift_ppm = (clock.curve.knots.back() - clock.curve.knots.front()) * per_ns_ * 1e6;
      row.error_ns = rounded(clock.error);
    }
  }
  return table;
}

}  // namespace nccltap::analysis
