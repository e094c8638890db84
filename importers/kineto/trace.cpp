#include "importers/kineto/trace.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "importers/bytes/byte_stream.h"
#include "importers/bytes/text.h"
#include "importers/enclosing_span.h"
#include "importers/kernel_names.h"
#include "importers/kineto/processes.h"
#include "importers/limits.h"
#include "importers/siblings.h"
#include "model/bandwidth.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

// Something that a thread did, which may enclose a launch.
template <typename Content>
struct NotedSpan {
  ThreadSpan span;
  Content content;
};

template <typename Content>
using NotedSpans = std::vector<NotedSpan<Content>>;

struct KernelEvent {
  TracedKernel kernel;
  std::optional<std::int64_t> correlation;
  CollectiveNotes notes;
};

// tensorboard_trace_handler names files HOST_PID.TIME.pt.trace.json unless told otherwise.
std::string host_in_name(const std::filesystem::path& file, std::optional<std::int64_t> pid) {
  const std::string name = file.filename().string();
  const std::size_t end = pid ? name.rfind("_" + std::to_string(*pid) + ".") : std::string::npos;
  return end != std::string::npos && contains(name, ".pt.trace.") ? name.substr(0, end) : "";
}

class TraceReader {
 public:
  // `members` counts those of the groups of all of the file's processes.
  KinetoTrace finish(const std::filesystem::path& file, TraceHeader own_header, bool is_merged,
                     std::size_t& members) && {
    trace_.file = file;
    trace_.is_merged = is_merged;
    members_ = members;
    TraceHeader& header = trace_.header = std::move(own_header);
    if (!is_merged) {
      header.rank = header.rank ? header.rank : rank_named_in(file);
      header.host = header.host.empty() ? host_in_name(file, trace_.pid) : header.host;
    }
    drop_warm_up();
    sort_by_thread_and_start(calls_);
    sort_by_thread_and_start(annotations_);
    sort_by_thread_and_start(steps_);
    std::ranges::stable_sort(kernels_, {},
                             [](const KernelEvent& event) { return event.kernel.start_ns; });
    for (KernelEvent& event : kernels_) {
      join(event);
    }
    std::ranges::stable_sort(trace_.kernels, {}, [](const TracedKernel& kernel) {
      return kernel.launch ? kernel.launch->start_ns : 0;
    });
    shift_to_unix_time();
    header.groups.clear();
    members = members_;
    return std::move(trace_);
  }

  void add(const TraceEvent& event) {
    const std::int64_t start_ns = event.start_ns.value_or(0);
    const std::int64_t end_ns = start_ns + event.duration_ns.value_or(0);
    const std::int64_t thread = event.thread.value_or(0);
    // CUPTI gives 0 for what it could not time.
    if (start_ns == 0 && end_ns == 0) {
      return;
    }
    trace_.start_ns = std::min(trace_.start_ns.value_or(start_ns), start_ns);
    trace_.end_ns = std::max(trace_.end_ns.value_or(end_ns), end_ns);

    std::string_view name = event.name;
    if (event.is_kernel()) {
      add_kernel(event, start_ns, end_ns);
    } else if (event.is_on_gpu()) {
      // The GPU's copy of an annotation would be taken for the call.
    } else if (event.is_launch()) {
      launches_[event.correlation.value_or(0)] = {start_ns, end_ns - start_ns, thread};
      trace_.pid = event.pid;
    } else if (!event.notes.name.empty() && event.notes.name != "wait") {
      calls_.push_back({{thread, start_ns, end_ns}, event.notes});
    } else if (consume(name, "nccl:")) {
      annotations_.push_back({{thread, start_ns, end_ns}, {std::string(name), event.notes.sizes}});
    } else if (consume(name, "ProfilerStep#")) {
      // Autograd's threads launch within the main thread's steps.
      if (const std::optional<std::int64_t> step = parse_integer<std::int64_t>(name)) {
        steps_.push_back({{0, start_ns, end_ns}, *step});
      }
    }
  }

 private:
  void add_kernel(const TraceEvent& event, std::int64_t start_ns, std::int64_t end_ns) {
    trace_.has_kernels = true;
    const std::optional<Op> op = op_in_kernel_name(event.name);
    if (!op) {
      return;
    }
    TracedKernel kernel{.op = *op,
                        .has_nanoseconds = event.has_nanoseconds,
                        .device = event.device,
                        .stream = event.stream ? event.stream : event.thread,
                        .start_ns = start_ns,
                        .end_ns = end_ns};
    kernels_.push_back({kernel, event.correlation, event.notes});
  }

