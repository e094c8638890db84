#include "analysis/run/step_search.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

namespace nccltap::analysis {
namespace {

using Keys = std::span<const std::uint32_t>;
using Launches = std::span<const PatternFinder::LaunchShape>;

constexpr std::size_t kLeastRepeats = 3;
// Frameworks watch a step or two before they settle how to cut and order its calls.
constexpr int kMostUnsettledSteps = 2;

// A sequence of launches that comes again and again.
struct Repetition {
  std::size_t period = 0;
  // Where it begins each time.
  std::vector<std::size_t> starts;

  // Where a step lacks a call, a piece of two steps repeats once, though it comes all over the run.
  [[nodiscard]] bool is_real() const {
    std::size_t in_a_row = 0;
    for (std::size_t index = 1; index < starts.size(); ++index) {
      in_a_row += starts[index] == starts[index - 1] + period ? 1 : 0;
    }
    return starts.size() >= kLeastRepeats && kLeastRepeats * in_a_row + 1 >= starts.size();
  }
};

struct PeriodicRun {
  std::size_t period = 0;
  std::size_t length = 0;
};

// The longest repeating stretch at the start, with its shortest period, or 0. The Z algorithm.
PeriodicRun periodic_run_at_start(Keys keys) {
  std::vector<std::uint32_t> common(keys.size());
  PeriodicRun best;
  std::size_t left = 0;
  std::size_t right = 0;
  for (std::size_t shift = 1; shift <= keys.size() / 2 && best.length < keys.size(); ++shift) {
    std::size_t length =
        shift < right ? std::min<std::size_t>(right - shift, common[shift - left]) : 0;
    while (shift + length < keys.size() && keys[length] == keys[shift + length]) {
      ++length;
    }
    common[shift] = static_cast<std::uint32_t>(length);
    if (shift + length > right) {
      left = shift;
      right = shift + length;
    }
    if (length >= shift && shift + length > best.length) {
      best = {.period = shift, .length = shift + length};
    }
  }
  return best;
}

// Follows a repeating stretch back to where it begins.
std::size_t start_of_periodic_run(Keys keys, std::size_t inside, std::size_t period) {
  while (inside > 0 && keys[inside - 1] == keys[inside - 1 + period]) {
    --inside;
  }
  return inside;
}

// Each place where the `period` keys at `example` stand. Knuth, Morris and Pratt's search.
Repetition occurrences_of(Keys keys, std::size_t example, std::size_t period) {
  const Keys word = keys.subspan(example, period);
  std::vector<std::uint32_t> borders(period);
  const auto extend = [&](std::uint32_t matched, std::uint32_t key) {
    while (matched > 0 && word[matched] != key) {
      matched = borders[matched - 1];
    }
    return word[matched] == key ? matched + 1 : 0;
  };
  for (std::size_t index = 1; index < period; ++index) {
    borders[index] = extend(borders[index - 1], word[index]);
  }
  Repetition found{.period = period};
  std::uint32_t matched = 0;
  for (std::size_t index = 0; index < keys.size(); ++index) {
    matched = extend(matched, keys[index]);
    if (matched == period) {
      found.starts.push_back(index + 1 - period);
      matched = 0;
    }
  }
  return found;
}

// Of the sequence that repeats at `inside`, taken from the launch with which it first began.
Repetition repetition_at(Keys keys, std::size_t inside, std::size_t period) {
  Repetition found = occurrences_of(keys, start_of_periodic_run(keys, inside, period), period);
  const std::size_t first = start_of_periodic_run(keys, found.starts.front(), period);
  return first == found.starts.front() ? found : occurrences_of(keys, first, period);
}

class Search {
 public:
  // Only launches that train are `counted`, or else all.
  Search(Launches launches, std::span<const std::uint32_t> counted, bool by_shape)
      : launches_(launches), counted_(counted), keys_(launches.size()) {
    std::ranges::transform(launches, keys_.begin(), [&](const PatternFinder::LaunchShape& launch) {
      return by_shape ? launch.signature.shape : launch.signature.exact;
    });
  }

  [[nodiscard]] std::optional<Repetition> longest_lasting() const {
    std::optional<Repetition> best;
    double longest = 0;
    std::vector<char> in_longer(keys_.size());
    for (Repetition& repetition : candidates()) {
      // What repeats inside a longer repetition is the layers of a step.
      const auto inside = std::ranges::count_if(
          repetition.starts, [&](std::size_t start) { return in_longer[start] != 0; });
      const double each = usual_length(repetition);
      const double lasts = each * static_cast<double>(repetition.starts.size());
      if (inside * 2 > std::ssize(repetition.starts) || lasts < time_outside(repetition, each)) {
        continue;
      }
      for (const std::size_t start : repetition.starts) {
        std::ranges::fill(std::span(in_longer).subspan(start, repetition.period), 1);
      }
      if (lasts > longest) {
        longest = lasts;
        best = std::move(repetition);
      }
    }
    return best ? std::optional(without_bookkeeping(std::move(*best))) : std::nullopt;
  }

