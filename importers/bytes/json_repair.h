#pragma once

#include <cstddef>
#include <string>

namespace nccltap::importers {

// PyTorch copies Python's function names into a trace unchecked. So inside strings this replaces
// control characters, stray backslashes and broken UTF-8, and escapes bare quotes in the value of a
// `name`. Some builds leave out the value of an empty description, which becomes 0.
class JsonRepair {
 public:
  // Returns how much of the text is done. Unless it is the last, the rest must begin the next.
  [[nodiscard]] std::size_t mend(std::string& text, bool is_last);

 private:
  bool in_string_ = false;
};

}  // namespace nccltap::importers
