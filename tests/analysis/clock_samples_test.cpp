#include "analysis/clock_samples.h"

#include <cstdint>

#include "catch_compat.h"

namespace nccltap::analysis {
namespace {

// Each sample's arrival tells its seat and its seq.
constexpr std::int64_t kArrivalsOfSeat = 1000;

std::int64_t samples_of_seat(int seat) {
  return seat % 100;
}

ClockSamples small_all_reduces_of(int seat) {
  ClockSamples samples;
  for (std::int64_t seq = 0; seq < samples_of_seat(seat); ++seq) {
    const Row row{.op = Op::all_reduce, .seq = seq, .bytes = 4};
    samples.offer(row, {.start = (seat * kArrivalsOfSeat) + seq}, 0);
  }
  return samples;
}

TEST_CASE("each seat's clock samples stay its own while the store grows") {
  constexpr int kSeats = 2000;
  constexpr int kWorkers = 3;
  ClockSampleStore store(kSeats, kWorkers);
  for (int seat = 0; seat < kSeats; ++seat) {
    store.keep(seat, small_all_reduces_of(seat), seat % kWorkers);
  }
  for (int seat = 0; seat < kSeats; ++seat) {
    const auto& [small, large, transfers] = store.of(seat);
    REQUIRE(std::ssize(small) == samples_of_seat(seat));
    REQUIRE(large.size() + transfers.size() == 0);
    for (std::int64_t seq = 0; seq < std::ssize(small); ++seq) {
      REQUIRE(small[seq].arrival == (seat * kArrivalsOfSeat) + seq);
    }
  }
}

}  // namespace
}  // namespace nccltap::analysis
