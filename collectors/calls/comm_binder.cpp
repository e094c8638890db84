#include "collectors/calls/comm_binder.h"

#include <optional>
#include <string>

namespace nccltap {
namespace {

std::optional<int> ask(nccl::Result (*query)(nccl::Comm, int*), nccl::Comm handle) {
  int answer = -1;
  const bool answered = query != nullptr && query(handle, &answer) == nccl::kSuccess;
  return answered && answer >= 0 ? std::optional(answer) : std::nullopt;
}

std::string nccl_version_name(int code) {
  return std::to_string(code / 10000) + '.' + std::to_string(code / 100 % 100) + '.' +
         std::to_string(code % 100);
}

}  // namespace

void CommBinder::bind(CommState& comm) {
  using Phase = CommState::Phase;
  Phase expected = Phase::starting;
  if (!comm.phase.compare_exchange_strong(expected, Phase::being_bound)) {
    return;
  }
  const nccl::Library& library = *comm.library;
  const nccl::Comm handle = comm.handle;
  const std::optional<int> size =
      library.comm_count != nullptr ? ask(library.comm_count, handle) : comm.size;
  if (size.value_or(0) < 1) {
    comm.phase = Phase::starting;
    return;
  }
  comm.size = size;
  if (!comm.rank) {
    comm.rank = ask(library.comm_user_rank, handle);
  }
  comm.device = ask(library.comm_cu_device, handle);
  write_comm(comm);

  comm.context = gpus_.acquire(comm.id, library.runtime, comm.device);
  expected = Phase::being_bound;
  comm.phase.compare_exchange_strong(expected, Phase::ready);
}

void CommBinder::unbind(CommState& comm) {
  comm.phase = CommState::Phase::ended;
  if (GpuContext* const context = comm.context.exchange(nullptr)) {
    gpus_.release(comm.id, *context);
  }
}

void CommBinder::write_comm(const CommState& comm) {
  const auto known = [](std::optional<int> value) {
    return value ? *value : journal::Comm::kUnknown;
  };
  fact_queue_.add(journal::Comm{.index = comm.index,
                                .id = static_cast<journal::Field>(comm.id),
                                .rank = known(comm.rank),
                                .size = known(comm.size),
                                .device = known(comm.device),
                                .text = comm.name});
}

void CommBinder::note_library(const nccl::Library& library) {
  if (const std::lock_guard lock(mutex_); !noted_libraries_.insert(&library).second) {
    return;
  }
  if (int code = 0;
      library.get_version != nullptr && library.get_version(&code) == nccl::kSuccess) {
    fact_queue_.note(fact::kNcclVersion, nccl_version_name(code));
  }
  fact_queue_.note(fact::kNcclPath, library.path);
  if (library.is_rccl()) {
    fact_queue_.note(fact::kVendor, fact::kAmd);
  }
}

}  // namespace nccltap
