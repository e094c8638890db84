#include "collectors/python/frame_tree.h"

#include <cstdint>
#include <memory>
#include <string>

#include "catch_compat.h"
#include "model/hash.h"

namespace nccltap::test {
namespace {

python::Line line_in(std::uint64_t function, std::uint64_t line) {
  const CodeFile code{.path = "/opt/venv/site-packages/package/module.py",
                      .python_function = "f" + std::to_string(function)};
  return {std::make_shared<python::Function>(python::Function{code, function + 1}),
          static_cast<std::uint32_t>(line)};
}

TEST_CASE("stacks that are all new take no more bytes than they are allowed") {
  constexpr std::int64_t kAllowed = 100'000;
  std::string bytes;
  const auto records = std::make_unique<journal::BlockBuilder>(journal::BlockKind::facts, bytes);
  python::FrameTree tree(*records);
  std::int64_t bytes_left = kAllowed;
  const journal::Field of_main = tree.add({line_in(0, 1)}, bytes_left);
  journal::Field last = 0;
  for (std::uint64_t sample = 0; sample < 5000; ++sample) {
    python::Stack stack;
    for (std::uint64_t depth = 0; depth < 30; ++depth) {
      const std::uint64_t draw = hash_combine(sample, depth);
      stack.push_back(line_in(1 + (draw % 1000), (draw >> 32) % 3000));
    }
    stack.push_back(line_in(0, 1));
    last = tree.add(stack, bytes_left);
  }
  records->seal();
  CHECK(bytes.size() > kAllowed / 2);
  CHECK(bytes.size() <= kAllowed);
  CHECK(last == of_main);
}

}  // namespace
}  // namespace nccltap::test
