// Makes the given number of AllReduce calls on each of two GPUs, prints its pid, and exits at the
// end of its input. A test can kill it before that.
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <string>

namespace {

constexpr int kGpus = 2;
constexpr std::size_t kCount = 256;

template <typename Status>
void require(Status status) {
  if (status != Status{}) {
    std::cerr << "a call failed with " << status << '\n';
    std::exit(EXIT_FAILURE);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const int calls = argc > 1 ? std::stoi(argv[1]) : 1;
  std::array<ncclComm_t, kGpus> comms{};
  std::array<void*, kGpus> buffers{};
  std::array<cudaStream_t, kGpus> streams{};
  require(ncclCommInitAll(comms.data(), kGpus, nullptr));
  for (int gpu = 0; gpu < kGpus; ++gpu) {
    require(cudaSetDevice(gpu));
    require(cudaMalloc(&buffers[gpu], kCount * sizeof(float)));
    require(cudaStreamCreate(&streams[gpu]));
  }
  for (int call = 0; call < calls; ++call) {
    require(ncclGroupStart());
    for (int gpu = 0; gpu < kGpus; ++gpu) {
      require(ncclAllReduce(buffers[gpu], buffers[gpu], kCount, ncclFloat, ncclSum, comms[gpu],
                            streams[gpu]));
    }
    require(ncclGroupEnd());
  }
  for (cudaStream_t stream : streams) {
    require(cudaStreamSynchronize(stream));
  }

  std::cout << getpid() << '\n' << std::flush;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  for (ncclComm_t comm : comms) {
    require(ncclCommDestroy(comm));
  }
}
