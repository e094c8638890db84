// NVML, as far as a tracer and PyTorch call it. A device's handle is its Device.
#include <nvml.h>

#include <cstring>
#include <deque>
#include <optional>
#include <set>
#include <utility>

#include "core/device.h"
#include "core/faults.h"
#include "core/immortal.h"
#include "core/lock.h"

using namespace gpusim;

struct nvmlEventSet_st {
  // With the Xids that were delivered, or that came before it was registered.
  std::deque<std::pair<Device*, std::set<int>>> watched;
};

namespace {

constexpr unsigned kFullClock = 1980;
constexpr unsigned kLinks = 18;
// Counters go on from earlier jobs.
constexpr unsigned kOldErrors = 2;

struct Library {
  int users = 0;
  std::deque<nvmlEventSet_st> event_sets;
};

void block_while_stuck() {
  wait_until([] {
    for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
      if (has_begun(settings().block_nvml, device_at(ordinal)))
        return false;
    }
    return true;
  });
}

template <typename Body>
nvmlReturn_t nvml_call(Body body) {
  const Locked locked;
  block_while_stuck();
  return immortal<Library>().users > 0 ? body() : NVML_ERROR_UNINITIALIZED;
}

template <typename Body>
nvmlReturn_t device_call(nvmlDevice_t handle, const void* out, Body body) {
  return nvml_call([&] {
    auto* const device = reinterpret_cast<Device*>(handle);
    if (device == nullptr || out == nullptr)
      return NVML_ERROR_INVALID_ARGUMENT;
    return has_begun(settings().gpu_lost, *device) ? NVML_ERROR_GPU_IS_LOST : body(*device);
  });
}

// A kernel's fault raises one too. A fault for one caller alone is not the GPU's.
std::set<int> xids_of(const Device& device) {
  constexpr int kAssertion = 710;
  std::set<int> xids;
  if (has_begun(settings().xid, device))
    xids.insert(settings().xid.code.value_or(79));
  if (const Fault& sticky = settings().sticky_error;
      has_begun(sticky, device) && sticky.object.empty()) {
    if (sticky.code.value_or(700) == 700)
      xids.insert(31);
    else if (sticky.code == kAssertion)
      xids.insert(43);
  }
  return xids;
}

nvmlReturn_t fill(nvmlFieldValue_t& value, const Device& device) {
  const Fault& fault = settings().nvml_field;
  const bool has_risen = has_begun(fault, device) && value.scopeId == 0 &&
                         std::cmp_equal(fault.code.value_or(0), value.fieldId);
  const auto rise = static_cast<unsigned>(has_risen ? fault.factor : 0);
  // What a narrow value leaves of the union is not defined.
  std::memset(&value.value, 0xff, sizeof value.value);
  value.valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
  switch (value.fieldId) {
    case NVML_FI_DEV_NVLINK_LINK_COUNT:
      value.value.uiVal = kLinks;
      return NVML_SUCCESS;
    case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION:
      value.value.uiVal = rise;
      return NVML_SUCCESS;
    case NVML_FI_DEV_PCIE_REPLAY_COUNTER:
      value.value.uiVal = kOldErrors + rise;
      return NVML_SUCCESS;
    case NVML_FI_DEV_ECC_DBE_VOL_TOTAL:
    case NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY:
    case NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY:
    case NVML_FI_DEV_NVLINK_ERROR_DL_CRC:
      value.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
      value.value.ullVal = kOldErrors + rise;
      return value.scopeId < kLinks ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
    default:
      return NVML_ERROR_NOT_SUPPORTED;
  }
}

std::optional<nvmlEventData_t> take_event(nvmlEventSet_st& set) {
  constexpr unsigned kNoInstance = 0xffffffff;
  for (auto& [device, known] : set.watched) {
    for (const int xid : xids_of(*device)) {
      if (known.insert(xid).second) {
        return nvmlEventData_t{reinterpret_cast<nvmlDevice_t>(device),
                               nvmlEventTypeXidCriticalError, static_cast<unsigned>(xid),
                               kNoInstance, kNoInstance};
      }
    }
  }
  return std::nullopt;
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlInit_v2() {
  const Locked locked;
  block_while_stuck();
  if (is_amd() || !settings().nvml)
    return NVML_ERROR_DRIVER_NOT_LOADED;
  ++immortal<Library>().users;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() {
  return nvml_call([] {
    --immortal<Library>().users;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  return nvml_call([&] {
    *count = settings().gpus;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, nvmlDevice_t* handle) {
  return nvml_call([&] {
    for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
      // The domain may have four digits or eight.
      if (Device& device = device_at(ordinal); std::string(bus_id).ends_with(device.pci_bus_id())) {
        *handle = reinterpret_cast<nvmlDevice_t>(&device);
        return has_begun(settings().gpu_lost, device) ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
      }
    }
    return NVML_ERROR_NOT_FOUND;
  });
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t handle,
                                                    unsigned long long* reasons) {
  return device_call(handle, reasons, [&](const Device& device) {
    const Fault& throttle = settings().throttle;
    *reasons = has_begun(throttle, device)
                   ? throttle.code.value_or(nvmlClocksEventReasonSwThermalSlowdown)
                   : nvmlClocksEventReasonNone;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t handle, nvmlClockType_t type, unsigned* clock) {
  return device_call(handle, clock, [&](const Device& device) {
    const Fault& throttle = settings().throttle;
    *clock =
        static_cast<unsigned>(kFullClock / (has_begun(throttle, device) ? throttle.factor : 1));
    return type == NVML_CLOCK_SM || type == NVML_CLOCK_GRAPHICS ? NVML_SUCCESS
                                                                : NVML_ERROR_NOT_SUPPORTED;
  });
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t handle, int count, nvmlFieldValue_t* values) {
  return device_call(handle, values, [&](const Device& device) {
    for (int index = 0; index < count; ++index)
      values[index].nvmlReturn = fill(values[index], device);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  return nvml_call([&] {
    *set = &immortal<Library>().event_sets.emplace_back();
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t handle, unsigned long long types,
                                      nvmlEventSet_t set) {
  return device_call(handle, set, [&](Device& device) {
    if ((types & nvmlEventTypeXidCriticalError) != 0)
      set->watched.emplace_back(&device, xids_of(device));
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* data, unsigned milliseconds) {
  return nvml_call([&] {
    const Time limit = now() + (milliseconds * kMillisecond);
    std::optional<nvmlEventData_t> event;
    wait_until([&] { return (event = take_event(*set)) || now() >= limit; });
    *data = event.value_or(nvmlEventData_t{});
    return event ? NVML_SUCCESS : NVML_ERROR_TIMEOUT;
  });
}

}  // extern "C"
