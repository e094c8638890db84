// Captured graphs and their replays.
#pragma once

#include <memory>
#include <vector>

#include "core/stream.h"

namespace gpusim {

struct Node {
  std::size_t lane;
  NodeKind kind;
  Action action;
};

// Each stream in a capture is a lane. Lane 0 is the one that began it.
struct Graph {
  ContextPtr context;
  std::vector<Node> nodes;
  std::size_t lanes = 1;
  std::size_t markers = 0;
  std::vector<std::shared_ptr<void>> user_objects;

  std::size_t count(NodeKind kind) const;
  // As CUDA would count its nodes.
  std::size_t size() const;
};

void* add_graph(std::shared_ptr<Graph> graph);
std::size_t count_nodes(void* graph);
void destroy_graph(void* graph);
void* instantiate_graph(void* graph);
void launch_graph(void* executable, Stream& stream);
void destroy_executable(void* executable);

// `destroy` runs on the callback thread, once neither the job nor any graph refers to the object.
void* create_user_object(std::function<void()> destroy, unsigned references);
void release_user_object(void* object, unsigned references);
void retain_in_graph(void* graph, void* object);

}  // namespace gpusim
