#pragma once

#include <array>
#include <cstddef>

// The little of NCCL that the benchmarks use.
extern "C" {

struct ncclUniqueId {
  std::array<char, 128> bytes;
};

int ncclCommInitRank(void** comm, int ranks, ncclUniqueId id, int rank);
int ncclAllReduce(const void* source, void* target, std::size_t count, int type, int redop,
                  void* comm, void* stream);
int ncclSend(const void* source, std::size_t count, int type, int peer, void* comm, void* stream);
int ncclGroupStart();
int ncclGroupEnd();
}

// One thread's communicator and stream.
class Endpoint {
 public:
  explicit Endpoint(char number = 0) { ncclCommInitRank(&comm_, 8, {.bytes = {number}}, 0); }

  void all_reduce() { ncclAllReduce(nullptr, nullptr, 1024, kFloat32, 0, comm_, this); }

  void send_to_all() {
    ncclGroupStart();
    for (int peer = 1; peer < 8; ++peer) {
      ncclSend(nullptr, 1024, kFloat32, peer, comm_, this);
    }
    ncclGroupEnd();
  }

 private:
  static constexpr int kFloat32 = 7;

  void* comm_ = nullptr;
};
