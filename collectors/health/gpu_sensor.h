#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "collectors/health/nvml.h"
#include "collectors/health/sensor.h"

namespace nccltap {

// One GPU, through NVML.
class GpuSensor final : public Sensor {
 public:
  // `device` is CUDA's number for it. Throws nvml::Unavailable.
  GpuSensor(const nvml::Library& library, const std::string& bus_id, int device);

  [[nodiscard]] Fact description() const override;
  void read_state(std::int64_t time_ns, HealthLog& log) override;
  void read_counters(std::int64_t time_ns, HealthLog& log) override;

 private:
  struct Field {
    Sign sign;
    Rise rise;
  };

  // Ever longer stretches, so that a clock that wavers is seldom written.
  class MeanClock {
   public:
    // The mean of the latest whole stretch.
    std::int64_t with(unsigned megahertz);

   private:
    std::int64_t all_samples_ = 0;
    std::int64_t samples_ = 0;
    std::int64_t sum_ = 0;
    std::int64_t mean_ = 0;
  };

  // Whether the call succeeded. A failure may be evidence itself.
  bool succeeds(nvml::Result result);
  void ask(std::span<nvml::FieldValue> values);
  // Keeps those that this GPU has, and says whether there were any.
  bool add_fields(Sign sign, std::initializer_list<unsigned> ids, unsigned scopes = 1);
  // Whether there were any.
  bool read_xids(std::int64_t time_ns, HealthLog& log);
  void read_clock_state(std::int64_t time_ns, HealthLog& log);

  const nvml::Library library_;
  const int device_;
  nvml::Device handle_ = nullptr;
  nvml::EventSet events_ = nullptr;
  bool has_clock_ = false;
  // In the same order.
  std::vector<nvml::FieldValue> requests_;
  std::vector<Field> fields_;

  bool is_lost_ = false;
  bool needs_reset_ = false;
  std::map<std::uint64_t, std::int64_t> xids_;
  std::optional<std::int64_t> clock_read_ns_;
  std::map<Sign, std::int64_t> slowed_ns_;
  MeanClock slowed_clock_;
  MeanClock clock_;
};

}  // namespace nccltap
