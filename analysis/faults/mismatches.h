#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "analysis/finding.h"
#include "analysis/match/entry.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// The members that made a collective with the same arguments.
struct Side {
  std::uint32_t hash = 0;
  Arguments arguments;
  std::vector<int> ranks;
  std::vector<PartyCall> calls;
};

// Finds the first operation of each communicator on which its members disagree.
class Mismatches {
 public:
  explicit Mismatches(const ScannedJob& job);

  // Different communicators may come at once.
  void add(const Match& match);
  // The earliest first.
  [[nodiscard]] std::vector<Finding> findings() const;

 private:
  struct Agreed {
    std::int64_t seq = 0;
    PackedArguments arguments;
  };

  // What one member has received from another.
  struct Channel {
    int sender_endpoint = kNobody;
    Agreed latest;
    std::int64_t transfers = 1;
    bool has_one_size = true;
  };

  // Between equal sides, one that leaves the pattern of calls may be right to, as at the end of an
  // epoch. It is wrong if its next call shows that it is still in the loop.
  struct Suspicion {
    Finding blaming;
    std::function<bool(const Entry&)> is_confirmed_by;
  };

  struct GroupState {
    // The latest collectives that all agreed on: a ring of hashes, and the last few in full.
    std::vector<std::uint32_t> hashes;
    std::vector<Agreed> latest;
    std::size_t agreed = 0;
    // For each member, from its first few senders.
    std::vector<std::vector<Channel>> received;
    std::optional<Finding> first;
    double first_time = 0;
    std::unique_ptr<Suspicion> suspicion;
  };

  [[nodiscard]] Cause difference(const Arguments& one, const Arguments& other) const;
  void add_transfer(const Match& match, GroupState& state) const;
  void note_transfer(const Match& match, const Channel* channel, GroupState& state) const;
  [[nodiscard]] Finding describe_transfer(const Match& match, const Channel* channel,
                                          const Entry* wrong) const;
  void add_collective(const Match& match, GroupState& state) const;
  void note_collective(const Match& match, GroupState& state) const;
  [[nodiscard]] Finding describe_collective(const Match& match, const std::vector<Side>& sides,
                                            const Side* right,
                                            const std::vector<NumberedCall>& calls_before) const;
  [[nodiscard]] Finding begin_finding(const Match& match) const;

  const ScannedJob& job_;
  // Other tools record uneven all-to-alls as one call, with each rank's own count.
  bool all_to_all_is_even_ = false;
  std::vector<GroupState> groups_;
};

}  // namespace nccltap::analysis
