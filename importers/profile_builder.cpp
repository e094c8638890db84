#include "importers/profile_builder.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "importers/bytes/text.h"
#include "importers/enclosing_span.h"
#include "importers/kernel_names.h"
#include "importers/torch_terms.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

constexpr std::string_view kMixedGroup = "Group";

std::optional<std::int64_t> step_named(std::string_view name) {
  for (const std::string_view word : {"ProfilerStep#", "step", "iteration"}) {
    if (equal_ignoring_case(name.substr(0, word.size()), word)) {
      name.remove_prefix(std::min(name.find_first_not_of(" _#", word.size()), name.size()));
      return parse_integer<std::int64_t>(name);
    }
  }
  return std::nullopt;
}

std::string op_named_by_pytorch(std::string_view name) {
  const std::optional<Op> op = parse_torch_op(name);
  return std::string(op ? name_of(*op) : name);
}

bool launches_kernels(Op op) {
  return op == Op::group_end || moves_data(kind_of(op));
}

std::string op_of_both(const std::string& one, const std::string& other) {
  if (one.empty() || one == other) {
    return other;
  }
  const bool are_transfers = contains(kSendRecv, one) && contains(kSendRecv, other);
  return std::string(are_transfers ? kSendRecv : kMixedGroup);
}

void move_to_unix_time(Profile& profile, std::int64_t base_ns) {
  profile.start_ns = std::numeric_limits<std::int64_t>::max();
  const auto shift = [&](auto& span) {
    span.start_ns += base_ns;
    span.end_ns += base_ns;
    profile.start_ns = std::min(profile.start_ns, span.start_ns);
    profile.end_ns = std::max(profile.end_ns, span.start_ns);
  };
  const auto shift_kernel = [&](ProfiledKernel& kernel) {
    shift(kernel);
    // Not the ends of ranges: Nsight makes one up for a range that was still open.
    profile.end_ns = std::max(profile.end_ns, kernel.end_ns);
  };
  std::ranges::for_each(profile.compute_kernels, shift_kernel);
  for (NcclKernel& kernel : profile.nccl_kernels) {
    shift_kernel(kernel);
    if (kernel.launch) {
      shift(*kernel.launch);
    }
  }
  for (ProfiledRange& range : profile.ranges) {
    shift(range.span);
  }
  profile.start_ns = std::min(profile.start_ns, profile.end_ns);
}

}  // namespace

bool ProfileBuilder::add_kernel(std::string_view name, ProfiledKernel kernel,
                                const KernelNotes& notes) {
  auto number = name_numbers_.find(name);
  if (number == name_numbers_.end()) {
    number = name_numbers_.emplace(name, profile_.names.size()).first;
    profile_.names.emplace_back(name);
  }
  kernel.name = number->second;
  if (!op_in_kernel_name(name)) {
    profile_.compute_kernels.push_back(kernel);
    return false;
  }
  NcclKernel of_nccl{kernel};
  of_nccl.op = op_named_by_pytorch(notes.collective);
  kernels_.push_back({std::move(of_nccl), notes.correlation, notes.is_in_graph});
  return true;
}

void ProfileBuilder::add_launch(std::string_view function, const ThreadSpan& span,
                                std::int64_t correlation) {
  launches_[correlation] = {span, contains(function, "GraphLaunch")};
}

void ProfileBuilder::add_annotation(std::string_view name, const ThreadSpan& span) {
  // torch.autograd.profiler.emit_nvtx appends ", op_id = 7" and the like.
  name = name.substr(0, name.find(','));
  if (consume(name, "nccl:")) {
    add_collective(name, span);
  } else if (consume(name, "nccl")) {
    if (const std::optional<Op> op = parse_op(name); op && launches_kernels(*op)) {
      calls_.push_back({span, std::string(name_of(*op))});
    }
  } else if (const std::optional<std::int64_t> step = step_named(name)) {
    // Autograd's threads launch within the main thread's steps.
    steps_.push_back({{.start_ns = span.start_ns, .end_ns = span.end_ns}, *step});
  }
}

void ProfileBuilder::add_collective(std::string_view pytorchs_name, const ThreadSpan& span) {
  if (pytorchs_name != "wait") {
    collectives_.push_back({span, op_named_by_pytorch(pytorchs_name)});
  }
}

void ProfileBuilder::add_range(const ProfiledRange& range) {
  profile_.ranges.push_back(range);
  if (launches_kernels(range.op)) {
    calls_.push_back({range.span, std::string(name_of(range.op))});
  }
}

void ProfileBuilder::place(PendingKernel& pending) {
  NcclKernel& kernel = pending.kernel;
  const auto launch = pending.correlation ? launches_.find(*pending.correlation) : launches_.end();
  const bool is_launched = launch != launches_.end();
  if (pending.is_in_graph || (is_launched && launch->second.is_of_graph)) {
    kernel.graph_launch = pending.correlation.value_or(0);
  }
  if (!is_launched) {
    return;
  }
  const ThreadSpan& span = kernel.launch.emplace(launch->second.span);
  if (Call* call = find_enclosing(calls_, span.thread, span.start_ns)) {
    call->has_launched = true;
    pending.call = call;
  }
  const Call* collective = find_enclosing(collectives_, span.thread, span.start_ns);
  if (collective != nullptr && kernel.op.empty()) {
    kernel.op = collective->op;
  }
  const ProfiledRange* range = find_enclosing(profile_.ranges, span.thread, span.start_ns);
  if (range != nullptr && launches_kernels(range->op)) {
    kernel.range = static_cast<std::size_t>(range - profile_.ranges.data());
  }
  if (const Step* step = find_enclosing(steps_, 0, span.start_ns)) {
    kernel.step = step->number;
  }
}

// A group's end launches what the calls before it did not.
void ProfileBuilder::name_groups() {
  std::string members;
  std::optional<std::int64_t> thread;
  for (Call& call : calls_) {
    if (std::exchange(thread, call.span.thread) != call.span.thread) {
      members.clear();
    }
    if (call.op == name_of(Op::group_end)) {
      call.op = members.empty() ? kMixedGroup : members;
    } else if (!call.has_launched) {
      members = op_of_both(members, call.op);
    }
    if (call.has_launched) {
      members.clear();
    }
  }
}

Profile ProfileBuilder::finish(std::int64_t base_ns) && {
  sort_by_thread_and_start(calls_);
  sort_by_thread_and_start(collectives_);
  sort_by_thread_and_start(steps_);
  sort_by_thread_and_start(profile_.ranges);
  for (PendingKernel& pending : kernels_) {
    place(pending);
  }
  name_groups();
  for (PendingKernel& pending : kernels_) {
    if (pending.call != nullptr && pending.kernel.op.empty()) {
      pending.kernel.op = pending.call->op;
    }
    profile_.nccl_kernels.push_back(std::move(pending.kernel));
  }
  std::ranges::stable_sort(profile_.nccl_kernels, {}, &NcclKernel::start_ns);
  std::ranges::sort(profile_.compute_kernels, {}, &ProfiledKernel::start_ns);
  move_to_unix_time(profile_, base_ns);
  return std::move(profile_);
}

}  // namespace nccltap::importers
