#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/run/row_times.h"
#include "model/row.h"

namespace nccltap::analysis {

// The sends and receives of one launch on one communicator. PyTorch spells an all-to-all that way.
class Exchange {
 public:
  // Whether the row is a send or receive that shares its launch.
  [[nodiscard]] static bool may_hold(const Row& row) {
    return row.kind == Kind::p2p && row.launch_ops.value_or(1) > 1 && row.launch && row.peer &&
           row.comm != nullptr && was_launched(row);
  }
  [[nodiscard]] bool continues_with(const Row& row) const {
    return rows_ > 0 && may_hold(row) && row.comm == comm_ && row.launch == launch_;
  }
  void add(const Row& row);
  void clear();

  [[nodiscard]] int rows() const { return rows_; }
  // It reaches most members in both directions. Callers may leave out their empty parts.
  [[nodiscard]] bool is_all_to_all();
  // The number under which all members have it, if it surely meets every other member's: that is
  // so where all its rows have one seq, since each pair's seq is the same at both ends.
  [[nodiscard]] std::optional<std::int64_t> shared_seq();

  [[nodiscard]] std::int64_t bytes_sent() const { return bytes_sent_; }
  [[nodiscard]] bool uneven() const { return uneven_; }
  [[nodiscard]] std::optional<std::int64_t> gpu_ns() const { return gpu_ns_; }

 private:
  // Sorts both lists of peers.
  [[nodiscard]] bool reaches_everyone();

  const Communicator* comm_ = nullptr;
  std::optional<std::int64_t> launch_;
  std::optional<std::int64_t> seq_;
  std::optional<std::int64_t> first_bytes_;
  std::optional<std::int64_t> gpu_ns_;
  // Without the rank itself.
  std::vector<int> destinations_;
  std::vector<int> origins_;
  std::int64_t bytes_sent_ = 0;
  int rows_ = 0;
  bool includes_self_ = false;
  bool uneven_ = false;
};

}  // namespace nccltap::analysis
