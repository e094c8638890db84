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

}  // namespace

Json whereabouts_json(const std::vector<analysis::Whereabouts>& places, const Report& report) {
  Json list = Json::array();
  for (const analysis::Whereabouts& place : places) {
    Json frames = Json::array();
    if (place.stack) {
      for (const NamedFrame& frame :
           frames_of(*place.stack, report.result.stacks, report.symbols)) {
        frames.push_back(frame_json(frame));
      }
    }
    list.push_back(
        {{"moment", name_of(place.moment)},
         {"ranks", place.ranks},
         {"range", or_null(place.range)},
         {"site", place.site ? Json(place.site->text()) : Json()},
         {"spent_ns", place.spent_ns ? Json(analysis::rounded(*place.spent_ns)) : Json()},
         {"seq", or_null(place.seq)},
         {"stack", frames}});
  }
  return list;
}

}  // namespace nccltap::report
