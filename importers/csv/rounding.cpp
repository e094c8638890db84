#include "importers/csv/rounding.h"

#include <algorithm>
#include <utility>

#include "importers/bytes/byte_stream.h"
#include "importers/bytes/text.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

// Integers below this survive both a double and a spreadsheet.
constexpr std::int64_t kExactBelow = 1'000'000'000'000'000;

}  // namespace

void TimestampRounding::CommonPower::note(std::int64_t value) {
  ++values;
  while (power > 1 && value % power != 0) {
    power /= 10;
  }
}

void TimestampRounding::note_float(const SpelledInteger& timestamp, std::string_view cell,
                                   std::int64_t line) {
  if (timestamp.magnitude < kExactBelow) {
    return;
  }
  // Digits that no double holds were only given a decimal mark.
  const auto as_double = static_cast<std::uint64_t>(static_cast<double>(timestamp.magnitude));
  if (as_double != timestamp.magnitude && cell.find_first_of("eE") == std::string_view::npos) {
    floats_are_exact_ = true;
  }
  if (!saw_float_) {
    saw_float_ = true;
    example_ = cell;
    example_line_ = line;
  }
  finest_float_digit_ = std::min(finest_float_digit_, timestamp.last_digit);
}

void TimestampRounding::note_row(const Row& row, std::int64_t line) {
  if (!row.gpu_start_ns || !row.gpu_dur_ns || *row.gpu_start_ns < kExactBelow) {
    return;
  }
  if (example_.empty()) {
    example_ = std::to_string(*row.gpu_start_ns);
    example_line_ = line;
  }
  starts_.note(*row.gpu_start_ns);
  durations_.note(*row.gpu_dur_ns);
}

std::int64_t TimestampRounding::error_ns(const std::filesystem::path& file) const {
  // Written out in full, a rounded time shows only in its zeros, which the durations lack.
  constexpr std::int64_t kBeyondChance = 4;
  constexpr std::int64_t kScientificNs = 1'000 * kSecond;
  const bool ends_in_zeros = starts_.values >= kBeyondChance && durations_.power < kSpreadsheetNs;

  const std::uint64_t float_error_ns = error_of_floats_ns();
  if (float_error_ns > kSpreadsheetNs || (ends_in_zeros && starts_.power >= kScientificNs)) {
    refuse(file, example_line_, explain(example_));
  }
  const bool has_15_digits = ends_in_zeros && starts_.power == kSpreadsheetNs;
  return has_15_digits ? kSpreadsheetNs : static_cast<std::int64_t>(float_error_ns);
}

std::uint64_t TimestampRounding::error_of_floats_ns() const {
  // Where the durations are as round, the clock was that coarse, and no digit has been lost.
  const bool was_round = durations_.values > 0 && finest_float_digit_ <= kMillisecond &&
                         std::cmp_less_equal(finest_float_digit_, durations_.power);
  if (!saw_float_ || (floats_are_exact_ && finest_float_digit_ == 1)) {
    return 0;
  }
  return was_round ? kDoubleNs : std::max<std::uint64_t>(kDoubleNs, finest_float_digit_);
}

std::string TimestampRounding::explain(std::string_view cell) {
  return "timestamps were rounded, as in " + excerpt(cell) +
         ", when a spreadsheet or a script saved this file again; use the original, or have the "
         "spreadsheet import every column as text";
}

}  // namespace nccltap::importers
