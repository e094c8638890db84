#include "analysis/host/hot_spots.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "analysis/delay/thresholds.h"

namespace nccltap::analysis::host {
namespace {

// Counts of samples vary by their square root. An excess must be this many times that.
constexpr double kDeviations = 3;
// A frame in this part of the samples, such as `main`, explains nothing.
constexpr double kAllTheTime = 0.99;

// The time in a line and all that it calls; or with line 0, in a whole function.
struct Spot {
  HostProfile::Time time;
  // The stack with the most of it, the frame in that, and how many frames enclose it.
  std::int64_t stack = 0;
  double in_stack = 0;
  Site site;
  std::size_t depth = 0;

  void add(std::int64_t number, HostProfile::Time more, const Site& frame, std::size_t its_depth) {
    time = {time.all + more.all, time.waiting + more.waiting};
    if (more.all > in_stack) {
      std::tie(stack, in_stack, site, depth) = std::tie(number, more.all, frame, its_depth);
    }
  }
};

Site function_of(const Site& line) {
  return {.path = line.path, .function = line.function};
}

// By the numbers of their functions, and their lines.
using Spots = std::map<std::pair<std::int64_t, std::uint64_t>, Spot>;

Spots spots_of(const HostProfile& profile, const Stacks& stacks) {
  Spots spots;
  for (const auto& [stack, time] : profile.by_stack) {
    const std::vector<Frame>& frames = stacks.frames.at(stack);
    std::set<Spots::key_type> counted;
    for (std::size_t index = 0; index < frames.size(); ++index) {
      const auto [file, line] = frames[index];
      const auto code = stacks.files.find(file);
      for (const Spots::key_type& key :
           {std::pair(file, line), std::pair(file, std::uint64_t{0})}) {
        if (code != stacks.files.end() && line != 0 && counted.insert(key).second) {
          spots[key].add(stack, time, {code->second.path, line, code->second.python_function},
                         frames.size() - index);
        }
      }
    }
  }
  return spots;
}

// A wait for the GPU is no cause. But a whole function or range may be, such as an evaluation.
double excess_of(HostProfile::Time slow, HostProfile::Time usual, bool is_whole, Delay delay) {
  if (delay.is_occasional && is_whole && usual.all == 0) {
    return slow.all;
  }
  return delay.is_on_gpu ? 0 : (slow.all - slow.waiting) - (usual.all - usual.waiting);
}

std::optional<Whereabouts> line_of_excess(const HostProfile& slow, const HostProfile& usual,
                                          Delay delay, const Stacks& stacks) {
  const Spots spots = spots_of(slow, stacks);
  Spots usual_spots = spots_of(usual, stacks);
  std::map<Spots::key_type, double> excesses;
  for (const auto& [key, spot] : spots) {
    const HostProfile::Time before = usual_spots[key].time;
    const double excess = excess_of(spot.time, before, key.second == 0, delay);
    const double noise = std::sqrt(((before.all + slow.resolution) * slow.resolution) +
                                   (before.all * usual.resolution));
    // A launcher's frames may enclose all that one rank does, and nothing of its peers'.
    const bool encloses_all = spot.time.all >= kAllTheTime * slow.total &&
                              (before.all >= kAllTheTime * usual.total ||
                               authorship_of(spot.site.path) != Authorship::own);
    if (excess >= std::max(delay::kMostOfIt * delay.ns, kDeviations * noise) && !encloses_all) {
      excesses[key] = excess;
    }
  }
  // A GPU's work may hide most of a host's delay, so lesser places may pass too.
  double greatest = 0;
  std::ranges::for_each(excesses,
                        [&](const auto& one) { greatest = std::max(greatest, one.second); });
  std::erase_if(excesses,
                [&](const auto& one) { return one.second < delay::kMostOfIt * greatest; });
  const auto best = std::ranges::min_element(excesses, {}, [&](const auto& one) {
    const Spot& spot = spots.at(one.first);
    return std::tuple(authorship_of(spot.site.path), -static_cast<std::ptrdiff_t>(spot.depth),
                      one.first.second == 0, -one.second);
  });
  if (best == excesses.end()) {
    return std::nullopt;
  }
  const Spot& spot = spots.at(best->first);
  const auto of_function = excesses.find({best->first.first, 0});
  return Whereabouts{
      .moment = Moment::slow,
      .stack = spot.stack,
      .site = spot.site,
      .spent_ns = std::max(best->second, of_function != excesses.end() ? of_function->second : 0)};
}

// The innermost with most of the greatest time, if that is `least` or more.
std::optional<Whereabouts> longest_range(const std::map<std::string, double>& times, double least) {
  for (const auto& [path, time] : times) {
    least = std::max(least, delay::kMostOfIt * time);
  }
  std::optional<Whereabouts> found;
  for (const auto& [path, time] : times) {
    if (time >= least &&
        (!found || path.starts_with(found->range + kRangeSeparator) || time > found->spent_ns)) {
      found = {.moment = Moment::slow, .range = path, .spent_ns = time};
    }
  }
  return found;
}

bool passes_through(std::span<const Site> frames, std::string_view folder) {
  return std::ranges::any_of(
      frames, [&](const Site& frame) { return frame.path.find(folder) != std::string::npos; });
}

// Kernels are not seen, but these parts of PyTorch do little else than launch them.
bool launches_kernels(std::span<const Site> frames) {
  constexpr auto kFolders = std::to_array<std::string_view>(
      {"/torch/nn/utils/", "/torch/autograd/", "/torch/optim/", "/torch/amp/",
       "/torch/distributed/distributed_c10d.py", "/torch/distributed/pipelining/"});
  return is_in_forward_pass(frames) || std::ranges::any_of(kFolders, [&](std::string_view folder) {
           return passes_through(frames, folder);
         });
}

}  // namespace

// A loader's transforms are modules too.
bool is_in_forward_pass(std::span<const Site> frames) {
  return passes_through(frames, "/torch/nn/modules/") &&
         !passes_through(frames, "/torch/utils/data/");
}

std::optional<Whereabouts> place_of_excess(const HostProfile& slow, const HostProfile& usual,
                                           Delay delay, const Stacks& stacks) {
  std::map<std::string, double> by_range;
  for (const auto& [path, time] : slow.by_range) {
    const auto before = usual.by_range.find(path);
    by_range[path] = excess_of({time}, {before != usual.by_range.end() ? before->second : 0},
                               /*is_whole=*/true, delay);
  }
  const std::optional<Whereabouts> range = longest_range(by_range, delay::kMostOfIt * delay.ns);
  std::optional<Whereabouts> line =
      usual.by_stack.empty() ? std::nullopt : line_of_excess(slow, usual, delay, stacks);
  if (line && range) {
    line->range = range->range;
  }
  return line ? line : range;
}

std::vector<Whereabouts> places_of_host_work(const HostProfile& profile, double least,
                                             const Stacks& stacks) {
  std::map<Site, Spot> spots;
  for (const auto& [stack, time] : profile.by_stack) {
    const std::vector<Site> frames = python_frames_of(stacks, stack);
    const std::optional<Site> site = leading_site_of(frames);
    if (site && !launches_kernels(frames)) {
      spots[*site].add(stack, {time.all - time.waiting}, *site, 0);
    }
  }
  const double enough = std::max(least, kDeviations * kDeviations * profile.resolution);
  // Lines that are too short by themselves count together, as their function.
  std::map<Site, Spot> gathered;
  for (const auto& [site, spot] : spots) {
    gathered[spot.time.all >= enough ? site : function_of(site)].add(spot.stack, spot.time, site,
                                                                     0);
  }
  std::vector<Whereabouts> places;
  for (const auto& [site, spot] : gathered) {
    if (spot.time.all >= enough) {
      places.push_back({.moment = Moment::slow,
                        .stack = spot.stack,
                        .site = spot.site,
                        .spent_ns = spot.time.all});
    }
  }
  if (const auto range = longest_range(profile.by_range_of_data, least); range && places.empty()) {
    places.push_back(*range);
  }
  std::ranges::stable_sort(places, std::greater{}, &Whereabouts::spent_ns);
  return places;
}

}  // namespace nccltap::analysis::host
