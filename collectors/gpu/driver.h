#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

// Every call into the GPU driver goes through this table, which is filled at run time. It has
// CUDA's numbers and meanings, and hip_driver.cpp gives HIP the same.
namespace nccltap::gpu {

using Result = int;
inline constexpr Result kSuccess = 0;
inline constexpr Result kDeinitialized = 4;
inline constexpr Result kNotReady = 600;

// After one of these the context is of no more use: a kernel's fault, or the hardware's.
[[nodiscard]] bool is_lasting(Result result);

struct OpaqueContext;
struct OpaqueEvent;
using Context = OpaqueContext*;
using Event = OpaqueEvent*;
using Stream = void*;
using Uuid = std::array<std::uint8_t, 16>;

inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr int kCaptureModeRelaxed = 2;

// Handles 0 to 2 mean a default stream of whichever context is current.
[[nodiscard]] inline bool is_default_stream(Stream stream) {
  return reinterpret_cast<unsigned long>(stream) <= 2;
}

// What handle 0 means in the calls whose names end in `_ptsz`.
[[nodiscard]] inline Stream per_thread_stream() {
  return reinterpret_cast<Stream>(2);
}

struct Driver {
  // For messages: CUDA or HIP.
  const char* name = "";
  // All streams share one, in which a timed event would hold up the others.
  bool has_one_queue = false;
  bool has_nvml = false;

  Result (*get_current)(Context*) = nullptr;
  Result (*is_capturing)(Stream, int*) = nullptr;
  Result (*record)(Event, Stream) = nullptr;
  Result (*set_current)(Context) = nullptr;
  Result (*push_current)(Context) = nullptr;
  // Is given the context that was current before the push, and may overwrite it.
  Result (*pop_current)(Context*) = nullptr;
  Result (*current_device)(int*) = nullptr;
  Result (*create_event)(Event*, unsigned) = nullptr;
  Result (*query)(Event) = nullptr;
  Result (*elapsed)(float*, Event, Event) = nullptr;
  Result (*create_stream)(Stream*, unsigned) = nullptr;
  Result (*exchange_capture_mode)(int*) = nullptr;

  // These may be missing.
  // For a driver that keeps every event recorded on a stream with no other work, until it ends.
  Result (*retire_stream)(Stream) = nullptr;
  Result (*context_id)(Context, unsigned long long*) = nullptr;
  Result (*stream_context)(Stream, Context*) = nullptr;
  Result (*stream_flags)(Stream, unsigned*) = nullptr;
  Result (*capture_info)(Stream, int*, std::uint64_t*, void**, void* const**,
                         std::size_t*) = nullptr;
  Result (*primary_state)(int, unsigned*, int*) = nullptr;
  Result (*retain_primary)(Context*, int) = nullptr;
  Result (*release_primary)(int) = nullptr;
  Result (*device_name)(char*, int, int) = nullptr;
  Result (*device_bus_id)(char*, int, int) = nullptr;
  Result (*device_uuid)(Uuid*, int) = nullptr;
  Result (*memory_info)(std::size_t*, std::size_t*) = nullptr;
  Result (*version)(int*) = nullptr;
  Result (*error_name)(Result, const char**) = nullptr;

  [[nodiscard]] std::string title() const { return std::string("the ") + name + " driver"; }
  [[nodiscard]] std::string describe(Result result) const;
};

// What a copy of NCCL launches its kernels through.
struct Runtime {
  // A handle to the HIP that RCCL uses. Null for CUDA.
  void* hip = nullptr;
  // Looks a function up there, past our own wrappers.
  void* (*find)(void* handle, const char* name) = nullptr;

  [[nodiscard]] const char* name() const { return hip != nullptr ? "HIP" : "CUDA"; }
  bool operator==(const Runtime&) const = default;
};

// The table for one runtime, filled when it is first asked for. Never initialises the driver.
class DriverSource {
 public:
  explicit DriverSource(Runtime runtime) : runtime_(runtime) {}

  [[nodiscard]] const Runtime& runtime() const { return runtime_; }
  // Null where there is no usable driver, and why_not() then has the reason.
  [[nodiscard]] const Driver* load();
  [[nodiscard]] const std::string& why_not() const { return why_not_; }

 private:
  const Runtime runtime_;
  std::mutex mutex_;
  std::optional<Driver> driver_;
  std::string why_not_;
};

// Makes a context current on one of the job's threads, and puts back what was.
class ContextScope {
 public:
  // Does nothing for a null context.
  ContextScope(const Driver& driver, Context context)
      : driver_(driver),
        pushed_(context != nullptr && driver.get_current(&previous_) == kSuccess &&
                driver.push_current(context) == kSuccess) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    if (pushed_) [[unlikely]] {
      driver_.pop_current(&previous_);
    }
  }

 private:
  const Driver& driver_;
  Context previous_ = nullptr;
  bool pushed_;
};

}  // namespace nccltap::gpu
