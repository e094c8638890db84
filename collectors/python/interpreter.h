#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "collectors/python/copied_memory.h"
#include "collectors/python/layout.h"
#include "collectors/writer/fact_queue.h"

namespace nccltap::python {

// The CPython in this process. The few functions of its that are called only read a variable, and
// need no GIL.
class Interpreter {
 public:
  using FindSymbol = void* (*)(const char* name);

  // Null in a program without Python, and for a build that is not known, which a fact then names.
  [[nodiscard]] static std::unique_ptr<Interpreter> find(FindSymbol find_symbol,
                                                         FactQueue& fact_queue);
  Interpreter(const Layout& layout, FindSymbol find_symbol);

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] Address code_type() const { return code_type_; }
  [[nodiscard]] bool is_shutting_down() const { return is_finalizing_() != 0; }

  // These are 0 for none. A thread is the address of its state.
  [[nodiscard]] Address this_thread() const { return is_shutting_down() ? 0 : this_thread_(); }
  [[nodiscard]] Address own_top_frame(Address thread) const;
  // The oldest first, which is the main thread.
  [[nodiscard]] std::vector<Address> threads(CopiedMemory& memory) const;

 private:
  const Layout& layout_;
  Address code_type_;
  int (*is_finalizing_)();
  Address (*this_thread_)();
  Address (*main_interpreter_)();
  Address (*newest_thread_)(Address interpreter);
};

}  // namespace nccltap::python
