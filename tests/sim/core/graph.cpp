#include "core/graph.h"

#include <algorithm>

#include "core/callers.h"
#include "core/handles.h"
#include "core/immortal.h"

namespace gpusim {
namespace {

struct Executable {
  std::shared_ptr<Graph> graph;
  int launches = 0;
  MarkPtr last_launch;
};

template <typename T>
std::shared_ptr<T> find(void* handle) {
  std::shared_ptr<T> object = immortal<HandleTable<T>>().find(handle);
  if (!object)
    violate("invalid_handle", Status::invalid_value);
  return object;
}

void replay_graph(Executable& executable, Stream& stream) {
  const Graph& graph = *executable.graph;
  std::vector<StreamPtr> lanes{stream.shared_from_this()};
  while (lanes.size() < graph.lanes)
    lanes.push_back(make_stream(stream.context, StreamKind::non_blocking));

  // Launches of one graph never overlap, even on different streams.
  const MarkPtr start = enqueue(stream, {.work = nullptr, .after = {executable.last_launch}});
  Replay replay{++executable.launches, start, std::vector<MarkPtr>(graph.markers)};
  for (const Node& node : graph.nodes)
    node.action(*lanes[node.lane], replay);
  executable.last_launch = stream.timeline->tail();
}

}  // namespace

std::size_t Graph::count(NodeKind kind) const {
  return std::ranges::count(nodes, kind, &Node::kind);
}

std::size_t Graph::size() const {
  return nodes.size() - count(NodeKind::ordering) + count(NodeKind::host_then_work);
}

void* add_graph(std::shared_ptr<Graph> graph) {
  return immortal<HandleTable<Graph>>().add(std::move(graph));
}

std::size_t count_nodes(void* graph) {
  return find<Graph>(graph)->size();
}

void destroy_graph(void* graph) {
  find<Graph>(graph);
  immortal<HandleTable<Graph>>().remove(graph);
}

void* instantiate_graph(void* graph) {
  auto executable = std::make_shared<Executable>();
  executable->graph = find<Graph>(graph);
  return immortal<HandleTable<Executable>>().add(std::move(executable));
}

void launch_graph(void* executable, Stream& stream) {
  const std::shared_ptr<Executable> found = find<Executable>(executable);
  check_usable(*found->graph->context);
  wait_for_room(stream.shared_from_this());
  submit(stream, NodeKind::work, [found](Stream& lane, Replay&) { replay_graph(*found, lane); });
}

void destroy_executable(void* executable) {
  find<Executable>(executable);
  immortal<HandleTable<Executable>>().remove(executable);
}

}  // namespace gpusim
