#include "importers/bytes/pickle.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "importers/limits.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

using Value = PlainData::Value;

// The names are those of Python's pickletools.
enum class Opcode : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  pop = '0',
  pop_mark = '1',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  short_binunicode = 0x8c,
  binunicode8 = 0x8d,
  binbytes8 = 0x8e,
  empty_set = 0x8f,
  additems = 0x90,
  frozenset = 0x91,
  memoize = 0x94,
  frame = 0x95,
};

struct NamedOpcode {
  std::uint8_t code;
  std::string_view name;
};

constexpr auto kRunsCode = std::to_array<NamedOpcode>({
    {'c', "GLOBAL"},
    {0x93, "STACK_GLOBAL"},
    {'R', "REDUCE"},
    {'b', "BUILD"},
    {'i', "INST"},
    {'o', "OBJ"},
    {0x81, "NEWOBJ"},
    {0x92, "NEWOBJ_EX"},
    {0x82, "EXT1"},
    {0x83, "EXT2"},
    {0x84, "EXT4"},
    {'P', "PERSID"},
    {'Q', "BINPERSID"},
});

class Unpickler {
 public:
  Unpickler(std::string_view bytes, const std::filesystem::path& file)
      : bytes_(bytes), data_(file) {}

  PlainData read() && {
    for (Opcode opcode = next_opcode(); opcode != Opcode::stop; opcode = next_opcode()) {
      if (!push_scalar(opcode) && !build_container(opcode) && !keep_books(opcode)) {
        refuse_opcode(static_cast<std::uint8_t>(opcode));
      }
    }
    data_.root = top();
    return std::move(data_);
  }

 private:
  bool push_scalar(Opcode opcode) {
    switch (opcode) {
      case Opcode::none:
        return push({});
      case Opcode::newtrue:
        return push(std::int64_t{1});
      case Opcode::newfalse:
        return push(std::int64_t{0});
      case Opcode::binint1:
        return push(static_cast<std::int64_t>(take_unsigned(1)));
      case Opcode::binint2:
        return push(static_cast<std::int64_t>(take_unsigned(2)));
      case Opcode::binint:
        return push(take_signed(4));
      case Opcode::long1:
        return push(take_signed(take_unsigned(1)));
      case Opcode::binfloat:
        return push(std::bit_cast<double>(__builtin_bswap64(take_unsigned(8))));
      case Opcode::short_binunicode:
      case Opcode::short_binstring:
      case Opcode::short_binbytes:
        return push(data_.add_text(take(take_unsigned(1))));
      case Opcode::binunicode:
      case Opcode::binstring:
      case Opcode::binbytes:
        return push(data_.add_text(take(take_unsigned(4))));
      case Opcode::binunicode8:
      case Opcode::binbytes8:
        return push(data_.add_text(take(take_unsigned(8))));
      default:
        return false;
    }
  }

  bool build_container(Opcode opcode) {
    switch (opcode) {
      case Opcode::empty_dict:
        return push(data_.add_dictionary());
      case Opcode::empty_list:
      case Opcode::empty_tuple:
      case Opcode::empty_set:
        return push_tuple(0);
      case Opcode::tuple1:
        return push_tuple(1);
      case Opcode::tuple2:
        return push_tuple(2);
      case Opcode::tuple3:
        return push_tuple(3);
      case Opcode::tuple:
      case Opcode::frozenset:
        return push_tuple(pop_mark());
      case Opcode::append:
        return extend(1);
      case Opcode::setitem:
        return extend(2);
      case Opcode::appends:
      case Opcode::setitems:
      case Opcode::additems:
        return extend(pop_mark());
      default:
        return false;
    }
  }

  bool keep_books(Opcode opcode) {
    switch (opcode) {
      case Opcode::proto:
        return !take(1).empty();
      case Opcode::frame:
        return !take(8).empty();
      case Opcode::mark:
        return push_mark();
      case Opcode::pop:
        return drop(1);
      case Opcode::pop_mark:
        return drop(pop_mark());
      case Opcode::memoize:
        return remember(memo_.size());
      case Opcode::binput:
        return remember(take_unsigned(1));
      case Opcode::long_binput:
        return remember(take_unsigned(4));
      case Opcode::binget:
        return recall(take_unsigned(1));
      case Opcode::long_binget:
        return recall(take_unsigned(4));
      default:
        return false;
    }
  }

