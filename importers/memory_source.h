#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "model/row.h"

namespace nccltap::importers {

// For formats that must be read whole before their first row is known. Rows are made on demand
// from `Call`s, which are several times smaller. A Call has
// `void describe(const Process&, Row&) const`.
template <typename Call>
class MemorySource final : public RowSource {
 public:
  MemorySource(Process process, std::vector<Call> calls)
      : process_(std::move(process)), calls_(std::move(calls)) {}

  [[nodiscard]] const Process& process() const override { return process_; }

  [[nodiscard]] const Row* next() override {
    if (given_ == calls_.size()) {
      return nullptr;
    }
    row_ = Row{.id = static_cast<std::int64_t>(given_)};
    calls_[given_++].describe(process_, row_);
    return &row_;
  }

  void rewind() override { given_ = 0; }

 private:
  Process process_;
  std::vector<Call> calls_;
  std::size_t given_ = 0;
  Row row_;
};

}  // namespace nccltap::importers
