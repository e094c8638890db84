#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "analysis/finding.h"
#include "analysis/study.h"

// Where each rank stood when its record ended: in which operations it waited, and for whom.
namespace nccltap::analysis {

// What one member has done about an operation.
enum class Presence : std::uint8_t {
  finished,
  entered,
  // It is the member's oldest unfinished launch, whose start was not watched.
  perhaps_entered,
  // The member called it, and nothing more is known.
  called,
  calling,
  queued,
  never_called,
  // Lost calls, a pause or unseen replays leave it open.
  unsure,
  no_file,
};

struct Attendee {
  // kNobody without a file. The global rank may still be known.
  int rank = kNobody;
  std::optional<int> global;
  Presence presence = Presence::unsure;
  // Its own unfinished call, if it has one.
  const KeptCall* call = nullptr;
  // Otherwise, what its call would be.
  std::optional<PartyCall> own;
};

// An operation that some member has not finished.
struct Blockage {
  const KeptCall* call = nullptr;
  // For a split, the communicator being split.
  int group = kNobody;
  std::vector<Attendee> attendees;
  // The members that the others wait for, as indices into `attendees`.
  std::vector<int> absent;
  // The ranks that wait in it, the longest that one has, and since when on the aligned clock.
  std::vector<int> waiters;
  double waited = 0;
  std::optional<std::int64_t> since_ns;
  // When the first of them began to wait.
  std::int64_t began_ns = std::numeric_limits<std::int64_t>::max();
  // One of them lived to the end of the record.
  bool lasted = false;
  // For longer than the stall time, or until it was aborted.
  bool stalled = false;
  bool aborted = false;
  // A member has finished it, which none can before all have arrived: it waits for nobody.
  bool overtaken = false;
};

// Greater for a wait that lasted, and then for one that began earlier. Its length depends on when
// each rank's last heartbeat fell, and would put another operation first at each look.
[[nodiscard]] inline std::tuple<bool, std::int64_t, double> seniority_of(const Blockage& blockage) {
  return {blockage.lasted, -blockage.began_ns, blockage.waited};
}

[[nodiscard]] inline bool has(const Blockage& blockage, Presence presence) {
  return std::ranges::find(blockage.attendees, presence, &Attendee::presence) !=
         blockage.attendees.end();
}

[[nodiscard]] inline bool ends_communicator(const KeptCall& call) {
  return call.kind == Kind::setup && !creates_communicator(call.op);
}

[[nodiscard]] inline bool has_unseen_replays(const RankScan& rank) {
  return rank.captured > 0 && rank.replayed == 0;
}

class Standstill {
 public:
  Standstill(const Study& study, std::int64_t stall_ns);

  [[nodiscard]] const std::deque<Blockage>& blockages() const { return blockages_; }
  // Those in which the rank has waited long enough to explain its absence from others.
  [[nodiscard]] const std::vector<int>& waits_of(int rank) const { return waits_of_[rank]; }
  // A later collective of a rank whose oldest launch is a receive, which may have been posted
  // early.
  [[nodiscard]] std::optional<int> next_wait_of(int rank) const { return next_waits_[rank]; }
  // Whether the rank's heartbeat stopped about when the others began to wait in that blockage.
  [[nodiscard]] bool died_before(int rank, const Blockage& blockage) const;

 private:
  // The group, the kind, the seq or ordinal, the replay, and for a transfer both ends.
  using Key = std::tuple<int, int, std::int64_t, std::int64_t, int, int>;

  void add_open_calls(int rank);
  void add_unwatched_calls(int rank);
  void add_waiter(int rank, const KeptCall& call, int index);
  [[nodiscard]] int blockage_of(int rank, const KeptCall& call);
  void find_absent(Blockage& blockage) const;
  void discount_leavers(const Blockage& blockage);
  [[nodiscard]] std::optional<std::int64_t> heartbeat_of(int rank) const;
  [[nodiscard]] bool was_killed_early(int rank) const;
  [[nodiscard]] bool absent_were_leaving_too(const Blockage& blockage, int rank, std::int64_t since,
                                             std::int64_t until) const;

  const Study& study_;
  double stall_ns_;
  std::optional<std::int64_t> last_heartbeat_ns_;
  std::deque<Blockage> blockages_;
  std::map<Key, int> numbers_;
  // Made up from the last call on a seat whose ends were not watched.
  std::deque<KeptCall> unwatched_;
  std::vector<std::vector<int>> waits_of_;
  std::vector<std::optional<int>> next_waits_;
};

}  // namespace nccltap::analysis
