#include "core/graph.h"

#include <algorithm>

#include "core/callers.h"
#include "core/handles.h"
#include "core/immortal.h"
#include "core/kernels.h"

namespace gpusim {
namespace {

struct Executable {
  std::shared_ptr<Graph> graph;
  int launches = 0;
  MarkPtr last_launch;
};

struct UserObject {
  std::function<void()> destroy;
  unsigned references = 0;

  ~UserObject() { call_back_at(now(), std::move(destroy)); }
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

void* create_user_object(std::function<void()> destroy, unsigned references) {
  require(references > 0);
  auto object = std::make_shared<UserObject>();
  object->destroy = std::move(destroy);
  object->references = references;
  return immortal<HandleTable<UserObject>>().add(std::move(object));
}

void release_user_object(void* object, unsigned references) {
  unsigned& held = find<UserObject>(object)->references;
  require(references <= held);
  held -= references;
  if (held == 0)
    immortal<HandleTable<UserObject>>().remove(object);
}

void retain_in_graph(void* graph, void* object) {
  find<Graph>(graph)->user_objects.push_back(find<UserObject>(object));
}

void destroy_executable(void* executable) {
  find<Executable>(executable);
  immortal<HandleTable<Executable>>().remove(executable);
}

}  // namespace gpusim
