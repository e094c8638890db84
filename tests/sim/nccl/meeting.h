// The memory that a communicator's ranks share, and how they agree on when an operation ends.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "core/clock.h"

namespace gpusim::nccl {

// What a rank says about itself when it joins.
struct Member {
  int global_rank;
  int colour;
  int key;
  std::uint64_t host;
  int gpu;
};

struct Arrival {
  Time at;
  Time cost;
  std::uint64_t signature;
  bool has_data;
};

struct Outcome {
  Time all_arrived;
  Time end;  // kNever if the calls do not match.
};

// Shared state of one side of a Rendezvous.
struct Round {
  std::atomic<std::uint64_t> arrivals;
  std::atomic<std::uint64_t> resolved;
  Outcome outcome;
};

// A series of numbered rounds among fixed seats. Two sets of slots take turns: nobody arrives at a
// round before reading the one before it, so nobody can still need the one before that.
class Rendezvous {
 public:
  Rendezvous(Round* rounds, Arrival* arrivals, std::byte* data, int seats, std::size_t data_limit)
      : rounds_(rounds), arrivals_(arrivals), data_(data), seats_(seats), data_limit_(data_limit) {}

  void arrive(std::uint64_t round, int seat, const Arrival& arrival) const;
  std::optional<Outcome> outcome(std::uint64_t round) const;

  std::span<std::byte> data(std::uint64_t round, int seat) const;
  bool has_data(std::uint64_t round, int seat) const {
    return arrivals_[slot(round, seat)].has_data;
  }

 private:
  static std::size_t slot(std::uint64_t round, int seat) { return 2 * seat + round % 2; }

  Round* rounds_;
  Arrival* arrivals_;
  std::byte* data_;
  int seats_;
  std::size_t data_limit_;
};

// How many one-sided signals one rank has sent to another, and when the last one landed.
struct Signals {
  std::atomic<std::uint64_t> count;
  std::atomic<Time> last;
};

class Meeting {
 public:
  // Joins at once. The others come in their own time.
  Meeting(std::uint64_t key, int size, int rank, const Member& self);
  ~Meeting();
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;

  bool everyone_joined() const;
  const Member& member(int rank) const;

  // Each rank's seat is its number.
  Rendezvous collectives() const;
  // The sender has seat 0, and the receiver seat 1.
  Rendezvous transfers(int from, int to) const;
  Signals& signals(int from, int to) const;

 private:
  struct Layout;

  template <typename T>
  T* at(std::size_t offset) const {
    return reinterpret_cast<T*>(memory_ + offset);
  }

  int size_;
  std::size_t data_limit_;
  std::string path_;
  std::byte* memory_ = nullptr;
};

}  // namespace gpusim::nccl
