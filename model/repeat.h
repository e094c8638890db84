#pragma once

#include <cstdint>
#include <span>

namespace nccltap {

struct Row;

// A job makes the same few calls over and over. This is a row of such a call in short, which takes
// a fraction of the time to make and to read.
//
// It is a collective, send or receive of a known size, on a communicator of several ranks, that had
// a launch to itself and was timed to its end. It is no replay. Its id is above all before it.
struct Repeat {
  // No number here is negative, and no start or end reaches this.
  static constexpr std::int64_t kLimit = 4'000'000'000'000'000'000;

  std::int64_t id = 0;
  std::int64_t seq = 0;
  std::int64_t host_start_ns = 0;
  std::int64_t host_dur_ns = 0;
  std::int64_t gpu_start_ns = 0;
  std::int64_t gpu_dur_ns = 0;
  std::int64_t uncertainty_ns = 0;
  // Plus 1; or 0.
  std::uint32_t step = 0;
  // A small number. Until the source is rewound, rows of one shape differ only in the above and in
  // what follows from it.
  std::uint16_t shape = 0;

  [[nodiscard]] std::int64_t launch_return_ns() const { return host_start_ns + host_dur_ns; }
};

// A second way through a RowSource's rows, which shares its position.
class RepeatSource {
 public:
  RepeatSource() = default;
  RepeatSource(const RepeatSource&) = delete;
  RepeatSource& operator=(const RepeatSource&) = delete;
  virtual ~RepeatSource() = default;

  // How many calls it holds, those on communicators' set-up aside.
  [[nodiscard]] virtual std::int64_t call_count() const = 0;
  // The next few rows, valid until the source moves on. If there are none, ask RowSource::next().
  [[nodiscard]] virtual std::span<const Repeat> next_repeats() = 0;
  // One of those in full. Valid until the next call.
  [[nodiscard]] virtual const Row& row_of(const Repeat& repeat) = 0;
};

}  // namespace nccltap