 private:
  // Tries several places, since any one may be in the set-up or near a checkpoint. They draw
  // closer towards the end, where a few steps may follow a long set-up. The longest come first.
  [[nodiscard]] std::vector<Repetition> candidates() const {
    std::vector<Repetition> found;
    // A sum is the same wherever in the sequence it begins.
    std::set<std::pair<std::size_t, std::uint64_t>> known;
    const std::size_t count = counted_.size();
    for (std::size_t place = count / 64; place < count;
         place += std::min((2 * place) + 1, ((count - place) / 3) + 1)) {
      const Keys rest = Keys(keys_).subspan(counted_[place]);
      const auto [period, length] = periodic_run_at_start(rest);
      const Keys word = rest.first(period);
      if (period > 0 &&
          known.emplace(period, std::reduce(word.begin(), word.end(), std::uint64_t{0})).second) {
        if (Repetition one = repetition_at(keys_, counted_[place], period); one.is_real()) {
          found.push_back(std::move(one));
        }
      }
      if (counted_[place] + length > counted_.back() && length >= kLeastRepeats * period) {
        break;
      }
    }
    std::ranges::stable_sort(found, std::greater{}, &Repetition::period);
    return found;
  }

  // A nanosecond a launch at least, so that their number decides where times are missing.
  [[nodiscard]] double time_between(std::size_t from, std::size_t to) const {
    const auto launches = static_cast<std::int64_t>(to - from);
    return static_cast<double>(std::max(launches_[to].time_ns - launches_[from].time_ns, launches));
  }

  // The mean without the longest, which may hold a pause or a compilation.
  [[nodiscard]] double usual_length(const Repetition& repetition) const {
    const std::vector<std::size_t>& starts = repetition.starts;
    double sum = 0;
    double longest = 0;
    int count = 0;
    for (std::size_t index = 1; index < starts.size(); ++index) {
      if (starts[index] == starts[index - 1] + repetition.period) {
        const double length = time_between(starts[index - 1], starts[index]);
        sum += length;
        longest = std::max(longest, length);
        ++count;
      }
    }
    return count > 1 ? (sum - longest) / (count - 1) : sum;
  }

  // Each other launch lasts until the next. But a step's worth of them count for one step at most:
  // a job that is loading its data, compiles or hangs is not training.
  [[nodiscard]] double time_outside(const Repetition& repetition, double step_length) const {
    auto next = repetition.starts.begin();
    const auto per_step =
        std::max<std::ptrdiff_t>(std::ranges::lower_bound(counted_, *next + repetition.period) -
                                     std::ranges::lower_bound(counted_, *next),
                                 1);
    double sum = 0;
    double latest = 0;
    std::ptrdiff_t launches = 0;
    for (const std::size_t index : counted_) {
      while (next != repetition.starts.end() && *next + repetition.period <= index) {
        ++next;
      }
      if ((next == repetition.starts.end() || index < *next) && index + 1 < launches_.size()) {
        latest = std::min(latest + time_between(index, index + 1), step_length);
        sum += ++launches % per_step == 0 ? std::exchange(latest, 0) : 0;
      }
    }
    return sum + latest;
  }

  // A job that logs a metric or evaluates every few steps repeats exactly only that often. Its true
  // step is one of several different calls, which has all the gradients of the longer repetition.
  [[nodiscard]] Repetition without_bookkeeping(Repetition outer) const {
    const std::size_t first = outer.starts.front();
    const Keys step = Keys(keys_).subspan(first, outer.period);
    const std::size_t inside = step.size() / 8;
    const std::size_t period = periodic_run_at_start(step.subspan(inside)).period;
    if (period == 0 || std::ranges::any_of(launches_.subspan(first, outer.period),
                                           &PatternFinder::LaunchShape::p2p)) {
      return outer;
    }
    const Keys inner_step = step.subspan(inside, period);
    const std::set<std::uint32_t> regular(inner_step.begin(), inner_step.end());
    Repetition inner = repetition_at(keys_, first + inside, period);
    // An evaluation's calls may be short and many, so the steps need have only a quarter of them
    // all.
    const bool fills = inner.starts.size() >= kLeastRepeats * outer.starts.size() &&
                       inner.starts.size() * period * 4 >= outer.starts.size() * outer.period;
    // One or two calls that repeat are the layers of a step, not a step.
    return fills && period > 2 && !is_layer(inner, outer, regular) ? inner : outer;
  }

