#pragma once

#include <cstdint>
#include <functional>
#include <string>

// Two ranks of the real NCCL on GPU 0, each in a process of its own. NCCL takes them for two hosts.
namespace nccltap::probe {

struct PeerResult {
  std::int64_t calls = 0;
  // The median time from before a call that rank 1 was late for until the GPU had finished it.
  std::int64_t waited_ns = 0;
};

// One rank's end of a connection to the other.
struct Peer {
  int rank = 0;
  int socket = -1;
};

// Forks, so it must come before any use of CUDA. `be_rank` gives a child's exit status. Throws as
// soon as one fails; the other ends with this process.
void run_two_processes(const std::function<int(const Peer&)>& be_rank);

[[nodiscard]] PeerResult wait_for_late_peer(const std::string& library, const Peer& peer);

}  // namespace nccltap::probe
