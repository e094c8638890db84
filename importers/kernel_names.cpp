#include "importers/kernel_names.h"

#include <algorithm>
#include <array>
#include <string>

#include "importers/bytes/text.h"

namespace nccltap::importers {
namespace {

// A kernel of the job's own may have NCCL's types among its parameters.
std::string_view name_in(std::string_view signature) {
  std::string_view name = signature.substr(0, signature.find_first_of("(<"));
  consume(name, "void ");
  if (consume(name, "_Z")) {
    name.remove_prefix(std::min(name.find_first_not_of("0123456789"), name.size()));
  }
  return name;
}

// RCCL hands some calls to MSCCL, to MSCCL++ as `allreduce7`, or to kernels that access their peers
// directly, as `meta::comms::ddaAllReduceFlatIpc`.
bool communicates(std::string_view name, std::string_view signature) {
  if (name.starts_with("nccl") || name.starts_with("rccl") || name.starts_with("msccl")) {
    return contains(name, "Kernel") || name.starts_with("rccl_main_kernel");
  }
  if (name.starts_with("allreduce") || name.starts_with("allgather")) {
    return contains(signature, "mscclpp") && !contains(name, "_");
  }
  consume(name, "meta::comms::");
  return name.starts_with("ddaAll") || name.starts_with("ddaReduceScatter");
}

}  // namespace

std::optional<Op> op_in_kernel_name(std::string_view signature) {
  const std::string_view name = name_in(signature);
  if (!communicates(name, signature)) {
    return std::nullopt;
  }
  // NCCL's name for a group of broadcasts from several roots.
  if (contains(name, "AllGatherV")) {
    return Op::broadcast;
  }
  // Each before the names that are part of it.
  constexpr std::array kNamed{Op::all_reduce, Op::reduce_scatter, Op::all_gather, Op::all_to_all,
                              Op::broadcast,  Op::reduce,         Op::send};
  const std::string letters = folded(name);
  const auto* const op = std::ranges::find_if(
      kNamed, [&](Op named) { return contains(letters, folded(name_of(named))); });
  return op != kNamed.end() ? *op : Op::other;
}

}  // namespace nccltap::importers
