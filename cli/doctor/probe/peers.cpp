#include "cli/doctor/probe/peers.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <thread>
#include <vector>

#include "cli/doctor/probe/communicators.h"
#include "cli/doctor/probe/gpu.h"
#include "cli/doctor/probe/protocol.h"
#include "model/descriptor.h"

namespace nccltap::probe {
namespace {

constexpr int kPeerCount = 2;
// Few, since each takes several of the GPU's turns.
constexpr int kPeerWarmUps = 8;

// From rank 0 to rank 1.
template <typename Value>
void hand_over(const Peer& peer, Value& value) {
  const ssize_t length = peer.rank == 0 ? send(peer.socket, &value, sizeof value, MSG_NOSIGNAL)
                                        : recv(peer.socket, &value, sizeof value, MSG_WAITALL);
  if (length != sizeof value) {
    throw std::runtime_error("the other rank is gone");
  }
}

}  // namespace

void run_two_processes(const std::function<int(const Peer&)>& be_rank) {
  std::array<int, kPeerCount> sockets{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data()) != 0) {
    throw_errno("socketpair");
  }
  const pid_t parent = getpid();
  for (int rank = 0; rank < kPeerCount; ++rank) {
    const pid_t child = fork();
    if (child < 0) {
      throw_errno("fork");
    }
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      setenv("NCCL_HOSTID", ("nccltap-rank" + std::to_string(rank)).c_str(), 1);
      std::exit(getppid() == parent ? be_rank({rank, sockets.at(rank)}) : EXIT_FAILURE);
    }
  }
  for (int ended = 0; ended < kPeerCount; ++ended) {
    int status = 0;
    if (wait(&status) < 0 || status != 0) {
      throw std::runtime_error(WIFSIGNALED(status)
                                   ? "a rank died of signal " + std::to_string(WTERMSIG(status))
                                   : "a rank failed");
    }
  }
}

PeerResult wait_for_late_peer(const std::string& library, const Peer& peer) {
  using std::chrono::steady_clock;
  constexpr std::size_t kCount = count_for_length(kLateLengthIndex);
  const Gpu gpu(0);
  const CUstream stream = gpu.make_stream();
  const Communicators::Operands operands{.source = gpu.upload(std::vector<float>(kCount, 1)),
                                         .target = gpu.upload(std::vector<float>(kCount, 0)),
                                         .stream = stream};
  Communicators communicators(library, kPeerCount, peer.rank,
                              [&peer](nccl::UniqueId& id) { hand_over(peer, id); });
  for (int call = 0; call < kPeerWarmUps; ++call) {
    communicators.all_reduce({&operands, 1}, kPlainCount);
    gpu.synchronize(stream);
  }

  // Rank 1 is late on the host. A kernel of its own would take the GPU from rank 0.
  std::vector<std::int64_t> waits;
  for (std::size_t repeat = 0; repeat < kRepeats; ++repeat) {
    const steady_clock::time_point start = steady_clock::now();
    char has_called = 0;
    if (peer.rank == 0) {
      communicators.all_reduce({&operands, 1}, kCount);
      hand_over(peer, has_called);
    } else {
      hand_over(peer, has_called);
      std::this_thread::sleep_for(std::chrono::nanoseconds(kLengths[kLateLengthIndex]));
      communicators.all_reduce({&operands, 1}, kCount);
    }
    gpu.synchronize(stream);
    waits.push_back(std::chrono::nanoseconds(steady_clock::now() - start).count());
  }
  require_sum_of_ones(gpu.first_value_of(operands.target), kPeerCount);
  communicators.destroy();
  return {.calls = communicators.calls_made(), .waited_ns = median(waits)};
}

}  // namespace nccltap::probe
