#include <utility>

#include "report/correlation.h"
#include "report/json_document.h"
#include "report/sentences/correlation_notes.h"

namespace nccltap::report {
namespace {

using analysis::CorrelatedProfile;
using analysis::Join;

Json with_tally(Json object, const analysis::Tally& tally) {
  object["nccl_kernels"] = tally.kernels;
  object["nccl_kernel_ns"] = tally.exposure.kernel_ns;
  object["exposed_ns"] = tally.exposure.exposed_once_ns;
  object["hidden_ns"] = tally.hidden_ns();
  object["matched"] = tally.matched();
  object["unmatched"] = tally.joined_by(Join::none);
  for (const Join how : {Join::payload, Join::time, Join::order, Join::profile}) {
    object["matched_by"][std::string(name_of(how))] = tally.joined_by(how);
  }
  object["kernels_in_a_range"] = tally.inside_a_call;
  object["launches_without_kernel"] = tally.launches_without_kernel;
  return object;
}

Json profile_json(const CorrelatedProfile& entry) {
  const Profile& profile = entry.profile;
  Json object;
  object["file"] = profile.file.string();
  object["host"] = or_null(profile.host);
  object["pid"] = or_null(profile.pid);
  object["rank"] = or_null(entry.rank);
  object["start_ns"] = profile.start_ns;
  object["end_ns"] = profile.end_ns;
  object["profile_offset_ns"] =
      entry.clock ? Json(entry.clock->offset_at(profile.start_ns)) : Json();
  object["ranges"] = profile.ranges.size();
  object["ranges_matched"] = entry.ranges_found;
  return with_tally(std::move(object), entry.tally);
}

Json line_json(const OperationLine& line) {
  Json object;
  for (const CorrelationColumn& field : line.fields()) {
    Json& value = object[std::string(field.name)];
    if (const auto* number = std::get_if<std::int64_t>(&field.value)) {
      value = *number;
    } else if (const auto* text = std::get_if<std::string>(&field.value)) {
      value = *text;
    }
  }
  return object;
}

}  // namespace

std::string json_of(const analysis::Correlation& correlation,
                    const std::vector<std::string>& unusable_files) {
  JsonDocument document;
  document.add("schema", 1);
  document.add("version", std::string(version()));
  const Json totals = with_tally({}, correlation.tally);
  for (const auto& total : totals.items()) {
    document.add(total.key(), total.value());
  }
  document.add("notes", notes_on(correlation));
  document.add("unusable_files", unusable_files);
  document.add_list("profiles", correlation.profiles, profile_json);
  document.add_list("steps", correlation.steps, [&](const analysis::CorrelatedStep& step) {
    Json object;
    object["step"] = step.step;
    object["processes"] = step.processes;
    object["most_exposed_rank"] = or_null(correlation.profiles[step.most_exposed].rank);
    return with_tally(std::move(object), step.tally);
  });
  document.add_list("operations", lines_of(correlation), line_json);
  return std::move(document).finish();
}

}  // namespace nccltap::report