  Opcode next_opcode() {
    opcode_offset_ = offset_;
    return static_cast<Opcode>(take_unsigned(1));
  }

  std::string_view take(std::uint64_t count) {
    if (count > bytes_.size() - offset_) {
      refuse("the pickle ends too early: the file was cut short");
    }
    return bytes_.substr(std::exchange(offset_, offset_ + count), count);
  }

  std::uint64_t take_unsigned(std::size_t count) {
    std::uint64_t value = 0;
    int shift = 0;
    for (const char byte : take(count)) {
      value |= std::uint64_t{static_cast<unsigned char>(byte)} << std::exchange(shift, shift + 8);
    }
    return value;
  }

  // No field that we read is wider than 64 bits.
  Value take_signed(std::size_t count) {
    if (count == 0) {
      return std::int64_t{0};
    }
    if (count > sizeof(std::int64_t)) {
      take(count);
      return {};
    }
    const std::size_t unused_bits = 64 - (8 * count);
    return static_cast<std::int64_t>(take_unsigned(count) << unused_bits) >> unused_bits;
  }

  bool push(Value value) {
    data_.count_values(1);
    stack_.push_back(value);
    return true;
  }

  std::span<const Value> topmost(std::size_t count) {
    if (count > stack_.size() - (marks_.empty() ? 0 : marks_.back())) {
      refuse("the pickle is damaged: an instruction lacks its operands");
    }
    return std::span(stack_).last(count);
  }

  Value top() { return topmost(1).front(); }

  bool drop(std::size_t count) {
    stack_.resize(stack_.size() - topmost(count).size());
    return true;
  }

  bool push_tuple(std::size_t count) {
    const PlainData::List tuple = data_.add_list();
    data_.append(tuple, topmost(count));
    return drop(count) && push(tuple);
  }

  bool extend(std::size_t count) {
    const std::span<const Value> operands = topmost(count + 1);
    if (!data_.append(operands.front(), operands.subspan(1))) {
      refuse("the pickle is damaged: it adds to something that is no list or dictionary");
    }
    return drop(count);
  }

  bool push_mark() {
    if (marks_.size() == limit::kNesting) {
      refuse("the pickle is nested more than " + std::to_string(limit::kNesting) + " deep");
    }
    marks_.push_back(stack_.size());
    return true;
  }

  // Gives the number of values above it.
  std::size_t pop_mark() {
    if (marks_.empty()) {
      refuse("the pickle is damaged: an instruction lacks its MARK");
    }
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  // Picklers number what they remember in order, so a far larger number is damage.
  bool remember(std::uint64_t number) {
    if (number > memo_.size() + 1) {
      refuse("the pickle is damaged: its memo is numbered out of order");
    }
    const Value value = top();
    if (number >= memo_.size()) {
      data_.count_values(1);
      memo_.resize(number + 1);
    }
    memo_[number] = value;
    return true;
  }

  bool recall(std::uint64_t number) {
    if (number >= memo_.size()) {
      refuse("the pickle is damaged: it refers to a value that it never stored");
    }
    return push(memo_[number]);
  }

  [[noreturn]] void refuse_opcode(std::uint8_t code) const {
    const auto* const named = std::ranges::find(kRunsCode, code, &NamedOpcode::code);
    if (named != kRunsCode.end()) {
      refuse("the pickle uses " + std::string(named->name) +
             ", which would run code; only plain data is read, and a dump holds nothing else");
    }
    refuse("the pickle is damaged or is not plain data: unknown instruction 0x" + to_hex(code));
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    importers::refuse(data_.file(), "byte " + std::to_string(opcode_offset_) + ": " + cause);
  }

  std::string_view bytes_;
  std::size_t offset_ = 0;
  std::size_t opcode_offset_ = 0;
  PlainData data_;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;
  std::vector<Value> memo_;
};

}  // namespace

bool is_pickle(std::string_view head) {
  return head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
}

PlainData read_pickle(std::string_view bytes, const std::filesystem::path& file) {
  return Unpickler(bytes, file).read();
}

}  // namespace nccltap::importers
