#pragma once

#include <cstdint>
#include <string_view>

#include "exporters/otlp/encoding.h"
#include "exporters/placement.h"
#include "model/row.h"

// Rows as spans: an operation is a trace, and each rank's part in it a span.
namespace nccltap::otlp {

// Each rank is a service, since that is what viewers label and colour a span by. `gpu` may be
// empty. The user's attributes replace ours of the same key.
[[nodiscard]] Attributes resource_of(const Process& process, int rank, std::string_view gpu,
                                     const Attributes& from_user);

// The ids follow from the row and `run_salt` alone, so ranks that are exported apart still meet
// in one trace. A row without any time is put at its process's start.
[[nodiscard]] Span span_of(const Process& process, const Row& row, const Placement& placement,
                           std::uint64_t run_salt);

}  // namespace nccltap::otlp
