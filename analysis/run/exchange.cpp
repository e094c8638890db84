#include "analysis/run/exchange.h"

#include <algorithm>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {

void Exchange::add(const Row& row) {
  if (rows_++ == 0) {
    comm_ = row.comm;
    launch_ = row.launch;
    seq_ = row.seq;
  }
  if (row.seq != seq_) {
    seq_.reset();
  }
  if (const std::int64_t share = gpu_share_of(row); share != kUnknown) {
    std::int64_t total = gpu_ns_.value_or(0);
    add_to(total, share);
    gpu_ns_ = total;
  }
  if (row.op == Op::send) {
    const std::int64_t bytes = plausible(row.bytes).value_or(0);
    add_to(bytes_sent_, bytes);
    uneven_ = uneven_ || bytes != first_bytes_.value_or(bytes);
    first_bytes_ = first_bytes_.value_or(bytes);
  }
  if (row.peer == row.comm->rank) {
    includes_self_ = true;
  } else {
    (row.op == Op::send ? destinations_ : origins_).push_back(row.peer.value_or(0));
  }
}

void Exchange::clear() {
  destinations_.clear();
  origins_.clear();
  first_bytes_.reset();
  gpu_ns_.reset();
  bytes_sent_ = 0;
  rows_ = 0;
  includes_self_ = false;
  uneven_ = false;
}

bool Exchange::reaches_everyone() {
  sort_unique(destinations_);
  sort_unique(origins_);
  const int others = std::max(comm_->size.value_or(0), 1) - 1;
  // Two ranks that merely swap messages are a pipeline's neighbours.
  return (others > 1 || includes_self_) && others > 0 && std::ssize(destinations_) == others &&
         std::ssize(origins_) == others;
}

bool Exchange::is_all_to_all() {
  // The least is a pair that also sends to itself, or three ranks that do not.
  if (rows_ < 4 || destinations_.empty() || origins_.empty()) {
    return false;
  }
  if (reaches_everyone() || includes_self_) {
    return true;
  }
  // More than the two neighbours of a ring or a pipeline.
  const auto peers = std::max(std::ssize(destinations_), std::ssize(origins_));
  return peers > 2 && comm_->size && peers >= *comm_->size / 2;
}

std::optional<std::int64_t> Exchange::shared_seq() {
  return rows_ >= 4 && seq_ && reaches_everyone() ? seq_ : std::nullopt;
}

}  // namespace nccltap::analysis
