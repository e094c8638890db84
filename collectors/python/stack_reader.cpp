#include "collectors/python/stack_reader.h"

#include <algorithm>
#include <limits>

#include "collectors/python/line_table.h"
#include "model/hash.h"
#include "model/utf8.h"

namespace nccltap::python {
namespace {

// With these, a stack or a function fits in one record.
constexpr std::ptrdiff_t kInnermostKept = 100;
constexpr std::ptrdiff_t kOutermostKept = 50;
constexpr std::size_t kLongestText = 500;

constexpr std::size_t kLongestLineTable = 1 << 20;
constexpr std::size_t kMostCodes = 2048;

// Immortal objects have counts near 2^32, and from 3.14 on, flags in the top 16 bits.
bool is_count(std::uint64_t references) {
  return static_cast<std::uint32_t>(references) != 0 &&
         static_cast<std::uint16_t>(references >> 32) == 0;
}

std::shared_ptr<const Function> function_named(std::string name, std::string path) {
  std::ranges::replace(name, ' ', '_');
  const std::uint64_t key = hash_combine(hash_bytes(name), hash_bytes(path));
  return std::make_shared<Function>(
      Function{{.path = std::move(path), .python_function = name.empty() ? "?" : name}, key});
}

}  // namespace

std::uint64_t key_of(const Stack& stack) {
  std::uint64_t key = 0;
  for (const auto& [function, number] : stack) {
    key = hash_combine(key ^ function->key, number);
  }
  return key;
}

// PyTorch's own functions, and those such as Megatron's that call its engine themselves.
bool waits_for_autograd(const Stack& stack) {
  if (stack.empty()) {
    return false;
  }
  const std::string_view name = stack.front().function->code.python_function;
  return name.ends_with("backward") || name == "grad";
}

bool was_started_by_python(const Stack& stack) {
  return !stack.empty() && stack.back().function->code.python_function == "_bootstrap";
}

void abridge(Stack& stack) {
  if (std::ssize(stack) > kInnermostKept + 1 + kOutermostKept) {
    stack[kInnermostKept] = {function_named(std::string(kFramesLeftOut), "")};
    stack.erase(stack.begin() + kInnermostKept + 1, stack.end() - kOutermostKept);
  }
}

bool StackReader::read(Address thread, std::int64_t now, Stack& stack) {
  const Layout& layout = interpreter_.layout();
  stack.clear();
  frames_.clear();
  memory_.refresh();
  auto top = memory_.get<Address>(thread + layout.top_frame);
  if (layout.top_in_cframe != kAbsent) {
    top = memory_.get<Address>(top + layout.top_in_cframe);
  }
  // All frames first, so that they have little time to change.
  walk_frames(layout, memory_, top,
              [this](Address code, std::int64_t offset) { frames_.emplace_back(code, offset); });
  if (memory_.has_failed()) {
    return false;
  }
  if (codes_.size() > kMostCodes) {
    codes_.clear();
  }
  for (const auto& [address, offset] : frames_) {
    Code& code = code_at(address, now);
    // A frame that has not begun stands one instruction before its first.
    if (code.function == nullptr || offset < -2 || offset >= code.end) {
      codes_.erase(address);
      stack.clear();
      return false;
    }
    if (std::exchange(code.offset, offset) != offset) {
      const std::int64_t line = code.first_line + lines_to(offset, code.line_table, layout.minor);
      code.line = static_cast<std::uint32_t>(std::max<std::int64_t>(line, 0));
    }
    if (offset >= code.first_traceable) {
      stack.push_back({code.function, code.line});
    }
  }
  return true;
}

std::vector<Address> StackReader::threads() {
  memory_.refresh();
  return interpreter_.threads(memory_);
}

StackReader::Code& StackReader::code_at(Address address, std::int64_t now) {
  const auto [found, is_new] = codes_.try_emplace(address);
  if (is_new || now - found->second.read_at > trusted_ns_) {
    found->second = read_code(address, now);
  }
  return found->second;
}

StackReader::Code StackReader::read_code(Address address, std::int64_t now) {
  const Layout& layout = interpreter_.layout();
  Code code{.read_at = now, .end = std::numeric_limits<std::int64_t>::max()};
  const std::optional<Names> names = read_names(address);
  if (!names) {
    return code;
  }
  code.first_line = memory_.get<std::int32_t>(address + layout.first_line);
  if (layout.has_inline_bytecode()) {
    code.first_traceable =
        std::int64_t{2} * memory_.get<std::int32_t>(address + layout.first_traceable);
    code.end = std::int64_t{2} * memory_.get<std::int32_t>(address + kObjectLength);
  }
  const Characters table = bytes_of(memory_, memory_.get<Address>(address + layout.line_table));
  code.line_table.resize(std::min(table.count, kLongestLineTable));
  memory_.copy(table.start, code.line_table);
  // Had the code object been freed meanwhile, its strings might have become values of the job's.
  if (!memory_.has_failed() && read_names(address) == names) {
    code.function = function_named(names->first, names->second);
  }
  return code;
}

std::optional<StackReader::Names> StackReader::read_names(Address code) {
  const Layout& layout = interpreter_.layout();
  memory_.refresh();
  // A freed object keeps its type, but has no references, or a link of the allocator's there.
  const auto references = memory_.get<std::uint64_t>(code + kReferences);
  if (memory_.get<Address>(code + kObjectType) != interpreter_.code_type() ||
      !is_count(references)) {
    return std::nullopt;
  }
  Names names{read_text(memory_.get<Address>(code + layout.name)),
              read_text(memory_.get<Address>(code + layout.file))};
  return memory_.has_failed() ? std::nullopt : std::optional(std::move(names));
}

// The end of a long one, which is where a path has its file.
std::string StackReader::read_text(Address text) {
  const auto [start, count, width] = characters_of(interpreter_.layout(), memory_, text);
  const std::size_t kept = width <= sizeof(char32_t) ? std::min(count, kLongestText) : 0;
  std::string bytes;
  for (std::size_t index = count - kept; index < count; ++index) {
    char32_t character = 0;
    memory_.copy(start + (index * width), {reinterpret_cast<char*>(&character), width});
    append_utf8(bytes, character);
  }
  return bytes;
}

}  // namespace nccltap::python
