#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/result.h"
#include "analysis/run/layout.h"
#include "analysis/run/scan.h"

namespace nccltap::analysis {

// What to add to one clock to get another, at evenly spaced moments of the run. Time servers steer
// clocks, so over hours one straight line does not fit.
struct ClockCurve {
  static constexpr std::size_t kPieces = 8;
  std::array<double, kPieces + 1> knots{};

  // `part` is 0 at the run's start and 1 at its end.
  [[nodiscard]] double at(double part) const {
    const double place = std::clamp(part, 0.0, 1.0) * kPieces;
    // Conversions to and from an unsigned type take several instructions.
    const int piece = std::min(static_cast<int>(place), int{kPieces} - 1);
    return knots[piece] +
           ((knots[piece + 1] - knots[piece]) * (place - static_cast<double>(piece)));
  }
};

// A stretch of one host's clock over which its offset changes evenly.
struct ClockPiece {
  // On that clock. The first is in it, the second is not.
  std::int64_t from_ns = 0;
  std::int64_t until_ns = 0;
  double first_offset = 0;
  double slope = 0;

  [[nodiscard]] bool covers(std::int64_t own_ns) const {
    return own_ns >= from_ns && own_ns < until_ns;
  }
  // Whole, so that sums do not depend on their order.
  [[nodiscard]] double offset(std::int64_t own_ns) const {
    // Doubles of this size have no fractions.
    constexpr double kRounder = 0x1.8p52;
    return first_offset + (slope * static_cast<double>(own_ns - from_ns)) + kRounder - kRounder;
  }
};

// Puts all hosts on one clock. The passes work in nanoseconds since the run's start on that clock,
// as doubles, which hold them exactly for months.
class Clocks {
 public:
  Clocks(const Layout& layout, const Scan& scan, int workers);

  // What to add to a time on that host.
  [[nodiscard]] std::int64_t offset(int host, std::int64_t own_ns) const {
    return rounded(piece_at(host, own_ns).offset(own_ns));
  }
  // `recent` is the caller's own for that host, and saves finding the piece again.
  [[nodiscard]] double since_start(int host, std::int64_t own_ns, ClockPiece& recent) const {
    if (!recent.covers(own_ns)) {
      recent = piece_at(host, own_ns);
    }
    return static_cast<double>(own_ns - origin_ns_) + recent.offset(own_ns);
  }
  [[nodiscard]] std::int64_t unix_ns(double since_start) const {
    return origin_ns_ + rounded(since_start);
  }
  [[nodiscard]] std::optional<std::int64_t> aligned(int host,
                                                    std::optional<std::int64_t> own_ns) const;

  // Whether the host is on the same clock as the lowest rank.
  [[nodiscard]] bool is_aligned(int host) const { return hosts_[host].root == hosts_[first_].root; }
  // How far apart two hosts' aligned times may be for the same moment. Infinite if unrelated.
  [[nodiscard]] double error_between(int one, int other) const;
  // The same for any two members of a group.
  [[nodiscard]] double error_in(int group) const { return group_errors_[group]; }

  // Nothing if no operation has a time.
  [[nodiscard]] std::optional<std::int64_t> start_ns() const;
  [[nodiscard]] double duration_ns() const { return duration_ns_; }
  [[nodiscard]] std::vector<ClockAlignment> table(const Layout& layout) const;

 private:
  // A node in the tree of the most exact links.
  struct Host {
    ClockCurve curve;
    // The run's start on its own clock, roughly.
    std::int64_t first_ns = 0;
    int root = 0;
    int parent = kNobody;
    int depth = 0;
    // To the root.
    double error = 0;
    int samples = 0;
  };

  [[nodiscard]] ClockPiece piece_at(int host, std::int64_t own_ns) const;
  void link_hosts(const Layout& layout, const Scan& scan, int workers);
  void measure_run(const Layout& layout, const Scan& scan);

  std::vector<Host> hosts_;
  std::vector<double> group_errors_;
  int first_ = 0;
  std::int64_t origin_ns_ = 0;
  bool has_times_ = false;
  double duration_ns_ = 0;
  double per_ns_ = 0;
  std::int64_t piece_ns_ = 1;
};

}  // namespace nccltap::analysis
