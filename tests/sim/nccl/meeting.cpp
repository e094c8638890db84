#include "nccl/meeting.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/settings.h"
#include "core/timeline.h"
#include "nccl/nccl_call.h"

namespace gpusim::nccl {
namespace {

// The file starts as zeros, which is the initial state of everything in it.
struct Header {
  std::atomic<int> joined;
  std::atomic<bool> complete;
  std::array<Round, 2> rounds;
};

struct Pair {
  std::array<Round, 2> rounds;
  std::array<Arrival, 4> arrivals;
  Signals signals;
};

constexpr std::size_t aligned(std::size_t size) {
  return (size + 63) / 64 * 64;
}

void* map_file(const std::string& path, std::size_t size) {
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  void* memory = MAP_FAILED;
  if (file >= 0 && ftruncate(file, static_cast<off_t>(size)) == 0)
    memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (file >= 0)
    close(file);
  // The file is nearly all holes, and reading ahead would fill them.
  if (memory != MAP_FAILED)
    madvise(memory, size, MADV_RANDOM);
  return memory;
}

}  // namespace

void Rendezvous::arrive(std::uint64_t round, int seat, const Arrival& arrival) const {
  arrivals_[slot(round, seat)] = arrival;
  note_progress();
  Round& shared = rounds_[round % 2];
  if ((shared.arrivals.fetch_add(1) + 1) % seats_ != 0)
    return;

  Time all_arrived = 0;
  Time cost = 0;
  for (int other = 0; other < seats_; ++other) {
    const Arrival& theirs = arrivals_[slot(round, other)];
    all_arrived = std::max(all_arrived, theirs.at);
    cost = theirs.signature == arrival.signature ? std::max(cost, theirs.cost) : kNever;
  }
  // Never in the past: a peer may already have been told that it has not ended.
  shared.outcome = {all_arrived, std::max(later_by(all_arrived, cost), now())};
  shared.resolved = round + 1;
}

std::optional<Outcome> Rendezvous::outcome(std::uint64_t round) const {
  const Round& shared = rounds_[round % 2];
  return shared.resolved == round + 1 ? std::optional(shared.outcome) : std::nullopt;
}

std::span<std::byte> Rendezvous::data(std::uint64_t round, int seat) const {
  return {data_ + slot(round, seat) * data_limit_, data_limit_};
}

struct Meeting::Layout {
  std::size_t members;
  std::size_t arrivals;
  std::size_t pairs;
  std::size_t collective_data;
  std::size_t transfer_data;
  std::size_t total;

  explicit Layout(const Meeting& meeting) {
    const std::size_t ranks = meeting.size_;
    members = aligned(sizeof(Header));
    arrivals = members + aligned(ranks * sizeof(Member));
    pairs = arrivals + aligned(2 * ranks * sizeof(Arrival));
    collective_data = pairs + aligned(ranks * ranks * sizeof(Pair));
    transfer_data = collective_data + 2 * ranks * meeting.data_limit_;
    total = transfer_data + 2 * ranks * ranks * meeting.data_limit_;
  }
};

Meeting::Meeting(std::uint64_t key, int size, int rank, const Member& self)
    : size_(size), data_limit_(aligned(settings().data_limit)) {
  const Layout layout(*this);
  void* memory = nullptr;
  if (size == 1) {
    constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    memory = mmap(nullptr, layout.total, PROT_READ | PROT_WRITE, kFlags, -1, 0);
  } else {
    // Ranks that disagree on the layout must not share a file.
    path_ = settings().meeting_folder + "/gpusim-" + hex(key) + "-" + std::to_string(layout.total);
    memory = map_file(path_, layout.total);
  }
  if (memory == MAP_FAILED)
    reject(Result::system_error, "cannot map " + path_ + ": " + std::strerror(errno));
  memory_ = static_cast<std::byte*>(memory);

  at<Member>(layout.members)[rank] = self;
  Header& header = *at<Header>(0);
  if (header.joined.fetch_add(1) + 1 == size) {
    unlink(path_.c_str());
    header.complete = true;
  }
}

Meeting::~Meeting() {
  if (!everyone_joined())
    unlink(path_.c_str());
  munmap(memory_, Layout(*this).total);
}

bool Meeting::everyone_joined() const {
  return at<Header>(0)->complete;
}

const Member& Meeting::member(int rank) const {
  return at<Member>(Layout(*this).members)[rank];
}

Rendezvous Meeting::collectives() const {
  const Layout layout(*this);
  return {at<Header>(0)->rounds.data(), at<Arrival>(layout.arrivals),
          at<std::byte>(layout.collective_data), size_, data_limit_};
}

Rendezvous Meeting::transfers(int from, int to) const {
  const Layout layout(*this);
  const std::size_t index = from * size_ + to;
  Pair& pair = at<Pair>(layout.pairs)[index];
  std::byte* data = at<std::byte>(layout.transfer_data) + 2 * index * data_limit_;
  return {pair.rounds.data(), pair.arrivals.data(), data, 2, data_limit_};
}

Signals& Meeting::signals(int from, int to) const {
  return at<Pair>(Layout(*this).pairs)[from * size_ + to].signals;
}

}  // namespace gpusim::nccl
