#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

#include "model/row.h"

namespace nccltap::test {

class ListedRows final : public RowSource {
 public:
  [[nodiscard]] const Process& process() const override { return owner; }
  [[nodiscard]] const Row* next() override {
    return next_ < rows.size() ? &rows[next_++] : nullptr;
  }
  void rewind() override { next_ = 0; }

  Process owner;
  std::vector<Row> rows;

 private:
  std::size_t next_ = 0;
};

struct AwkwardName {
  std::string_view given;
  // After any quoting is undone.
  std::string_view in_json;
  std::string_view in_csv;
};

inline constexpr std::array kAwkwardNames{
    AwkwardName{"a\"b\\", "a\"b\\", "a\"b\\"}, AwkwardName{"a,b;c", "a,b;c", "a,b;c"},
    AwkwardName{"a\r\nb\n\x01", "a\r\nb\n\x01", "a\r\nb\n\x01"},
    AwkwardName{"größe 🙂", "größe 🙂", "größe 🙂"},
    // A stray byte, an overlong form, a surrogate, a code above U+10FFFF, and a cut character.
    AwkwardName{"\xff", "\uFFFD", "\uFFFD"},
    AwkwardName{"\xc0\xaf", "\uFFFD\uFFFD", "\uFFFD\uFFFD"},
    AwkwardName{"\xed\xa0\x80", "\uFFFD\uFFFD\uFFFD", "\uFFFD\uFFFD\uFFFD"},
    AwkwardName{"\xf4\x90\x80\x80", "\uFFFD\uFFFD\uFFFD\uFFFD", "\uFFFD\uFFFD\uFFFD\uFFFD"},
    AwkwardName{"x\xe2\x82", "x\uFFFD\uFFFD", "x\uFFFD\uFFFD"},
    AwkwardName{{"x\0y", 3}, "x\uFFFDy", "x\uFFFDy"},
    AwkwardName{"=SUM(1,2)", "=SUM(1,2)", "'=SUM(1,2)"}, AwkwardName{"+1", "+1", "'+1"},
    AwkwardName{"-1", "-1", "'-1"}, AwkwardName{"@x", "@x", "'@x"},
    AwkwardName{"'=x", "'=x", "''=x"}, AwkwardName{"'x-y", "'x-y", "'x-y"}};

}  // namespace nccltap::test
