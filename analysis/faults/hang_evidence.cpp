#include "analysis/faults/hang_evidence.h"

#include <array>
#include <cstddef>
#include <map>
#include <utility>

#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"

namespace nccltap::analysis {
namespace {

// By Presence.
constexpr std::array kRoles{Role::finished,     Role::entered, Role::perhaps_entered,
                            Role::called_it,    Role::calling, Role::queued,
                            Role::never_called, Role::unsure,  Role::no_file};
static_assert(kRoles.size() == static_cast<std::size_t>(Presence::no_file) + 1);

void add_to_party(const Participant& participant, int global, Party& party) {
  party.ranks.push_back(global);
  const bool made_the_call =
      participant.presence != Presence::never_called && participant.presence != Presence::unsure;
  if (participant.call != nullptr) {
    party.calls.push_back({.rank = participant.rank, .id = participant.call->id});
  } else if (participant.own && made_the_call) {
    party.calls.push_back(*participant.own);
  }
}

}  // namespace

Role role_of(Presence presence) {
  return kRoles[static_cast<std::size_t>(presence)];
}

OpenWait wait_in(const Layout& layout, const PendingOp& pending_op) {
  return {.call = mention_of(layout, *pending_op.call, pending_op.group),
          .ranks = globals_of(layout, pending_op.waiters),
          .waited_ns = pending_op.waited};
}

Finding hang_in(const ScannedJob& job, const Endings& endings, const PendingOp& pending_op,
                Cause cause, decltype(HangEvidence::reason) reason) {
  const Layout& layout = job.layout;
  Finding finding{.kind = FindingKind::hang,
                  .cause = cause,
                  .seq = pending_op.call->seq,
                  .op = pending_op.call->name,
                  .time_ns = pending_op.since_ns,
                  .evidence = HangEvidence{.wait = wait_in(layout, pending_op),
                                           .broke_off = pending_op.abandoned,
                                           .was_aborted = pending_op.aborted,
                                           .job_has_ended = endings.job_has_ended(),
                                           .reason = std::move(reason)},
                  .measures = {{"waited_ns", pending_op.waited}}};
  if (pending_op.group != kNobody) {
    finding.comm = layout.groups[pending_op.group].id;
  }
  std::map<Presence, Party> by_presence;
  for (const Participant& participant : pending_op.participants) {
    if (participant.global) {
      add_to_party(participant, *participant.global, by_presence[participant.presence]);
    }
  }
  for (auto& [presence, party] : by_presence) {
    party.role = role_of(presence);
    sort_unique(party.ranks);
    finding.parties.push_back(std::move(party));
  }
  return finding;
}

LastSeen last_seen(const ScannedJob& job, int rank) {
  const RankScan& scanned = job.scan.ranks[rank];
  // The oldest unfinished call is where the GPU is, however far the host ran on.
  const KeptCall* call = scanned.last_call ? &*scanned.last_call : nullptr;
  if (!scanned.open_calls.empty()) {
    call = &scanned.open_calls.front();
  }
  if (call == nullptr) {
    return {};
  }
  const Layout& layout = job.layout;
  return {mention_of(layout, *call,
                     call->endpoint == kNobody ? kNobody : layout.endpoints[call->endpoint].group)};
}

hang::Doubt doubt_about(const ScannedJob& job, const Endings& endings,
                        const PendingOp& pending_op) {
  using Reason = hang::Doubt::Reason;
  hang::Doubt doubt;
  for (const Participant& participant : pending_op.participants) {
    if (participant.presence != Presence::unsure || participant.rank == kNobody) {
      continue;
    }
    const RankScan& rank = job.scan.ranks[participant.rank];
    Reason reason = Reason::lost_calls;
    if (endings.of(participant.rank).is_cut) {
      reason = Reason::cut;
    } else if (rank.was_filtered) {
      reason = Reason::filtered;
    } else if (rank.has_unseen_replays) {
      reason = Reason::unseen_replays;
    } else if (rank.paused_until_ns) {
      reason = Reason::paused;
    }
    doubt.ranks[reason].push_back(participant.rank);
  }
  for (auto& [reason, ranks] : doubt.ranks) {
    ranks = globals_of(job.layout, ranks);
  }
  return doubt;
}

}  // namespace nccltap::analysis
