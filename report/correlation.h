#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "analysis/profiles/correlation.h"

// What `nccltap correlate` prints.
namespace nccltap::report {

[[nodiscard]] std::string text_of(const analysis::Correlation& correlation, std::size_t most_rows);

[[nodiscard]] std::string json_of(const analysis::Correlation& correlation,
                                  const std::vector<std::string>& unusable_files);

// A column of the CSV, which is also a key of `operations` in the JSON.
struct CorrelationColumn {
  std::string_view name;
  std::variant<std::monostate, std::int64_t, std::string> value;
};

struct OperationLine {
  const analysis::CorrelatedProfile* entry = nullptr;
  const analysis::CorrelatedLaunch* launch = nullptr;
  const analysis::CorrelatedCall* call = nullptr;

  // The same names for every line.
  [[nodiscard]] std::vector<CorrelationColumn> fields() const;
};

// One for each call, and for each kernel that has none.
[[nodiscard]] std::vector<OperationLine> lines_of(const analysis::Correlation& correlation);

}  // namespace nccltap::report
