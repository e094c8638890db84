// What RCCL has besides NCCL's functions, and its own use of HIP's public ones.
#include "core/event.h"
#include "nccl/enqueue.h"
#include "nccl/nccl_call.h"
#include "nccl/vendor.h"

using namespace gpusim;
using namespace gpusim::nccl;

extern "C" {
Status hipEventRecord(void* event, void* stream);
Status hipStreamWaitEvent(void* stream, void* event, unsigned flags);
Result ncclCommCount(Handle* handle, int* count);
Result ncclSend(const void*, std::size_t, DataType, int, Handle*, void*);
Result ncclRecv(void*, std::size_t, DataType, int, Handle*, void*);
}

namespace {

// A communicator's kernels follow each other by way of a stream of its own.
void order_with_own_stream(Communicator& comm, void* stream, bool is_before) {
  const bool is_elsewhere = is_default_stream(stream) && runtime_device() != comm.device().ordinal;
  const bool is_threads_own = stream == per_thread(nullptr);
  if (is_elsewhere || is_threads_own || find_stream(stream, [&] { return comm.context; })->capture)
    return;
  if (!comm.own_stream) {
    comm.own_stream = create_stream(comm.context, 1, 0);
    comm.own_event = create_event(comm.context, 2);
  }
  void* const waiter = is_before ? stream : comm.own_stream;
  void* const awaited = is_before ? comm.own_stream : stream;
  this_caller().rccl_code = reinterpret_cast<const void*>(&order_with_own_stream);
  call_out([waiter, awaited, event = comm.own_event] {
    hipEventRecord(event, awaited);
    hipStreamWaitEvent(waiter, event, 0);
  });
  this_caller().rccl_code = nullptr;
}

bool has_failed(Result result) {
  return result != Result::success && result != Result::in_progress;
}

struct Part {
  std::size_t count;
  std::size_t offset;
};

// Through the public functions, which a tracer may have replaced.
template <typename Sent, typename Received>
Result exchange(const void* input, Sent sent, void* output, Received received, DataType type,
                Handle* handle, void* stream) {
  int ranks = 0;
  Result result = ncclCommCount(handle, &ranks);
  if (has_failed(result))
    return result;
  const std::size_t size =
      type >= DataType::int8 && type <= DataType::float8_e5m2 ? size_of(type) : 0;
  ncclGroupStart();
  for (int peer = 0; peer < ranks && !has_failed(result); ++peer) {
    const Part out = sent(peer);
    const Part in = received(peer);
    result = ncclSend(static_cast<const char*>(input) + out.offset * size, out.count, type, peer,
                      handle, stream);
    if (!has_failed(result))
      result = ncclRecv(static_cast<char*>(output) + in.offset * size, in.count, type, peer, handle,
                        stream);
  }
  const Result ended = ncclGroupEnd();
  if (has_failed(result))
    return result;
  return has_failed(ended) ? ended : Result::success;
}

}  // namespace

void gpusim::nccl::before_kernel(Communicator& comm, void* stream) {
  order_with_own_stream(comm, stream, true);
}

void gpusim::nccl::after_kernel(Communicator& comm, void* stream) {
  order_with_own_stream(comm, stream, false);
}

extern "C" {

Result ncclAllToAll(const void* input, void* output, std::size_t count, DataType type,
                    Handle* handle, void* stream) {
  const auto part = [count](int peer) { return Part{count, peer * count}; };
  return count == 0 ? Result::success : exchange(input, part, output, part, type, handle, stream);
}

Result ncclAlltoAllv(const void* input, const std::size_t* sent, const std::size_t* input_offsets,
                     void* output, const std::size_t* received, const std::size_t* output_offsets,
                     DataType type, Handle* handle, void* stream) {
  const auto out = [&](int peer) { return Part{sent[peer], input_offsets[peer]}; };
  const auto in = [&](int peer) { return Part{received[peer], output_offsets[peer]}; };
  return exchange(input, out, output, in, type, handle, stream);
}

Result ncclAllToAllv(const void* input, const std::size_t* sent, const std::size_t* input_offsets,
                     void* output, const std::size_t* received, const std::size_t* output_offsets,
                     DataType type, Handle* handle, void* stream) {
  return ncclAlltoAllv(input, sent, input_offsets, output, received, output_offsets, type, handle,
                       stream);
}

// The bias is not added.
Result ncclAllReduceWithBias(const void* input, void* output, std::size_t count, DataType type,
                             RedOp op, Handle* handle, void* stream, const void* bias) {
  return enqueue_task(GPUSIM_ENTRY, handle,
                      {Function::all_reduce, input, output, count, type, op, 0, stream},
                      [bias] { require_pointer(bias, "acc"); });
}

}  // extern "C"
