// A small NCCL program, with one process for each of up to four GPUs. It checks a few collectives'
// values, and times an AllReduce of each size. Then:
//   --slow-rank N    it runs a training loop, in which that rank takes longer to load its batch
//   --invalid-call   it makes a call that NCCL refuses
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr int kMaxGpus = 4;
constexpr std::size_t kCheckedCount = 1024;
constexpr std::size_t kSmallestBytes = 1 << 10;
constexpr std::size_t kLargestBytes = 64 << 20;
constexpr int kRepeats = 20;
constexpr int kSteps = 60;
constexpr std::chrono::milliseconds kLoadingTime{20};
constexpr std::chrono::milliseconds kDelay{15};

struct Options {
  std::optional<int> slow_rank;
  bool makes_invalid_call = false;
};

[[noreturn]] void fail(const char* problem) {
  std::fprintf(stderr, "nccl-example: %s\n", problem);
  std::exit(EXIT_FAILURE);
}

void check(cudaError_t result) {
  if (result != cudaSuccess)
    fail(cudaGetErrorString(result));
}

void check(ncclResult_t result) {
  if (result != ncclSuccess)
    fail(ncclGetErrorString(result));
}

class Rank {
 public:
  Rank(int rank, int size, const ncclUniqueId& id) : rank_(rank), size_(size) {
    check(cudaSetDevice(rank));
    check(ncclCommInitRank(&comm_, size, id, rank));
    check(cudaStreamCreate(&stream_));
    check(cudaMalloc(&input_, kLargestBytes));
    check(cudaMalloc(&output_, kLargestBytes));
    check(cudaMemset(input_, 0, kLargestBytes));
    const std::vector<float> values(kCheckedCount, static_cast<float>(rank + 1));
    check(cudaMemcpy(input_, values.data(), kCheckedCount * sizeof(float), cudaMemcpyHostToDevice));
  }

  ~Rank() {
    check(ncclCommDestroy(comm_));
    check(cudaFree(output_));
    check(cudaFree(input_));
    check(cudaStreamDestroy(stream_));
  }

  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;

  void describe() const {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, rank_));
    if (rank_ == 0)
      std::printf("%d x %s\n", size_, properties.name);
  }

  // Each rank contributes its number plus one.
  void check_values() const {
    all_reduce(kCheckedCount, ncclSum);
    expect("AllReduce sum", size_ * (size_ + 1) / 2);
    all_reduce(kCheckedCount, ncclMax);
    expect("AllReduce max", size_);
    check(ncclBroadcast(input_, output_, kCheckedCount, ncclFloat, 0, comm_, stream_));
    expect("Broadcast", 1);
  }

  void sweep_sizes() const {
    if (rank_ == 0)
      std::printf("%12s %12s %12s %12s\n", "bytes", "time (us)", "algbw (GB/s)", "busbw (GB/s)");
    for (std::size_t bytes = kSmallestBytes; bytes <= kLargestBytes; bytes *= 4) {
      const double seconds = time_all_reduce(bytes / sizeof(float));
      const double algbw = static_cast<double>(bytes) / seconds / 1e9;
      const double busbw = algbw * 2 * (size_ - 1) / size_;
      if (rank_ == 0)
        std::printf("%12zu %12.1f %12.2f %12.2f\n", bytes, seconds * 1e6, algbw, busbw);
    }
  }

  void train(int slow_rank) const {
    for (int step = 0; step < kSteps; ++step) {
      std::this_thread::sleep_for(rank_ == slow_rank ? kLoadingTime + kDelay : kLoadingTime);
      // Three buckets of gradients.
      for (const std::size_t megabytes : {24, 12, 6})
        all_reduce((megabytes << 20) / sizeof(float), ncclSum);
      check(cudaStreamSynchronize(stream_));
    }
  }

  void pass_invalid_root() const {
    const ncclResult_t result = ncclBroadcast(input_, output_, 1, ncclFloat, size_, comm_, stream_);
    if (result != ncclInvalidArgument)
      fail("a Broadcast with an invalid root was not refused");
    if (rank_ == 0)
      std::printf("Broadcast from rank %d, which does not exist: %s\n", size_,
                  ncclGetErrorString(result));
  }

 private:
  void all_reduce(std::size_t count, ncclRedOp_t op) const {
    check(ncclAllReduce(input_, output_, count, ncclFloat, op, comm_, stream_));
  }

  void expect(const char* operation, int expected) const {
    std::vector<float> values(kCheckedCount);
    check(cudaStreamSynchronize(stream_));
    check(
        cudaMemcpy(values.data(), output_, kCheckedCount * sizeof(float), cudaMemcpyDeviceToHost));
    if (values != std::vector<float>(kCheckedCount, static_cast<float>(expected)))
      fail("a collective gave wrong values");
    if (rank_ == 0)
      std::printf("%s: %d, as expected\n", operation, expected);
  }

  double time_all_reduce(std::size_t count) const {
    all_reduce(count, ncclSum);  // The first call of a size may set up connections.
    check(cudaStreamSynchronize(stream_));
    const auto start = std::chrono::steady_clock::now();
    for (int repeat = 0; repeat < kRepeats; ++repeat)
      all_reduce(count, ncclSum);
    check(cudaStreamSynchronize(stream_));
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
           kRepeats;
  }

  int rank_;
  int size_;
  ncclComm_t comm_ = nullptr;
  cudaStream_t stream_ = nullptr;
  void* input_ = nullptr;
  void* output_ = nullptr;
};

