#include "report/whereabouts_json.h"

#include <fmt/core.h>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::report {
namespace {

Json frame_json(const NamedFrame& frame) {
  return {
      {"function", or_null(frame.function)},
      {"source", or_null(frame.source)},
      {"inlined", frame.is_inlined},
      {"file", or_null(frame.file)},
      {"address",
       frame.file.empty() || frame.is_python ? Json() : Json(fmt::format("{:#x}", frame.address))}};
}

Json place_json(const analysis::Whereabouts& place, const Report& report) {
  const std::vector<NamedFrame> frames =
      place.stack ? frames_of(*place.stack, report.result.stacks, report.symbols)
                  : std::vector<NamedFrame>();
  const Json site = place.site ? Json(place.site->text()) : Json();
  const Json spent = place.spent_ns ? Json(analysis::rounded(*place.spent_ns)) : Json();
  return {{"moment", name_of(place.moment)},
          {"ranks", place.ranks},
          {"range", or_null(place.range)},
          {"site", site},
          {"spent_ns", spent},
          {"seq", or_null(place.seq)},
          {"stack", list_json(frames, frame_json)}};
}

}  // namespace

Json whereabouts_json(const std::vector<analysis::Whereabouts>& places, const Report& report) {
  return list_json(places,
                   [&](const analysis::Whereabouts& place) { return place_json(place, report); });
}

}  // namespace nccltap::report
