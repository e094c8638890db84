#pragma once

#include <array>
#include <mutex>
#include <string>

#include "collectors/calls/nccl_abi.h"
#include "model/vocabulary.h"

namespace nccltap {

// NCCL keeps its latest warning for good, and some failures give none. So a failure gets that text
// only if it is new, or if it repeats the failure that brought it.
class ErrorTexts {
 public:
  struct Failure {
    // Left out for calls that move data: their groups and ncclCommGetAsyncError pass errors on.
    Op op = Op::other;
    const void* comm = nullptr;
    nccl::Result result = nccl::kSuccess;

    bool operator==(const Failure&) const = default;
  };

  [[nodiscard]] static std::string current(const nccl::Library& library);

  // For a call that cannot afford to look beforehand.
  [[nodiscard]] std::string after_failure(const nccl::Library& library, const Failure& failure);
  // For one that did. After a success this gives nothing, and the call's warnings are used up.
  [[nodiscard]] std::string after_call(const nccl::Library& library, const Failure& outcome,
                                       const std::string& before);

 private:
  struct ShownText {
    std::string text;
    Failure by;
  };

  std::mutex mutex_;
  std::array<ShownText, nccl::Library::kMost> claims_;
};

}  // namespace nccltap
