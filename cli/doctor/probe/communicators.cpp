#include "cli/doctor/probe/communicators.h"

#include <stdexcept>

#include "model/vocabulary.h"

namespace nccltap::probe {

int nccl_version(const SharedObject& library) {
  int version = 0;
  if (library.find<nccl::Result(int*)>("ncclGetVersion")(&version) != nccl::kSuccess) {
    throw std::runtime_error("ncclGetVersion failed");
  }
  return version;
}

void require_sum_of_ones(float sum, int ranks) {
  if (sum != static_cast<float>(ranks)) {
    throw std::runtime_error("AllReduce summed " + std::to_string(ranks) + " ones to " +
                             std::to_string(sum));
  }
}

Communicators::Communicators(const std::string& library, const std::vector<int>& devices)
    : library_(library),
      all_reduce_(library_.find<AllReduce>("ncclAllReduce")),
      comms_(devices.size()) {
  const int ranks = static_cast<int>(devices.size());
  if (ranks > 1) {
    group_start_ = library_.find<GroupCall>("ncclGroupStart");
    group_end_ = library_.find<GroupCall>("ncclGroupEnd");
  }
  auto* const init = library_.find<nccl::Result(nccl::Comm*, int, const int*)>("ncclCommInitAll");
  require_success(init(comms_.data(), ranks, devices.data()), "ncclCommInitAll");
}

Communicators::Communicators(const std::string& library, int ranks, int rank,
                             const std::function<void(nccl::UniqueId&)>& share)
    : library_(library), all_reduce_(library_.find<AllReduce>("ncclAllReduce")), comms_(1) {
  nccl::UniqueId id{};
  if (rank == 0) {
    require_success(library_.find<nccl::Result(nccl::UniqueId*)>("ncclGetUniqueId")(&id),
                    "ncclGetUniqueId");
  }
  share(id);
  auto* const init =
      library_.find<nccl::Result(nccl::Comm*, int, nccl::UniqueId, int)>("ncclCommInitRank");
  require_success(init(comms_.data(), ranks, id, rank), "ncclCommInitRank");
}

void Communicators::all_reduce(std::span<const Operands> operands, std::size_t count) {
  constexpr int kType = static_cast<int>(DataType::float32);
  constexpr int kSum = static_cast<int>(RedOp::sum);
  // One thread may call for several ranks only in a group.
  if (group_start_ != nullptr) {
    require_success(group_start_(), "ncclGroupStart");
  }
  for (std::size_t rank = 0; rank < comms_.size(); ++rank) {
    const auto& [source, target, stream] = operands[rank];
    require_success(all_reduce_(source, target, count, kType, kSum, comms_[rank], stream),
                    "ncclAllReduce");
    ++calls_made_;
  }
  if (group_end_ != nullptr) {
    require_success(group_end_(), "ncclGroupEnd");
  }
}

void Communicators::destroy() {
  auto* const destroy_one = library_.find<nccl::Result(nccl::Comm)>("ncclCommDestroy");
  for (const nccl::Comm comm : comms_) {
    require_success(destroy_one(comm), "ncclCommDestroy");
  }
}

void Communicators::require_success(nccl::Result result, const char* call) const {
  if (result == nccl::kSuccess) {
    return;
  }
  std::string message = std::string(call) + " returned " + name_of_result(result);
  try {
    const std::string cause = library_.find<const char*(nccl::Comm)>("ncclGetLastError")(nullptr);
    message += cause.empty() ? "" : ": " + cause;
  } catch (const LoadError&) {
    // NCCL before 2.13 keeps no such text.
  }
  throw std::runtime_error(message);
}

}  // namespace nccltap::probe
