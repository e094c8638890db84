#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// A communicator's history is kept as a bounded number of *windows*, each of a few periods.
namespace nccltap::analysis {

// One member's sums over a window, each measured from the median of the others.
struct Window {
  // Its own time beyond theirs, and the same without the periods in which it was quicker.
  float excess = 0;
  float excess_if_slower = 0;
  // Its lateness over all sync points, and at each period's worst.
  float lateness = 0;
  float peak = 0;

  void append(const Window& next);
};

// What all members of a communicator share in a window.
struct WindowSpan {
  double start = 0;
  double length = 0;
  std::int64_t periods = 0;
  // Of an average member: its own time, and its waiting for the slowest at all but the worst
  // sync point of each period.
  double own = 0;
  double repeated_wait = 0;

  void append(const WindowSpan& next);
};

// How many neighbouring windows go into each new one.
using WindowJoins = std::vector<std::size_t>;

// The length of the windows in which most of the time is spent. Pauses do not decide it.
[[nodiscard]] double usual_length_of(std::span<const WindowSpan> spans);

// Windows count equally, so those much shorter than usual, as of an evaluation, are taken together.
[[nodiscard]] WindowJoins joins_of_short(std::span<const WindowSpan> spans);
[[nodiscard]] WindowJoins joins_of_pairs(std::size_t windows);

template <typename Sums>
void apply_joins(std::vector<Sums>& windows, const WindowJoins& joins) {
  std::size_t next = 0;
  for (std::size_t place = 0; place < joins.size(); ++place) {
    const std::size_t end = next + joins[place];
    windows[place] = windows[next];
    while (++next < end) {
      windows[place].append(windows[next]);
    }
  }
  windows.resize(joins.size());
}

}  // namespace nccltap::analysis
