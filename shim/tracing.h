#pragma once

#include "collectors/calls/caller.h"
#include "collectors/calls/data_path.h"
#include "shim/lifecycle.h"
#include "shim/routes.h"

// How each kind of call is traced. `real(route)` makes the call.
//
// Nothing here has a destructor to run around the real call: a thread may be cancelled inside NCCL,
// and the job's unwinder cannot use our private runtime.
namespace nccltap::shim {

[[nodiscard]] inline Caller* caller_here(bool may_start) {
  return this_thread.caller != nullptr ? this_thread.caller : attach_this_thread(may_start);
}

struct TraceData {
  using Call = DataCall;

  template <typename Real>
  [[gnu::always_inline]] static nccl::Result run(const Route& route, const Call& call, Real real) {
    Caller* caller = caller_here(true);
    if (caller == nullptr) [[unlikely]] {
      return real(route);
    }
    const CallInFlight flight = caller->begin_data(*route.library, call);
    // A tail call hides who calls, so the route can be another copy's. The handle never is.
    if (flight.library != route.library) [[unlikely]] {
      this_thread.inside = &route_to(*flight.library);
    }
    const nccl::Result result = real(*this_thread.inside);
    caller->end_data(flight, result);
    return result;
  }
};

struct TraceSetup {
  using Call = SetupCall;

  template <typename Real>
  static nccl::Result run(const Route& route, const Call& call, Real real) {
    // A forked child that only tears down what it inherited is no rank.
    Caller* caller = caller_here(creates_communicator(call.op));
    if (caller == nullptr) {
      return real(route);
    }
    const CommState* comm = caller->find_comm(call.comm);
    if (comm != nullptr && comm->library != route.library) {
      this_thread.inside = &route_to(*comm->library);
    }
    caller->begin_setup(*this_thread.inside->library, call);
    const nccl::Result result = real(*this_thread.inside);
    caller->end_setup(result);
    return result;
  }
};

struct TraceGroupStart {
  struct Call {};

  template <typename Real>
  static nccl::Result run(const Route& route, const Call& /*call*/, Real real) {
    Caller* caller = caller_here(true);
    const nccl::Result result = real(route);
    if (caller != nullptr && !nccl::failed(result)) {
      caller->group_started(*route.library);
    } else if (caller != nullptr) {
      caller->record_failure(*route.library, Op::group_start, nullptr, result);
    }
    return result;
  }
};

struct TraceGroupEnd {
  using Call = Op;

  template <typename Real>
  static nccl::Result run(const Route& route, Op op, Real real) {
    Caller* caller = caller_here(true);
    if (caller == nullptr) {
      return real(route);
    }
    // A tail call hides who calls. If that copy has no group open, the one that has is meant.
    if (const nccl::Library* other = caller->other_open_group(*route.library)) [[unlikely]] {
      this_thread.inside = &route_to(*other);
    }
    caller->begin_group_end(*this_thread.inside->library, op);
    const nccl::Result result = real(*this_thread.inside);
    caller->end_group_end(op, result);
    return result;
  }
};

struct TraceUniqueId {
  struct Call {
    Op op = Op::other;
    nccl::Comm comm = nullptr;
    const nccl::UniqueId* id = nullptr;
  };

  template <typename Real>
  static nccl::Result run(const Route& route, const Call& call, Real real) {
    const nccl::Result result = real(route);
    // A launcher may make an id for its workers, and is no rank itself.
    Caller* caller = caller_here(nccl::failed(result));
    if (caller != nullptr && nccl::failed(result)) {
      caller->record_failure(*route.library, call.op, call.comm, result);
    } else if (caller != nullptr && call.id != nullptr) {
      caller->link_growth(*route.library, call.comm, *call.id);
    }
    return result;
  }
};

struct TraceAsyncState {
  struct Call {
    nccl::Comm comm = nullptr;
    const nccl::Result* state = nullptr;
  };

  template <typename Real>
  static nccl::Result run(const Route& route, const Call& call, Real real) {
    const nccl::Result result = real(route);
    Caller* caller = caller_here(false);
    if (caller != nullptr && nccl::failed(result)) {
      caller->record_failure(*route.library, Op::comm_get_async_error, call.comm, result);
    } else if (caller != nullptr && call.state != nullptr) {
      caller->take_async_state(*route.library, call.comm, *call.state);
    }
    return result;
  }
};

}  // namespace nccltap::shim