  void join(KernelEvent& event) {
    TracedKernel& kernel = event.kernel;
    const NotedSpan<CollectiveNotes>* call = nullptr;
    const NotedSpan<CollectiveNotes>* annotation = nullptr;
    const auto launch = event.correlation ? launches_.find(*event.correlation) : launches_.end();
    if (launch != launches_.end()) {
      const auto& [start_ns, duration_ns, thread] = kernel.launch.emplace(launch->second);
      call = find_enclosing(calls_, thread, start_ns);
      annotation = find_enclosing(annotations_, thread, start_ns);
      if (const auto* step = find_enclosing(steps_, 0, start_ns)) {
        kernel.step = step->content;
      }
    }
    if (continues_earlier_kernel(kernel, annotation != nullptr ? annotation : call)) {
      return;
    }
    const CollectiveNotes none;
    const CollectiveNotes& notes = call != nullptr ? call->content : event.notes;
    const CollectiveNotes& annotated = annotation != nullptr ? annotation->content : none;
    take_operation(notes.name.empty() ? annotated : notes, kernel);
    kernel.recorded_seq = notes.seq;
    kernel.group_size = notes.group_size;
    count_members(kernel, notes);
    kernel.group = group_of(notes);
    kernel.peer = peer_of(kernel, notes, annotated.name);
    trace_.kernels.push_back(kernel);
  }

  // ROCm's profiles begin with kernels of the step before, of which nothing else was recorded. RCCL
  // has one kernel for all operations, so they could belong to any.
  void drop_warm_up() {
    if (!trace_.header.is_of_amd || launches_.empty()) {
      return;
    }
    const auto& [number, first] =
        *std::ranges::min_element(launches_, {}, [](const auto& launch) { return launch.first; });
    const auto is_earlier = [first_number = number](const KernelEvent& event) {
      return event.correlation && *event.correlation < first_number && event.notes.name.empty();
    };
    if (std::erase_if(kernels_, is_earlier) > 0) {
      trace_.start_ns = first.start_ns;
    }
  }

  // NCCL may split the work of one call over several kernels.
  bool continues_earlier_kernel(const TracedKernel& kernel,
                                const NotedSpan<CollectiveNotes>* call) {
    if (call == nullptr) {
      return false;
    }
    const auto [first, is_new] = first_kernel_of_.try_emplace(call, trace_.kernels.size());
    if (is_new || trace_.kernels[first->second].stream != kernel.stream) {
      return false;
    }
    std::int64_t& end_ns = trace_.kernels[first->second].end_ns;
    end_ns = std::max(end_ns, kernel.end_ns);
    return true;
  }

  // PyTorch makes AlltoAll, Gather and Scatter from transfers, so its word outranks the kernel's.
  static void take_operation(const CollectiveNotes& notes, TracedKernel& kernel) {
    const std::optional<Op> op = parse_torch_op(notes.name);
    // An uneven all-gather runs as broadcasts, and its noted size differs from rank to rank. A
    // barrier is noted as empty, and is an AllReduce of one element.
    const bool may_be_uneven = notes.name == "all_gather" || notes.name == "reduce_scatter";
    const bool may_run_in_pieces = (has_root(kernel.op) || may_be_uneven) && kernel.op != op;
    kernel.is_barrier = is_torch_barrier(notes.name);
    if (op && !may_run_in_pieces && !kernel.is_barrier) {
      kernel.sizes = notes.sizes;
    }
    // PyTorch 2.16 notes the list of an all-gather as its input.
    if (op == Op::all_gather && kernel.sizes.out && kernel.sizes.in > kernel.sizes.out) {
      std::swap(kernel.sizes.in, kernel.sizes.out);
    }
    const bool is_transfer = kind_of(op.value_or(kernel.op)) == Kind::p2p;
    kernel.kind = is_transfer ? Kind::p2p : Kind::coll;
    kernel.op = op.value_or(is_transfer ? Op::other : kernel.op);
  }

  void count_members(const TracedKernel& kernel, const CollectiveNotes& notes) {
    const std::optional<std::int64_t> stream = notes.group_name.empty() ? kernel.stream : 0;
    if (possible_groups_.emplace(notes.group_name, kernel.group_size, kernel.device, stream)
            .second) {
      members_ += static_cast<std::size_t>(
          kernel.group_size.value_or(trace_.header.world_size.value_or(1)));
    }
    if (members_ > limit::kGroupMembers) {
      refuse(trace_.file, "its groups have more than " + std::to_string(limit::kGroupMembers) +
                              " members in all");
    }
  }

  std::optional<std::uint32_t> group_of(const CollectiveNotes& notes) {
    if (notes.group_name.empty()) {
      return std::nullopt;
    }
    const auto [found, is_new] = group_numbers_.try_emplace(notes.group_name, trace_.groups.size());
    if (is_new) {
      trace_.groups.push_back({notes.group_name, notes.group_description});
    }
    TorchGroup& group = trace_.groups[found->second];
    if (group.ranks.empty()) {
      group.ranks = members_of(notes);
    }
    return found->second;
  }

