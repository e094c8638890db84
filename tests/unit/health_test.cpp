#include <nvml.h>

#include <cstddef>
#include <vector>

#include "catch_compat.h"
#include "collectors/health/health_log.h"
#include "collectors/health/nvml.h"
#include "collectors/health/port_sensor.h"
#include "model/numbers.h"

namespace nccltap {
namespace {

static_assert(nvml::kSuccess == NVML_SUCCESS && nvml::kGpuIsLost == NVML_ERROR_GPU_IS_LOST &&
              nvml::kResetRequired == NVML_ERROR_RESET_REQUIRED);
static_assert(nvml::kSmClock == NVML_CLOCK_SM && nvml::kXidEvent == nvmlEventTypeXidCriticalError);
static_assert(nvml::kIdle == nvmlClocksEventReasonGpuIdle);
static_assert(nvml::kThermalSlowdown ==
              (nvmlClocksEventReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown));
static_assert(nvml::kHardwareSlowdown ==
              (nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwPowerBrakeSlowdown));
static_assert(nvml::kUncorrectedEccErrors == NVML_FI_DEV_ECC_DBE_VOL_TOTAL &&
              nvml::kNvlinkFlitErrors == NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL &&
              nvml::kNvlinkDataErrors == NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL &&
              nvml::kNvlinkReplays == NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL &&
              nvml::kNvlinkRecoveries == NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL &&
              nvml::kLinkCount == NVML_FI_DEV_NVLINK_LINK_COUNT &&
              nvml::kPcieReplays == NVML_FI_DEV_PCIE_REPLAY_COUNTER &&
              nvml::kRecoveryAction == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION &&
              nvml::kLinkReplays == NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY &&
              nvml::kLinkRecoveries == NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY &&
              nvml::kLinkCrcErrors == NVML_FI_DEV_NVLINK_ERROR_DL_CRC &&
              nvml::kLinkRecoveryEvents == NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS);
static_assert(nvml::kDrainPeers == NVML_GPU_RECOVERY_ACTION_DRAIN_P2P);
static_assert(nvml::kUnsignedInt == NVML_VALUE_TYPE_UNSIGNED_INT &&
              nvml::kUnsignedLong == NVML_VALUE_TYPE_UNSIGNED_LONG &&
              nvml::kUnsignedLongLong == NVML_VALUE_TYPE_UNSIGNED_LONG_LONG);
static_assert(sizeof(nvml::FieldValue) == sizeof(nvmlFieldValue_t) &&
              offsetof(nvml::FieldValue, scope) == offsetof(nvmlFieldValue_t, scopeId) &&
              offsetof(nvml::FieldValue, type) == offsetof(nvmlFieldValue_t, valueType) &&
              offsetof(nvml::FieldValue, result) == offsetof(nvmlFieldValue_t, nvmlReturn) &&
              offsetof(nvml::FieldValue, bits) == offsetof(nvmlFieldValue_t, value));
static_assert(sizeof(nvml::Event) == sizeof(nvmlEventData_t) &&
              offsetof(nvml::Event, type) == offsetof(nvmlEventData_t, eventType) &&
              offsetof(nvml::Event, data) == offsetof(nvmlEventData_t, eventData));

constexpr std::int64_t kSecondsInWeek = std::int64_t{7} * 24 * 3600;

struct Written {
  std::vector<HealthReading> readings;
  HealthLog log{0, [this](const HealthReading& reading) { readings.push_back(reading); }};
};

TEST_CASE("a slowdown of a week takes a few hundred readings, and is never far behind") {
  Written written;
  std::int64_t times_behind = 0;
  for (std::int64_t second = 1; second <= kSecondsInWeek; ++second) {
    written.log.offer({second * kSecond, Sign::thermal_slowdown, second * 1000});
    times_behind += written.readings.back().value < second * 1000 * 15 / 16 ? 1 : 0;
  }
  CHECK(times_behind == 0);
  CHECK(written.readings.size() < 250);
  written.log.flush();
  CHECK(written.readings.back().value == kSecondsInWeek * 1000);
}

TEST_CASE("retransmissions that never stop take a few dozen readings a week") {
  Written written;
  for (std::int64_t second = 1; second <= kSecondsInWeek; ++second) {
    written.log.offer({second * kSecond, Sign::port_retransmissions, second * 7, "mlx5_0"});
  }
  CHECK(written.readings.size() < 40);
}

TEST_CASE("a port that goes down is written each time, and nothing is that has not changed") {
  Written written;
  for (std::int64_t second = 0; second < 10'000; ++second) {
    written.log.offer({second * kSecond, Sign::port_down, second / 100, "mlx5_0"});
    written.log.offer({second * kSecond, Sign::ecc_errors, 0});
  }
  written.log.flush();
  REQUIRE(written.readings.size() == 99);
  CHECK(written.readings.back().time_ns == 9900 * kSecond);
}

TEST_CASE("ports are chosen as NCCL_IB_HCA has it") {
  CHECK(is_chosen_port("", "mlx5_1", 1));
  CHECK(is_chosen_port("mlx5_0,mlx5_1", "mlx5_10", 1));
  CHECK_FALSE(is_chosen_port("=mlx5_0,mlx5_1", "mlx5_10", 1));
  CHECK(is_chosen_port("=mlx5_0:1,mlx5_1:2:0", "mlx5_1", 2));
  CHECK_FALSE(is_chosen_port("=mlx5_0:1,mlx5_1:2", "mlx5_1", 1));
  CHECK_FALSE(is_chosen_port("^mlx5_1", "mlx5_10", 1));
  CHECK(is_chosen_port("^=mlx5_1,", "mlx5_10", 1));
}

}  // namespace
}  // namespace nccltap
