#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "collectors/program/roctx.h"
#include "model/vocabulary.h"

namespace nccltap {

struct CallEntry;
struct CommState;

// What a range says of its row. The payload ends before the first of these that is unknown.
struct RangeLabel {
  std::int64_t id = 0;
  std::optional<CommId> comm;
  std::optional<std::int64_t> bytes;
  std::optional<std::int64_t> seq;

  [[nodiscard]] static RangeLabel of_setup(std::int64_t id, const CommState* comm);
  [[nodiscard]] static RangeLabel of_data(const CallEntry& entry, const CommState* comm);
  // A group is labelled as its first call, with the bytes of all.
  void add_member(const RangeLabel& member, bool is_first);
};

// A range around each call and each group's launch, in the NVTX domain `nccltap` or in rocTX.
class CallRanges {
 public:
  CallRanges(bool wanted, Roctx::FindSymbol find);

  // False unless a profiler is attached.
  [[nodiscard]] bool are_heard() const { return domain_ != nullptr || roctx_.is_heard(); }
  void push(Op op, const RangeLabel& label) const;
  void pop() const;

 private:
  Roctx roctx_;
  void* domain_ = nullptr;
  std::array<void*, static_cast<std::size_t>(Op::comm_resume) + 1> names_{};
  // For the label's first field, its first two, and so on. 0 where the profiler takes no schemas.
  std::array<std::uint64_t, 4> schemas_{};
};

}  // namespace nccltap