pid_t fork_or_fail() {
  const pid_t child = fork();
  if (child < 0)
    fail("cannot fork");
  return child;
}

// Asks in a child, because a process that has touched CUDA cannot fork others that use it.
int count_gpus() {
  const pid_t child = fork_or_fail();
  if (child == 0) {
    int count = 0;
    _exit(cudaGetDeviceCount(&count) == cudaSuccess ? std::min(count, kMaxGpus) : 0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

using Pipe = std::array<int, 2>;

// Rank 0 writes one copy for each of the others. Writes this small are atomic.
ncclUniqueId share_id(int rank, int size, const Pipe& channel) {
  ncclUniqueId id{};
  if (rank != 0) {
    if (read(channel[0], &id, sizeof id) != sizeof id)
      fail("cannot receive the communicator's id");
    return id;
  }
  check(ncclGetUniqueId(&id));
  for (int other = 1; other < size; ++other) {
    if (write(channel[1], &id, sizeof id) != sizeof id)
      fail("cannot send the communicator's id");
  }
  return id;
}

void run_rank(int number, int size, const Pipe& channel, const Options& options) {
  const Rank rank(number, size, share_id(number, size, channel));
  rank.describe();
  rank.check_values();
  rank.sweep_sizes();
  if (options.slow_rank)
    rank.train(*options.slow_rank);
  if (options.makes_invalid_call)
    rank.pass_invalid_root();
}

Options parse(const std::vector<std::string>& words) {
  Options options;
  const auto is_rank = [&](std::size_t index) {
    return index < words.size() && words[index].size() == 1 && words[index][0] >= '0' &&
           words[index][0] < '0' + kMaxGpus;
  };
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (words[index] == "--invalid-call")
      options.makes_invalid_call = true;
    else if (words[index] == "--slow-rank" && is_rank(index + 1))
      options.slow_rank = std::stoi(words[++index]);
    else
      fail("the options are --slow-rank N, from 0 to 3, and --invalid-call");
  }
  return options;
}

// Once one rank has failed, the others would wait for it for ever.
bool all_succeed(std::vector<pid_t> running) {
  bool succeeded = true;
  while (!running.empty()) {
    int status = 0;
    const pid_t ended = wait(&status);
    if (ended < 0)
      fail("cannot wait for the ranks");
    std::erase(running, ended);
    if (status == 0)
      continue;
    succeeded = false;
    for (const pid_t other : running)
      kill(other, SIGTERM);
  }
  return succeeded;
}

}  // namespace

int main(int argc, char** argv) {
  const Options options = parse({argv + 1, argv + argc});
  const int size = count_gpus();
  if (size == 0)
    fail("no GPU was found");
  Pipe channel{};
  if (pipe(channel.data()) != 0)
    fail("cannot make a pipe");

  std::vector<pid_t> ranks;
  for (int rank = 0; rank < size; ++rank) {
    const pid_t child = fork_or_fail();
    if (child == 0) {
      run_rank(rank, size, channel, options);
      return EXIT_SUCCESS;
    }
    ranks.push_back(child);
  }
  return all_succeed(ranks) ? EXIT_SUCCESS : EXIT_FAILURE;
}