  // The notes shorten a long list, and have none for a group without a regular stride.
  [[nodiscard]] std::vector<int> members_of(const CollectiveNotes& notes) const {
    const std::vector<TorchGroup>& configured = trace_.header.groups;
    const auto group = std::ranges::find(configured, notes.group_name, &TorchGroup::name);
    if (group != configured.end() && !group->ranks.empty()) {
      return group->ranks;
    }
    std::vector<int> ranks = parse_rank_list(notes.group_ranks);
    const std::int64_t size = notes.group_size.value_or(0);
    const bool is_world = size == trace_.header.world_size;
    const std::int64_t first = notes.first_rank.value_or(0);
    const std::int64_t stride = notes.rank_stride.value_or(1);
    const bool is_regular = is_world || (notes.first_rank && notes.rank_stride && stride > 0);
    if (ranks.empty() && is_regular && first + (stride * size) <= limit::kRanks) {
      for (std::int64_t position = 0; position < size; ++position) {
        ranks.push_back(static_cast<int>(first + (stride * position)));
      }
    }
    return ranks;
  }

  [[nodiscard]] std::optional<int> peer_of(const TracedKernel& kernel, const CollectiveNotes& notes,
                                           std::string_view annotation) const {
    if (kind_of(kernel.op) != Kind::p2p) {
      return std::nullopt;
    }
    if (const std::optional<TransferEnds> ends = parse_transfer_ends(annotation)) {
      return ends->peer;
    }
    if (notes.peer && kernel.group) {
      return trace_.groups[*kernel.group].position_of(static_cast<int>(*notes.peer));
    }
    return kind_of(parse_torch_op(notes.name).value_or(Op::other)) == Kind::p2p ? notes.group_rank
                                                                                : std::nullopt;
  }

  void shift_to_unix_time() {
    const std::int64_t base_ns = trace_.header.base_ns;
    for (TracedKernel& kernel : trace_.kernels) {
      kernel.start_ns += base_ns;
      kernel.end_ns += base_ns;
      if (kernel.launch) {
        kernel.launch->start_ns += base_ns;
      }
    }
    if (trace_.start_ns && trace_.end_ns) {
      *trace_.start_ns += base_ns;
      *trace_.end_ns += base_ns;
    }
  }

  KinetoTrace trace_;
  std::vector<KernelEvent> kernels_;
  std::unordered_map<std::int64_t, TracedKernel::HostCall> launches_;
  // record_param_comms, and nccl:all_reduce and its like.
  NotedSpans<CollectiveNotes> calls_;
  NotedSpans<CollectiveNotes> annotations_;
  NotedSpans<std::int64_t> steps_;
  std::map<std::string, std::uint32_t> group_numbers_;
  std::set<
      std::tuple<std::string, std::optional<int>, std::optional<int>, std::optional<std::int64_t>>>
      possible_groups_;
  std::size_t members_ = 0;
  std::unordered_map<const NotedSpan<CollectiveNotes>*, std::size_t> first_kernel_of_;
};

}  // namespace

void TracedKernel::describe(const Process& process, Row& row) const {
  row.comm = &process.communicators[comm];
  row.kind = kind;
  row.op = op;
  if (op == Op::other) {
    row.other_op = kind == Kind::p2p ? kSendRecv : std::string_view();
  }
  row.flags = is_barrier ? flag::kBarrier : 0;
  row.seq = seq;
  row.peer = peer;
  set_sizes(sizes, row);
  row.stream = stream;
  row.launch = row.id;
  row.launch_ops = 1;
  if (launch) {
    row.thread = launch->thread;
    row.host_start_ns = launch->start_ns;
    row.host_dur_ns = launch->duration_ns;
    // Unlike an event, the kernel cannot start before it is enqueued, though the call may not have
    // returned yet.
    row.launch_return_ns = std::min(launch->start_ns + launch->duration_ns, start_ns);
  }
  row.timing = Timing::kernel;
  row.gpu_start_ns = start_ns;
  row.gpu_dur_ns = end_ns - start_ns;
  row.uncertainty_ns = has_nanoseconds ? 0 : kMicrosecond;
  row.step = step;
  apportion_launch(row);
}

std::vector<KinetoTrace> read_kineto_traces(const std::filesystem::path& file) {
  std::vector<TraceReader> readers;
  std::vector<TraceHeader> headers = read_trace_processes(file, readers);
  std::vector<KinetoTrace> traces;
  traces.reserve(readers.size());
  std::size_t members = 0;
  for (std::size_t index = 0; index < readers.size(); ++index) {
    traces.push_back(std::move(readers[index])
                         .finish(file, std::move(headers[index]), readers.size() > 1, members));
  }
  return traces;
}

}  // namespace nccltap::importers
