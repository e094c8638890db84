#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>

#include "collectors/calls/data_call.h"

namespace nccltap {

// NCCL finds an operation's times by a counter on the host, which must keep up with one on the GPU.
// Some versions lose count, and from then on report other operations' times for that communicator.
class PluginTrust {
 public:
  // Communicators go by CommState::index. Runs are numbered in the order in which NCCL announces
  // them.
  using Run = std::uint64_t;

  [[nodiscard]] bool is_trusted(std::uint32_t comm, Run run) const;

  // `group` is the id of its group's first call, or else its own.
  void note_call(std::uint32_t comm, const DataCall& call, std::int64_t group, int nccl_version,
                 Run next_run);
  void note_transfer_to_itself(std::uint32_t comm, int nccl_version, Run run);
  // `replay` is 0 for an eager call.
  void note_start(std::uint32_t comm, Run run, std::uint32_t replay, int channel,
                  std::int64_t gpu_time);

 private:
  static constexpr std::size_t kChannels = 64;

  struct Broadcast {
    std::int64_t group = -1;
    int root = 0;
  };

  struct Start {
    std::int64_t gpu_time = 0;
    std::uint32_t replay = 0;
  };

  void distrust(std::uint32_t comm, Run run, std::string_view cause);

  std::map<std::uint32_t, Run> first_untrusted_;
  std::map<std::uint32_t, Broadcast> last_broadcasts_;
  std::map<std::uint32_t, std::array<Start, kChannels>> last_starts_;
};

}  // namespace nccltap