  // Beside its layers' backward pass, a step has other gradients, hands out the new weights, or has
  // a forward pass with some of the layers' calls. That takes at least a third as long, and
  // evaluations seldom do.
  [[nodiscard]] bool is_layer(const Repetition& inner, const Repetition& outer,
                              const std::set<std::uint32_t>& regular) const {
    constexpr std::int64_t kMetricBytes = 4096;
    constexpr double kLeastForwardShare = 0.25;
    // Weights may have a narrower type than their gradients.
    constexpr double kLeastWeightsShare = 0.25;
    // The first has set-up in it.
    const std::size_t from = outer.starts[1];
    auto next = std::ranges::lower_bound(inner.starts, from + 1 - std::min(from + 1, inner.period));
    double forward = 0;
    double reduced = 0;
    double handed_out = 0;
    std::vector<double> lengths;
    for (std::size_t index = from; index < from + outer.period; ++index) {
      if (next != inner.starts.end() && *next + inner.period <= index) {
        lengths.push_back(time_between(*next, index));
        ++next;
      }
      const PatternFinder::LaunchShape& launch = launches_[index];
      reduced += launch.reduced_bytes();
      if ((next != inner.starts.end() && *next <= index) || launch.bytes <= kMetricBytes) {
        continue;
      }
      if (regular.contains(keys_[index])) {
        forward += time_between(index - 1, index);
      } else if (launch.reduces()) {
        return true;
      } else {
        handed_out += static_cast<double>(launch.bytes);
      }
    }
    return (reduced > 0 && handed_out >= kLeastWeightsShare * reduced) ||
           forward > kLeastForwardShare * median_of(lengths) * static_cast<double>(lengths.size());
  }

  Launches launches_;
  std::span<const std::uint32_t> counted_;
  std::vector<std::uint32_t> keys_;
};

// However a step's calls are cut and ordered, it reduces the same bytes. So the launches before
// `first` that reduce as much are steps too. If they need the beginning of the repetition for that,
// it was entered in the middle of a step.
void add_early_steps(Launches launches, FoundSteps& found) {
  std::vector<double> sums{0};
  std::size_t reductions = 0;
  for (const PatternFinder::LaunchShape& launch : launches.subspan(found.first, found.period)) {
    sums.push_back(sums.back() + launch.reduced_bytes());
    reductions += launch.reduced_bytes() > 0 ? 1 : 0;
  }
  const double step_bytes = sums.back();
  sums.pop_back();

  // Each reduction before it, the nearest first, with the bytes from there on.
  std::vector<std::pair<std::size_t, double>> before;
  double bytes = 0;
  for (std::size_t index = found.first;
       index-- > 0 && before.size() < kMostUnsettledSteps * reductions;) {
    if (launches[index].reduced_bytes() > 0) {
      bytes += launches[index].reduced_bytes();
      before.emplace_back(index, bytes);
    }
  }
  for (; !before.empty(); before.pop_back()) {
    const auto [start, reduced] = before.back();
    const int steps = reduced > step_bytes ? kMostUnsettledSteps : 1;
    const auto end = std::ranges::lower_bound(sums, (steps * step_bytes) - reduced);
    if (end == sums.end() || *end + reduced != steps * step_bytes) {
      continue;
    }
    const auto second =
        std::ranges::find(before, reduced - step_bytes, &std::pair<std::size_t, double>::second);
    if (steps == 1 || second != before.end()) {
      found.first += static_cast<std::size_t>(end - sums.begin());
      found.early_starts = steps == 1 ? std::vector{start} : std::vector{start, second->first};
      return;
    }
  }
}

FoundSteps steps_of(Launches launches, const Repetition& repetition, bool by_shape) {
  const std::vector<std::size_t>& starts = repetition.starts;
  FoundSteps found{.first = starts.front(), .period = repetition.period, .by_shape = by_shape};
  add_early_steps(launches, found);
  const auto settled = std::ranges::adjacent_find(
      starts, [&](std::size_t start, std::size_t next) { return next == start + found.period; });
  found.unsettled_steps = static_cast<int>(std::min<std::ptrdiff_t>(
      std::ssize(found.early_starts) + (settled - starts.begin()), kMostUnsettledSteps));
  return found;
}

}  // namespace

std::optional<FoundSteps> search_steps(Launches launches) {
  std::vector<std::uint32_t> counted;
  counted.reserve(launches.size());
  for (std::uint32_t index = 0; index < launches.size(); ++index) {
    if (launches[index].trains()) {
      counted.push_back(index);
    }
  }
  const std::size_t training_begins = counted.empty() ? 0 : counted.front();
  for (const bool counts_all : {false, true}) {
    if (counts_all) {
      counted.resize(launches.size());
      std::iota(counted.begin(), counted.end(), 0);
    }
    for (const bool by_shape : {false, true}) {
      const std::optional<Repetition> found = Search(launches, counted, by_shape).longest_lasting();
      // What is over before the job trains is its set-up.
      if (found && found->starts.back() + found->period > training_begins) {
        return steps_of(launches, *found, by_shape);
      }
    }
  }
  return std::nullopt;
}

}  // namespace nccltap::analysis
