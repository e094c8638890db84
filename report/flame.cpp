#include "report/flame.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <tuple>
#include <utility>

#include "analysis/numbers/arithmetic.h"
#include "report/terminal.h"

namespace nccltap::report {
namespace {

using analysis::CallSite;

constexpr std::size_t kMostBoxes = 4000;
// Once this many are made, lighter sites only widen those that exist.
constexpr std::size_t kMostBoxesMade = 100'000;

constexpr std::string_view kRange = "range";

struct Label {
  std::string_view kind;
  std::string_view name;
  // Of a range.
  std::string_view path;
};

// As py-spy writes it. Many functions are called `forward`, and one may make calls on several
// lines.
std::string python_label_of(const NamedFrame& frame) {
  const Site site{frame.file, frame.address};
  return frame.source.empty() ? frame.function : frame.function + " (" + site.source() + ')';
}

class Labeller {
 public:
  Labeller(const Stacks& stacks, const Symbols& symbols) : stacks_(stacks), symbols_(symbols) {}

  // Outermost first. They live as long as this and the site.
  [[nodiscard]] std::vector<Label> labels_of(const CallSite& site) {
    std::vector<Label> labels;
    const std::string_view path = site.range;
    for (std::size_t start = 0; start < path.size();) {
      const std::size_t end = std::min(path.find(kRangeSeparator, start), path.size());
      if (end > start) {
        labels.push_back({kRange, path.substr(start, end - start), path.substr(0, end)});
      }
      start = end + 1;
    }
    if (site.stack) {
      for (const std::string& name : names_in(*site.stack)) {
        labels.push_back({"frame", name});
      }
    }
    labels.push_back({"op", site.op});
    return labels;
  }

 private:
  const std::vector<std::string>& names_in(std::int64_t stack) {
    const auto [found, is_new] = names_.try_emplace(stack);
    if (is_new) {
      for (const NamedFrame& frame : frames_of(stack, stacks_, symbols_)) {
        // Those are looked up only for the stacks of findings, which must not differ from the rest.
        if (!frame.is_inlined) {
          found->second.push_back(frame.is_python ? python_label_of(frame) : frame.name());
        }
      }
      std::ranges::reverse(found->second);
    }
    return found->second;
  }

  const Stacks& stacks_;
  const Symbols& symbols_;
  std::map<std::int64_t, std::vector<std::string>> names_;
};

class FlameTree {
 public:
  void add(const std::vector<Label>& labels, std::int64_t gpu_ns) {
    std::size_t at = 0;
    for (const Label& label : labels) {
      const Key key(label.name, label.kind);
      if (!nodes_[at].children.contains(key)) {
        if (nodes_.size() == kMostBoxesMade) {
          return;
        }
        nodes_[at].children[key] = nodes_.size();
        nodes_.push_back({.label = label, .depth = nodes_[at].depth + 1});
      }
      at = nodes_[at].children[key];
      analysis::add_to(nodes_[at].gpu_ns, gpu_ns);
    }
  }

  [[nodiscard]] std::vector<FlameBox> boxes(const std::vector<analysis::RangeStats>& ranges) const {
    std::map<std::string_view, Category> categories;
    for (const analysis::RangeStats& range : ranges) {
      categories[range.path] = range.category;
    }
    const std::vector<bool> kept = widest();
    std::vector<FlameBox> boxes;
    std::vector<std::size_t> waiting{0};
    while (!waiting.empty()) {
      const Node& node = nodes_[waiting.back()];
      waiting.pop_back();
      if (node.depth >= 0) {
        boxes.push_back({node.label.kind, std::string(node.label.name), node.depth, node.gpu_ns,
                         categories[node.label.path]});
      }
      std::vector<std::size_t> children;
      for (const auto& [key, child] : node.children) {
        if (kept[child]) {
          children.push_back(child);
        }
      }
      sort_by_width(children);
      waiting.insert(waiting.end(), children.rbegin(), children.rend());
    }
    return boxes;
  }

 private:
  using Key = std::pair<std::string_view, std::string_view>;

  struct Node {
    Label label;
    int depth = -1;
    std::int64_t gpu_ns = 0;
    std::map<Key, std::size_t> children;
  };

  void sort_by_width(std::vector<std::size_t>& indices) const {
    std::ranges::stable_sort(indices, std::greater{},
                             [this](std::size_t index) { return nodes_[index].gpu_ns; });
  }

  // A box is made after its parent and is no wider, so its parent is among them too.
  [[nodiscard]] std::vector<bool> widest() const {
    std::vector<std::size_t> indices;
    for (std::size_t index = 1; index < nodes_.size(); ++index) {
      indices.push_back(index);
    }
    sort_by_width(indices);
    indices.resize(std::min(indices.size(), kMostBoxes));
    std::vector<bool> kept(nodes_.size());
    for (const std::size_t index : indices) {
      kept[index] = true;
    }
    return kept;
  }

  // The first is the root, which is no box.
  std::vector<Node> nodes_ = std::vector<Node>(1);
};

}  // namespace

std::vector<FlameBox> flame_of(const Report& report) {
  std::vector<const CallSite*> sites;
  for (const CallSite& site : report.result.call_sites) {
    if (site.gpu_total_ns > 0) {
      sites.push_back(&site);
    }
  }
  std::ranges::sort(sites, [](const CallSite* one, const CallSite* other) {
    return std::tie(other->gpu_total_ns, one->range, one->op) <
           std::tie(one->gpu_total_ns, other->range, other->op);
  });
  Labeller labeller(report.result.stacks, report.symbols);
  FlameTree tree;
  for (const CallSite* site : sites) {
    tree.add(labeller.labels_of(*site), site->gpu_total_ns);
  }
  return tree.boxes(report.result.ranges);
}

void fold(const std::vector<CallSite>& sites, const Stacks& stacks, const Symbols& symbols,
          const std::function<void(std::string_view)>& write) {
  Labeller labeller(stacks, symbols);
  std::map<std::string, std::int64_t> weights;
  for (const CallSite& site : sites) {
    if (site.gpu_total_ns <= 0) {
      continue;
    }
    std::string path;
    for (const Label& label : labeller.labels_of(site)) {
      std::string name = printable(label.name);
      std::ranges::replace(name, ';', ':');
      path.append(path.empty() ? "" : ";").append(name);
    }
    analysis::add_to(weights[path], site.gpu_total_ns);
  }
  for (const auto& [path, weight] : weights) {
    write(path + ' ' + std::to_string(weight) + '\n');
  }
}

}  // namespace nccltap::report
