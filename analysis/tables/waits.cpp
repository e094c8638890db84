#include "analysis/tables/waits.h"

#include <algorithm>
#include <cstddef>

#include "analysis/match/fused_launches.h"
#include "analysis/numbers/arithmetic.h"
#include "model/bandwidth.h"

namespace nccltap::analysis {
namespace {

// Notes the operation's transfer time where that is free of who came when.
void sample_transfer(const Match& match, const Split& split) {
  const Entry& last = split.last();
  const auto has_tally = [](const Entry& member) { return member.tally != nullptr; };
  if (!match.of_all.has_duration || match.of_any.fused || match.of_any.first_use ||
      !std::ranges::all_of(match.members, has_tally)) {
    return;
  }
  if (last.needs_everyone()) {
    // The shortest is the last rank's, and needs no clock.
    const auto shortness = [&](std::size_t index) { return -match.members[index].length(); };
    const Entry& shortest = match.members[index_of_greatest(match.members.size(), shortness)];
    last.tally->transfers.add(rounded(shortest.length()));
    last.tally->transfer_error_ns += shortest.traits.polled ? 2 * shortest.uncertainty : 0;
  } else if (last.arguments.op() == Op::send) {
    // A receiver that comes last may find the data already there.
    const Entry& receiver = match.members.back();
    receiver.tally->transfers.add(rounded(receiver.end - last.arrival));
    receiver.tally->transfer_error_ns += split.error();
  }
}

}  // namespace

void Waits::add(const Entry& member, const Division& division) {
  if (!member.traits.has_duration) {
    return;
  }
  const double wait = division.wait * member.share;
  const double transfer = division.transfer * member.share;
  const double error = division.error * member.share;
  EndpointWaits& endpoint = endpoints_[member.endpoint];
  endpoint.rows += member.rows;
  endpoint.wait += wait;
  endpoint.transfer += transfer;
  endpoint.error += error;
  if (member.kind == EntryKind::all_to_all && member.tally == nullptr) {
    ++endpoint.exchanges;
    endpoint.exchange_transfer += division.transfer;
    endpoint.exchange_error += division.error;
  }
  if (member.tally != nullptr) {
    ++member.tally->with_wait;
    member.tally->split_ns += (member.end - member.start) * member.share;
    member.tally->wait_ns += wait;
    member.tally->transfer_ns += transfer;
    member.tally->split_error_ns += error;
    member.tally->transferred_bytes += member.bytes;
  }
}

void Waits::drop_unresolved_transfers(Result& result) const {
  for (std::size_t group = 0; group < job_.layout.groups.size(); ++group) {
    double transfer = 0;
    double error = 0;
    for (const int endpoint : job_.layout.groups[group].endpoints) {
      transfer += endpoints_[endpoint].transfer;
      error += endpoints_[endpoint].error;
    }
    if (!is_resolved(transfer, error)) {
      result.communicators[group].transfer_total_ns.reset();
    }
  }
}

void Waits::fill_all_to_alls(Result& result) const {
  for (AllToAllStats& stats : result.all_to_alls) {
    double exchanges = 0;
    double transfer = 0;
    double error = 0;
    for (const int endpoint :
         std::ranges::find(job_.layout.groups, stats.comm, &ProcessGroup::id)->endpoints) {
      exchanges += static_cast<double>(endpoints_[endpoint].exchanges);
      transfer += endpoints_[endpoint].exchange_transfer;
      error += endpoints_[endpoint].exchange_error;
    }
    if (transfer > 0 && is_resolved(transfer, error)) {
      stats.transfer_mean_ns = rounded(transfer / exchanges);
      stats.transfer_busbw_gbs = static_cast<double>(stats.mean_bytes) * exchanges / transfer *
                                 bus_factor(Op::all_to_all, stats.comm_size.value_or(0));
    }
  }
}

void Waits::add(const Match& match, const Split& split) {
  for (const Entry& member : match.members) {
    if (!FusedLaunches::holds(member)) {
      add(member, split.division_of(member));
    }
  }
  // Waiting for a transfer is a pipeline's bubble, and a first use is set-up.
  const Entry& last = split.last();
  if (last.kind != EntryKind::transfer && !last.traits.first_use) {
    endpoints_[last.endpoint].times_last +=
        split.last_is_certain() && last.traits.is_sync_point ? 1 : 0;
  }
  sample_transfer(match, split);
}

void Waits::fill(Result& result) const {
  const Layout& layout = job_.layout;
  const auto increase = [](std::optional<std::int64_t>& total, double amount) {
    total = rounded(static_cast<double>(total.value_or(0)) + amount);
  };
  for (std::size_t index = 0; index < endpoints_.size(); ++index) {
    const EndpointWaits& endpoint = endpoints_[index];
    RankSummary& rank = result.ranks[layout.endpoints[index].rank];
    rank.times_last += endpoint.times_last;
    if (endpoint.rows > 0) {
      CommunicatorSummary& comm = result.communicators[layout.endpoints[index].group];
      result.coverage.with_wait += endpoint.rows;
      increase(rank.wait_ns, endpoint.wait);
      increase(comm.wait_total_ns, endpoint.wait);
      increase(comm.transfer_total_ns, endpoint.transfer);
    }
  }
  drop_unresolved_transfers(result);
  fill_all_to_alls(result);
}

}  // namespace nccltap::analysis
