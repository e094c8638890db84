#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>

#include "importers/csv/numbers.h"
#include "model/row.h"

namespace nccltap::importers {

// Finds how coarsely a file's timestamps were rounded when it was saved again. No single value
// tells, since any may end in zeros by chance.
class TimestampRounding {
 public:
  // A double holds a Unix time in nanoseconds to this.
  static constexpr std::int64_t kDoubleNs = 256;
  // Spreadsheets keep 15 digits. Anything coarser is refused.
  static constexpr std::int64_t kSpreadsheetNs = 10'000;

  void note_float(const SpelledInteger& timestamp, std::string_view cell, std::int64_t line);
  void note_row(const Row& row, std::int64_t line);

  // 0 if they are intact. Throws InputError if they are of no use.
  [[nodiscard]] std::int64_t error_ns(const std::filesystem::path& file) const;

  // What to tell the user about such a value.
  [[nodiscard]] static std::string explain(std::string_view cell);

 private:
  // The largest power of ten that divides all of a series.
  struct CommonPower {
    std::int64_t power = 1'000'000'000'000'000'000;
    std::int64_t values = 0;

    void note(std::int64_t value);
  };

  [[nodiscard]] std::uint64_t error_of_floats_ns() const;

  std::uint64_t finest_float_digit_ = std::numeric_limits<std::uint64_t>::max();
  bool saw_float_ = false;
  bool floats_are_exact_ = false;
  CommonPower starts_;
  CommonPower durations_;
  std::string example_;
  std::int64_t example_line_ = 0;
};

}  // namespace nccltap::importers
