#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>

#include "collectors/gpu/driver.h"

namespace nccltap {
class Tracer;
}  // namespace nccltap

// How each of the CUDA runtime's wrapped calls is traced, and HIP's, which has the same.
namespace nccltap::shim {

// All of them take up to six pointers and integers, which come in registers. All six are passed on,
// so one wrapper serves the versions of CUDA in which a call has other parameters.
using Word = void*;
using RuntimeFunction = gpu::Result(Word, Word, Word, Word, Word, Word);

enum class DefaultStream : std::uint8_t { legacy, per_thread };

struct RuntimeCall {
  [[nodiscard]] gpu::Result operator()() const { return std::apply(real, arguments); }
  [[nodiscard]] gpu::Stream stream(std::size_t index) const {
    const bool is_per_thread = arguments[index] == nullptr && zero == DefaultStream::per_thread;
    return is_per_thread ? gpu::per_thread_stream() : arguments[index];
  }
  // What a call that has succeeded put there.
  [[nodiscard]] void* result(std::size_t index) const {
    return arguments[index] != nullptr ? *static_cast<void**>(arguments[index]) : nullptr;
  }

  RuntimeFunction* real = nullptr;
  std::array<Word, 6> arguments{};
  DefaultStream zero = DefaultStream::legacy;
};

using RuntimeTrace = gpu::Result (*)(Tracer&, const RuntimeCall&);

namespace runtime {

gpu::Result create_stream(const RuntimeCall& call);
gpu::Result create_stream_with_flags(const RuntimeCall& call);

gpu::Result record_event(Tracer& tracer, const RuntimeCall& call);
gpu::Result wait_for_event(Tracer& tracer, const RuntimeCall& call);
gpu::Result synchronize_stream(Tracer& tracer, const RuntimeCall& call);
gpu::Result synchronize_event(Tracer& tracer, const RuntimeCall& call);
gpu::Result synchronize_device(Tracer& tracer, const RuntimeCall& call);
gpu::Result copy_memory(Tracer& tracer, const RuntimeCall& call);
gpu::Result copy_and_synchronize(Tracer& tracer, const RuntimeCall& call);
gpu::Result destroy_event(Tracer& tracer, const RuntimeCall& call);
gpu::Result destroy_stream(Tracer& tracer, const RuntimeCall& call);

gpu::Result begin_capture(Tracer& tracer, const RuntimeCall& call);
gpu::Result begin_capture_to_graph(Tracer& tracer, const RuntimeCall& call);
gpu::Result end_capture(Tracer& tracer, const RuntimeCall& call);
gpu::Result create_graph(Tracer& tracer, const RuntimeCall& call);
gpu::Result clone_graph(Tracer& tracer, const RuntimeCall& call);
gpu::Result add_child_node(Tracer& tracer, const RuntimeCall& call);
gpu::Result add_node(Tracer& tracer, const RuntimeCall& call);
gpu::Result add_node_without_edges(Tracer& tracer, const RuntimeCall& call);
gpu::Result add_node_with_edges(Tracer& tracer, const RuntimeCall& call);
gpu::Result destroy_graph(Tracer& tracer, const RuntimeCall& call);
gpu::Result instantiate(Tracer& tracer, const RuntimeCall& call);
gpu::Result update_executable(Tracer& tracer, const RuntimeCall& call);
gpu::Result replace_child(Tracer& tracer, const RuntimeCall& call);
gpu::Result destroy_executable(Tracer& tracer, const RuntimeCall& call);
gpu::Result launch_graph(Tracer& tracer, const RuntimeCall& call);

}  // namespace runtime
}  // namespace nccltap::shim
