#pragma once

#include <cstdint>
#include <stdexcept>

// The part of NVML that we call, all of which only reads. A test compares it with nvml.h.
namespace nccltap::nvml {

using Result = int;
inline constexpr Result kSuccess = 0;
inline constexpr Result kGpuIsLost = 15;
inline constexpr Result kResetRequired = 16;

using Device = void*;
using EventSet = void*;

inline constexpr int kSmClock = 1;
inline constexpr std::uint64_t kXidEvent = 0x8;

// Reasons for a low clock. A power cap is none of them: it is usual under load.
inline constexpr std::uint64_t kIdle = 0x1;
inline constexpr std::uint64_t kThermalSlowdown = 0x20 | 0x40;
inline constexpr std::uint64_t kHardwareSlowdown = 0x8 | 0x80;

inline constexpr unsigned kUncorrectedEccErrors = 4;
inline constexpr unsigned kNvlinkFlitErrors = 38;
inline constexpr unsigned kNvlinkDataErrors = 45;
inline constexpr unsigned kNvlinkReplays = 52;
inline constexpr unsigned kNvlinkRecoveries = 59;
inline constexpr unsigned kLinkCount = 91;
inline constexpr unsigned kPcieReplays = 94;
inline constexpr unsigned kRecoveryAction = 230;
// These are of the one link that `scope` names. The last is NVLink 5's.
inline constexpr unsigned kLinkReplays = 161;
inline constexpr unsigned kLinkRecoveries = 162;
inline constexpr unsigned kLinkCrcErrors = 163;
inline constexpr unsigned kLinkRecoveryEvents = 215;

// Recovery actions that another GPU's fault can call for. Any other is a reset or a reboot.
inline constexpr std::uint64_t kDrainPeers = 3;
inline constexpr std::uint64_t kRecoverImexDomain = 5;

inline constexpr int kUnsignedInt = 1;
inline constexpr int kUnsignedLong = 2;
inline constexpr int kUnsignedLongLong = 3;

struct FieldValue {
  unsigned field = 0;
  unsigned scope = 0;
  std::int64_t timestamp = 0;
  std::int64_t latency = 0;
  int type = 0;
  Result result = kSuccess;
  // A union, of which a narrow type fills the low bytes.
  std::uint64_t bits = 0;
};

struct Event {
  Device device = nullptr;
  std::uint64_t type = 0;
  std::uint64_t data = 0;
  unsigned gpu_instance = 0;
  unsigned compute_instance = 0;
};

struct Library {
  Result (*device_at)(const char* bus_id, Device*) = nullptr;
  // These may be missing.
  Result (*clock_reasons)(Device, std::uint64_t*) = nullptr;
  Result (*clock)(Device, int, unsigned*) = nullptr;
  Result (*field_values)(Device, int, FieldValue*) = nullptr;
  Result (*create_event_set)(EventSet*) = nullptr;
  Result (*register_events)(Device, std::uint64_t, EventSet) = nullptr;
  Result (*wait_for_event)(EventSet, Event*, unsigned milliseconds) = nullptr;
};

class Unavailable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Loads and initialises it, for good: NVML counts its users, and NCCL is one. Throws Unavailable.
[[nodiscard]] Library open();

}  // namespace nccltap::nvml
