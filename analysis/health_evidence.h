#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/health_facts.h"

namespace nccltap::analysis {

// Whose fault a piece of evidence shows a finding to be, the weightiest first.
enum class Culprit : std::uint8_t { host, program, shared, nobody };

// A GPU that slowed itself down.
struct Throttling {
  // Of the time in question.
  double share = 0;
  std::optional<std::int64_t> clock_mhz;
  std::optional<std::int64_t> peers_clock_mhz;
};

// What one GPU or port showed in some stretch of time.
struct HealthEvidence {
  Sign sign = Sign::xid;
  // The port's name, the Xid's number, or the CUDA error's name.
  std::string part;
  std::string host;
  // These are a GPU's.
  std::optional<int> rank;
  std::optional<int> device;
  std::string gpu_uuid;
  std::string gpu_bus_id;

  // By how much its count rose, and when that was first seen, on the aligned clock.
  std::int64_t count = 0;
  std::optional<std::int64_t> time_ns;
  // When a port was seen to be up again.
  std::optional<std::int64_t> recovered_ns;
  std::optional<Throttling> throttling;

  // Only in a finding.
  Culprit culprit = Culprit::nobody;
  // The other GPUs or ports that this stands for, and the hosts of them all.
  int others = 0;
  int hosts = 1;
};

}  // namespace nccltap::analysis
