#pragma once

#include "analysis/result.h"
#include "catch_compat.h"

namespace nccltap::jobs {

inline analysis::Finding only_finding(const analysis::Result& result, analysis::FindingKind kind) {
  REQUIRE(result.findings.size() == 1);
  REQUIRE(result.findings[0].kind == kind);
  return result.findings[0];
}

}  // namespace nccltap::jobs
