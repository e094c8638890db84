#include "journal/open_call.h"

#include <algorithm>

#include "journal/survey.h"

namespace nccltap::journal {

static_assert(sizeof(OpenCall) <= 256);

void Bracket::advance(Stage to, std::int64_t time_ns, Field duration, Field uncertainty) {
  stage = to;
  if (to == Stage::running_timed || to == Stage::ended_timed) {
    start_ns = time_ns;
    uncertainty_ns = std::max<Field>(plausible(uncertainty), 0);
  }
  // When an end was seen says more about an abort than when it is estimated to have been.
  if (to == Stage::ended_timed && duration >= 0) {
    duration_ns = plausible(duration);
    end_ns = end_ns.value_or(time_ns + *duration_ns - uncertainty_ns);
  } else if (to >= Stage::ending && to <= Stage::ended_timed) {
    end_ns = end_ns.value_or(time_ns);
  }
}

}  // namespace nccltap::journal
