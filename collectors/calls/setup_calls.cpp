#include "collectors/calls/setup_calls.h"

#include <cstddef>
#include <cstring>
#include <span>
#include <utility>

#include "collectors/threads.h"

namespace nccltap {
namespace {

constexpr std::int64_t kLongestPollGap = 50 * kMillisecond;
constexpr int kMostDevices = 1024;
constexpr std::size_t kLongestText = 1023;

std::string_view name_in(const nccl::Config* config) {
  const bool has_name = config != nullptr &&
                        config->has_field_at(offsetof(nccl::Config, comm_name)) &&
                        config->comm_name != nullptr;
  return has_name ? std::string_view(config->comm_name, strnlen(config->comm_name, kLongestText))
                  : "";
}

void note_sharing(OpenSetup& setup, const SetupCall& call) {
  const SharedResources parents =
      setup.parent != nullptr ? setup.parent->sharing : SharedResources{};
  SharedResources& own = setup.comm->sharing;
  own = sharing_of(call.config, parents);
  const bool shrinks = call.op == Op::comm_shrink && (call.flags & nccl::kShrinkAbort) == 0;
  const bool shares =
      (call.op == Op::comm_split && parents.with_splits) || (shrinks && parents.with_shrinks);
  if (shares && !setup.parent->is_revoked) {
    own.owner = parents.owner != 0 ? parents.owner : setup.parent->index;
    setup.record.shares = own.owner;
  }
}

// NCCL refuses a count that the parent does not allow, without reading the list.
std::span<const int> excluded_ranks(const SetupCall& call, const CommState* parent) {
  const bool is_valid = parent != nullptr && parent->is_ready() && call.excluded != nullptr &&
                        call.excluded_count > 0 && call.excluded_count <= parent->size;
  return is_valid ? std::span(call.excluded, call.excluded_count) : std::span<const int>();
}

std::string describe(const SetupCall& call, const CommState* parent) {
  std::string text = parent != nullptr ? "parent=" + name_of_comm(parent->id) + ' ' : "";
  if (call.op == Op::comm_split) {
    return text + "color=" + std::to_string(call.color) + " key=" + std::to_string(call.key);
  }
  if (call.op == Op::comm_shrink) {
    text += "excluded=";
    for (const int rank : excluded_ranks(call, parent)) {
      text += text.ends_with('=') ? "" : "+";
      text += std::to_string(rank);
    }
    return text;
  }
  const bool has_size = call.op == Op::comm_grow || call.op == Op::comm_init_all;
  return has_size ? text + "ranks=" + std::to_string(call.size) : text;
}

bool lacks_handle(const OpenSetup& setup) {
  return setup.made != nullptr && setup.comm != nullptr && setup.comm->handle == nullptr;
}

// NCCL's own thread may be writing it: Split and Shrink hand it over only when they are done.
nccl::Comm handle_given(const OpenSetup& setup) {
  return std::atomic_ref(*setup.made).load(std::memory_order_relaxed);
}

Op op_of(const OpenSetup& setup) {
  return static_cast<Op>(setup.record.op);
}

bool frees_communicator(Op op) {
  return op == Op::comm_destroy || op == Op::comm_abort;
}

}  // namespace

std::vector<OpenSetup> SetupCalls::begin(const nccl::Library& library, const SetupCall& call,
                                         std::int32_t thread, CallOrigin place, RowIds& ids) {
  parts_.binder.note_library(library);
  const bool aborts = call.op == Op::comm_abort || call.op == Op::comm_revoke ||
                      (call.op == Op::comm_shrink && (call.flags & nccl::kShrinkAbort) != 0);
  if (aborts && call.comm != nullptr) {
    // What had ended before the abort was not aborted.
    parts_.gpus.prepare_for_abort();
  }
  const bool makes_several =
      call.op == Op::comm_init_all && call.size > 0 && call.size <= kMostDevices;
  std::vector<OpenSetup> setups(makes_several ? call.size : 1);
  const std::int64_t start = parts_.clock.now();
  for (int position = 0; OpenSetup & setup : setups) {
    setup.library = &library;
    setup.earlier_error = ErrorTexts::current(library);
    setup.record = {.id = ids.take(parts_.clock.ticks()),
                    .start = start,
                    .duration = journal::kNone,
                    .op = static_cast<journal::Field>(call.op),
                    .thread = thread,
                    .range = place.range,
                    .step = place.step,
                    .stack = place.stack};
    if (creates_communicator(call.op)) {
      begin_creation(setup, call, position, setups.front().record.id);
    } else if (changes_communicator(call.op)) {
      setup.comm = resolve(library, call.comm);
    } else {
      begin_ending(setup, call);
    }
    const CommState* aborted = creates_communicator(call.op) ? setup.parent : setup.comm;
    setup.record.aborts = aborts && aborted != nullptr ? aborted->index : 0;
    setup.record.comm = setup.comm != nullptr ? setup.comm->index : 0;
    write_open(setup, nccl::kSuccess);
    ++position;
  }
  return setups;
}

void SetupCalls::begin_creation(OpenSetup& setup, const SetupCall& call, int position,
                                std::int64_t first_id) {
  promised_.look();
  setup.parent = resolve(*setup.library, call.comm);
  setup.details = describe(call, setup.parent);
  if (call.op == Op::comm_split && call.color == nccl::kSplitNoColor) {
    if (setup.parent != nullptr) {
      setup.ordinal = comm_ids_.name_split(nullptr, *setup.parent, call.color);
    }
    return;
  }
  if (call.op != Op::comm_init_all && call.id == nullptr && setup.parent == nullptr) {
    return;
  }
  CommState& comm = parts_.comms.create(*setup.library);
  setup.comm = &comm;
  setup.made = call.made != nullptr ? call.made + position : nullptr;
  comm.name = name_in(call.config);
  note_sharing(setup, call);
  if (setup.parent != nullptr && call.op == Op::comm_split) {
    setup.ordinal = comm_ids_.name_split(&comm, *setup.parent, call.color);
  } else if (setup.parent != nullptr && call.op == Op::comm_shrink) {
    setup.ordinal = comm_ids_.name_shrunk(comm, *setup.parent, excluded_ranks(call, setup.parent));
  } else if (setup.parent != nullptr) {
    setup.ordinal = comm_ids_.name_grown(comm, *setup.parent);
    comm.size = call.size;
  } else if (call.op == Op::comm_init_all) {
    comm.id = comm_ids_.local_id(static_cast<std::uint64_t>(first_id));
    comm.rank = position;
    comm.size = call.size;
  } else {
    setup.ordinal = comm_ids_.name_by_unique_id(comm, *call.id, call.rank);
    if (call.op != Op::comm_grow) {
      environment_.note_digests(comm.id, *call.id);
    }
    comm.rank = call.rank;
    comm.size = call.size;
  }
  comm.has_grown = comm.has_grown || call.op == Op::comm_grow;
  parts_.binder.write_comm(comm);
}

void SetupCalls::begin_ending(OpenSetup& setup, const SetupCall& call) {
  setup.comm = call.comm != nullptr ? find(call.comm) : nullptr;
  if (setup.comm == nullptr) {
    return;
  }
  const auto is_about_it = [&](const OpenSetup& open) { return open.comm == setup.comm; };
  for (OpenSetup& earlier : take_in_progress(is_about_it)) {
    // One that waits for other ranks and is aborted never finishes, and the journal shows that.
    const Op op = op_of(earlier);
    if (call.op != Op::comm_abort || !(creates_communicator(op) || changes_communicator(op))) {
      finish(earlier, nccl::kSuccess, flag::kImprecise);
    }
  }
  if (frees_communicator(call.op)) {
    parts_.comms.retire(*setup.comm);
  } else if (call.op == Op::comm_revoke) {
    // NCCL gives its later children resources of their own.
    setup.comm->is_revoked = true;
  }
}

void SetupCalls::link_growth(const nccl::Library& library, nccl::Comm parent,
                             const nccl::UniqueId& id) {
  if (CommState* state = resolve(library, parent)) {
    comm_ids_.link_growth(*state, id);
  }
}

void SetupCalls::take_handle(OpenSetup& setup, nccl::Comm handle) {
  if (handle != nullptr) {
    if (CommState* stale = parts_.comms.publish(*setup.comm, handle)) {
      parts_.binder.unbind(*stale);
    }
  }
}

void SetupCalls::take_handles(std::vector<OpenSetup>& setups) {
  for (OpenSetup& setup : setups) {
    if (lacks_handle(setup)) {
      take_handle(setup, handle_given(setup));
    }
  }
}

void SetupCalls::end(std::vector<OpenSetup>& setups, nccl::Result result) {
  const bool has_failed = nccl::failed(result);
  if (!has_failed) {
    take_handles(setups);
  }
  for (OpenSetup& setup : setups) {
    const bool goes_on = result == nccl::kInProgress ? !frees_communicator(op_of(setup))
                                                     : !has_failed && lacks_handle(setup);
    if (goes_on && (setup.comm != nullptr || setup.parent != nullptr)) {
      write_open(setup, nccl::kInProgress);
      setup.last_asked = setup.asking_since = parts_.clock.now();
      if (lacks_handle(setup)) {
        promised_.add(*setup.comm, setup.made);
      }
      const std::lock_guard lock(mutex_);
      in_progress_.push_back(std::move(setup));
      in_progress_count_ = in_progress_.size();
      continue;
    }
    // NCCL counts a call that it had begun on, and so do the other ranks.
    const bool was_refused = result == nccl::kInvalidArgument || result == nccl::kInvalidUsage;
    if (was_refused && setup.ordinal != nullptr) {
      comm_ids_.give_back(setup.ordinal);
    }
    finish(setup, has_failed ? result : nccl::kSuccess);
  }
  setups.clear();
}

void SetupCalls::finish(OpenSetup& setup, nccl::Result result, Flags flags) {
  journal::Setup record = setup.record;
  record.duration = parts_.clock.now() - record.start;
  record.result = result;
  record.flags = flags;
  // All ways to make a communicator share their checks, and each try has a new state.
  const ErrorTexts::Failure outcome =
      creates_communicator(op_of(setup))
          ? ErrorTexts::Failure{.op = Op::comm_init_rank, .comm = setup.parent, .result = result}
          : ErrorTexts::Failure{.op = op_of(setup), .comm = setup.comm, .result = result};
  // Any new text is then that of another thread, whose call it has interrupted.
  const bool has_interrupted = record.aborts != 0 && result == nccl::kSuccess;
  std::string text =
      has_interrupted ? ""
                      : parts_.error_texts.after_call(*setup.library, outcome, setup.earlier_error);
  if (!setup.details.empty()) {
    text += text.empty() ? setup.details : " (" + setup.details + ')';
  }
  record.text = text;
  parts_.fact_queue.add(record);

  CommState* const comm = setup.comm;
  if (comm == nullptr) {
    return;
  }
  if (frees_communicator(op_of(setup))) {
    if (result == nccl::kSuccess) {
      parts_.binder.unbind(*comm);
    } else if (op_of(setup) == Op::comm_destroy) {
      // NCCL refused, so the job still has it, and may abort it next.
      take_handle(setup, comm->handle);
    }
  } else if (result == nccl::kSuccess && creates_communicator(op_of(setup)) &&
             comm->handle != nullptr && record.thread == current_thread_id()) {
    // Not from a thread that merely polls: before 2.26, NCCL's queries reset the group state of
    // the thread that made the call. First use then does it.
    parts_.binder.bind(*comm);
  }
}

template <typename Predicate>
std::vector<OpenSetup> SetupCalls::take_in_progress(Predicate predicate) {
  std::vector<OpenSetup> taken;
  const std::lock_guard lock(mutex_);
  for (auto setup = in_progress_.begin(); setup != in_progress_.end();) {
    if (predicate(*setup)) {
      taken.push_back(std::move(*setup));
      setup = in_progress_.erase(setup);
    } else {
      ++setup;
    }
  }
  in_progress_count_ = in_progress_.size();
  return taken;
}

CommState* SetupCalls::find(nccl::Comm handle) {
  CommState* comm = parts_.comms.find(handle);
  if (comm == nullptr) {
    comm = promised_.redeem(handle);
    if (comm != nullptr) {
      parts_.comms.publish(*comm, handle);
    }
  }
  return comm;
}

bool SetupCalls::take_async_state(nccl::Comm handle, nccl::Result state) {
  const CommState* comm = find(handle);
  if (comm == nullptr) {
    return false;
  }
  if (state == nccl::kInProgress) {
    note_waiting(*comm);
    return false;
  }
  promised_.look();
  std::vector<OpenSetup> done = take_in_progress([&](const OpenSetup& setup) {
    if (setup.parent != comm) {
      return setup.comm == comm;
    }
    // A child whose handle came at once reports for itself.
    return setup.comm == nullptr || promised_.has_come(setup.comm) || nccl::failed(state);
  });
  for (OpenSetup& setup : done) {
    const bool was_asked_late = parts_.clock.now() - setup.last_asked > kLongestPollGap;
    finish(setup, state, was_asked_late ? flag::kImprecise : 0);
    if (nccl::failed(state)) {
      promised_.cancel(setup.comm);
    }
  }
  return !done.empty();
}

// A job may start a communicator and do other things for minutes. Only one that waits is stuck.
void SetupCalls::note_waiting(const CommState& comm) {
  const std::int64_t now = parts_.clock.now();
  const std::lock_guard lock(mutex_);
  for (OpenSetup& setup : in_progress_) {
    if (setup.comm != &comm && setup.parent != &comm) {
      continue;
    }
    if (now - setup.last_asked > kSecond) {
      setup.asking_since = now;
    }
    setup.last_asked = now;
    if (now - setup.asking_since > kLongestPollGap && !std::exchange(setup.is_waited_for, true)) {
      write_open(setup, nccl::kSuccess);
    }
  }
}

void SetupCalls::write_open(const OpenSetup& setup, nccl::Result result) {
  journal::Setup record = setup.record;
  record.result = result;
  record.text = setup.details;
  parts_.fact_queue.add(record);
}

CommState* SetupCalls::resolve(const nccl::Library& library, nccl::Comm handle) {
  if (handle == nullptr) {
    return nullptr;
  }
  CommState* comm = find(handle);
  if (comm == nullptr) {
    return adopt(library, handle);
  }
  parts_.binder.bind(*comm);
  if (comm->is_ready()) {
    const auto is_its_creation = [&](const OpenSetup& setup) {
      return setup.comm == comm && creates_communicator(op_of(setup));
    };
    for (OpenSetup& setup : take_in_progress(is_its_creation)) {
      finish(setup, nccl::kSuccess, flag::kImprecise);
    }
  }
  return comm;
}

// One that was made behind our back, such as through a `pnccl` name.
CommState* SetupCalls::adopt(const nccl::Library& library, nccl::Comm handle) {
  int size = 0;
  if (library.comm_count == nullptr || library.comm_count(handle, &size) != nccl::kSuccess ||
      size < 1) {
    return nullptr;
  }
  parts_.binder.note_library(library);
  CommState& comm = parts_.comms.create(library);
  comm.id = comm_ids_.local_id(~std::uint64_t{comm.index});
  parts_.fact_queue.note(fact::kCommAdopted, name_of_comm(comm.id));
  parts_.comms.publish(comm, handle);
  parts_.binder.bind(comm);
  return &comm;
}

}  // namespace nccltap
