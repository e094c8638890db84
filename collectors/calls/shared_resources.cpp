#include "collectors/calls/shared_resources.h"

#include <cstddef>

#include "collectors/program/launcher.h"
#include "model/numbers.h"

namespace nccltap {
namespace {

bool unless_overridden(const char* name, bool configured) {
  const std::optional<int> value = parse_integer<int>(variable(name));
  return value ? *value == 1 : configured;
}

}  // namespace

SharedResources sharing_of(const nccl::Config* config, const SharedResources& parent) {
  using nccl::Config;
  bool with_splits = parent.with_splits;
  bool with_shrinks = parent.with_shrinks;
  if (config != nullptr) {
    with_splits = config->has_field_at(offsetof(Config, split_share)) && config->split_share == 1;
    with_shrinks =
        config->has_field_at(offsetof(Config, shrink_share)) && config->shrink_share == 1;
  }
  return {.with_splits = unless_overridden("NCCL_COMM_SPLIT_SHARE_RESOURCES", with_splits),
          .with_shrinks = unless_overridden("NCCL_COMM_SHRINK_SHARE_RESOURCES", with_shrinks)};
}

}  // namespace nccltap
