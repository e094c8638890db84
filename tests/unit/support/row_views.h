#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>

#include "model/row.h"

// The two ways through a source's rows, each by itself.
namespace nccltap::test {

class WithoutRepeats : public RowSource {
 public:
  explicit WithoutRepeats(RowSource& rows) : rows_(rows) {}

  [[nodiscard]] const Process& process() const override { return rows_.process(); }
  [[nodiscard]] const Row* next() override { return rows_.next(); }
  void rewind() override { rows_.rewind(); }

 private:
  RowSource& rows_;
};

// Takes every row that it can as a Repeat. Throws if one is not what its row says.
class ThroughRepeats final : public WithoutRepeats {
 public:
  explicit ThroughRepeats(RowSource& rows) : WithoutRepeats(rows), source_(*rows.repeats()) {}

  [[nodiscard]] const Row* next() override {
    if (waiting_.empty()) {
      waiting_ = source_.next_repeats();
    }
    if (waiting_.empty()) {
      return WithoutRepeats::next();
    }
    const Repeat& repeat = waiting_.front();
    waiting_ = waiting_.subspan(1);
    const Row& row = source_.row_of(repeat);
    if (!agree(repeat, row)) {
      throw std::logic_error("a Repeat differs from its row");
    }
    ++repeats_;
    return &row;
  }
  void rewind() override {
    waiting_ = {};
    WithoutRepeats::rewind();
  }

  [[nodiscard]] std::int64_t repeats_read() const { return repeats_; }

 private:
  static bool agree(const Repeat& repeat, const Row& row) {
    const bool is_plain = row.status == Status::ok && row.kind <= Kind::p2p && row.bytes &&
                          row.comm != nullptr && row.comm->size > 1 && !row.replay &&
                          row.launch == row.id && row.launch_ops == 1;
    return is_plain && row.id == repeat.id && row.seq == repeat.seq &&
           row.host_start_ns == repeat.host_start_ns && row.host_dur_ns == repeat.host_dur_ns &&
           row.launch_return_ns == repeat.launch_return_ns() &&
           row.gpu_start_ns == repeat.gpu_start_ns && row.gpu_dur_ns == repeat.gpu_dur_ns &&
           row.gpu_share_ns == repeat.gpu_dur_ns && row.uncertainty_ns == repeat.uncertainty_ns &&
           row.step.value_or(-1) + 1 == repeat.step;
  }

  RepeatSource& source_;
  std::span<const Repeat> waiting_;
  std::int64_t repeats_ = 0;
};

}  // namespace nccltap::test
