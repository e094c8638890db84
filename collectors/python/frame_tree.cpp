#include "collectors/python/frame_tree.h"

#include <string>

#include "model/hash.h"

namespace nccltap::python {
namespace {

// Without its text.
constexpr std::int64_t kRecordBytes = 7;

}  // namespace

journal::Field FrameTree::add(const Stack& stack, std::int64_t& bytes_left) {
  std::uint32_t node = 0;
  for (std::size_t left = stack.size(); left > 0; --left) {
    const Line& line = stack[left - 1];
    const std::uint64_t key = hash_combine(hash_combine(line.function->key, line.number), node);
    auto known = nodes_.find(key);
    if (known == nodes_.end()) {
      if (bytes_left <= 0 || std::ssize(nodes_) == journal::FrameNode::kMost) {
        break;
      }
      known = nodes_.emplace(key, nodes_.size() + 1).first;
      records_.add(journal::FrameNode{.parent = node,
                                      .function = add(*line.function, bytes_left),
                                      .line = line.number,
                                      .index = known->second});
      bytes_left -= kRecordBytes;
    }
    node = known->second;
  }
  return node;
}

journal::Field FrameTree::add(const Function& function, std::int64_t& bytes_left) {
  const auto [known, is_new] = functions_.emplace(function.key, functions_.size() + 1);
  if (is_new) {
    const std::string text = function.code.python_function + ' ' + function.code.path;
    records_.add(journal::Function{.index = known->second, .text = text});
    bytes_left -= kRecordBytes + std::ssize(text);
  }
  return known->second;
}

}  // namespace nccltap::python
