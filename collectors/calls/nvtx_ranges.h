#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "model/vocabulary.h"

namespace nccltap {

struct CallEntry;
struct CommState;

// What a range says of its row. The payload ends before the first of these that is unknown.
struct NvtxLabel {
  std::int64_t id = 0;
  std::optional<CommId> comm;
  std::optional<std::int64_t> bytes;
  std::optional<std::int64_t> seq;

  [[nodiscard]] static NvtxLabel of_setup(std::int64_t id, const CommState* comm);
  [[nodiscard]] static NvtxLabel of_data(const CallEntry& entry, const CommState* comm);
  // A group is labelled as its first call, with the bytes of all.
  void add_member(const NvtxLabel& member, bool is_first);
};

// A range in the NVTX domain `nccltap` around each call and each group's launch.
class NvtxRanges {
 public:
  explicit NvtxRanges(bool wanted);

  // False unless a profiler is attached.
  [[nodiscard]] bool are_heard() const { return domain_ != nullptr; }
  void push(Op op, const NvtxLabel& label) const;
  void pop() const;

 private:
  void* domain_ = nullptr;
  std::array<void*, static_cast<std::size_t>(Op::comm_get_async_error) + 1> names_{};
  // For the label's first field, its first two, and so on. 0 where the profiler takes no schemas.
  std::array<std::uint64_t, 4> schemas_{};
};

}  // namespace nccltap
