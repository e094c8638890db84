#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "collectors/python/frame_walk.h"
#include "collectors/python/interpreter.h"
#include "model/program_facts.h"

namespace nccltap::python {

struct Function {
  CodeFile code;
  // A hash of its name and path.
  std::uint64_t key = 0;
};

struct Line {
  std::shared_ptr<const Function> function;
  std::uint32_t number = 0;
};

// Innermost first.
using Stack = std::vector<Line>;

[[nodiscard]] std::uint64_t key_of(const Stack& stack);
[[nodiscard]] bool waits_for_autograd(const Stack& stack);
// False for the main thread too.
[[nodiscard]] bool was_started_by_python(const Stack& stack);
// Leaves out the middle of a very deep one, and marks the place.
void abridge(Stack& stack);

// Reads any thread's stack by name, while that thread runs. For one thread at a time.
class StackReader {
 public:
  // A code object that was read less than `trusted_ns` ago is taken to be the same still.
  StackReader(Interpreter& interpreter, std::int64_t trusted_ns)
      : interpreter_(interpreter), trusted_ns_(trusted_ns) {}

  // False if the frames changed under the reading, or are gone. The stack is then empty.
  bool read(Address thread, std::int64_t now, Stack& stack);
  [[nodiscard]] std::vector<Address> threads();

 private:
  struct Code {
    std::int64_t read_at = 0;
    // Null if it is no code object.
    std::shared_ptr<const Function> function;
    std::int64_t first_line = 0;
    std::string line_table;
    // Offsets: before the first a frame is not yet a call, and the second is beyond the bytecode.
    std::int64_t first_traceable = 0;
    std::int64_t end = 0;
    // The latest answer, since a table is read from its start.
    std::optional<std::int64_t> offset;
    std::uint32_t line = 0;
  };

  // Of the function, and of its file.
  using Names = std::pair<std::string, std::string>;

  [[nodiscard]] std::optional<Names> read_names(Address code);
  [[nodiscard]] Code& code_at(Address address, std::int64_t now);
  [[nodiscard]] Code read_code(Address address, std::int64_t now);
  [[nodiscard]] std::string read_text(Address text);

  Interpreter& interpreter_;
  std::int64_t trusted_ns_;
  std::vector<std::pair<Address, std::int64_t>> frames_;
  std::unordered_map<Address, Code> codes_;
  CopiedMemory memory_;
};

}  // namespace nccltap::python
