#include "collectors/plugin/self_transfers.h"

#include "model/bandwidth.h"

namespace nccltap {
namespace {

bool reaches_itself(const DataCall& call, int rank) {
  const bool has_peer =
      kind_of(call.op) == Kind::p2p || call.op == Op::gather || call.op == Op::scatter;
  return call.op == Op::all_to_all || (has_peer && call.peer == rank);
}

}  // namespace

std::optional<SelfTransfers::Dropped> SelfTransfers::add(const DataCall& call,
                                                         const SelfSource& origin) {
  if (!reaches_itself(call, origin.rank)) {
    return std::nullopt;
  }
  const std::uintptr_t own_part =
      call.count * static_cast<std::uintptr_t>(origin.rank) *
      static_cast<std::uintptr_t>(element_size(static_cast<DataType>(call.dtype)).value_or(1));
  const auto transfer = [&](const void* buffer, bool has_parts) {
    return Transfer{origin.id,
                    reinterpret_cast<std::uintptr_t>(buffer) + (has_parts ? own_part : 0)};
  };

  Unpaired& waiting = unpaired_[origin.comm];
  if (waiting.group != origin.group) {
    waiting = {.group = origin.group};
  }
  if (kind_of(call.op) == Kind::p2p) {
    (call.op == Op::send ? waiting.sends : waiting.receives)
        .push_back(transfer(call.source, false));
  } else {
    waiting.sends.push_back(transfer(call.source, call.op != Op::gather));
    waiting.receives.push_back(transfer(call.target, call.op != Op::scatter));
  }
  if (waiting.sends.empty() || waiting.receives.empty()) {
    return std::nullopt;
  }

  const Transfer send = waiting.sends.front();
  const Transfer receive = waiting.receives.front();
  waiting.sends.pop_front();
  waiting.receives.pop_front();
  if (waiting.sends.empty() && waiting.receives.empty()) {
    unpaired_.erase(origin.comm);
  }
  return send.buffer == receive.buffer ? std::optional(Dropped{send.id, receive.id}) : std::nullopt;
}

}  // namespace nccltap
