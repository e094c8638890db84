#include "collectors/python/interpreter.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "collectors/python/frame_walk.h"
#include "model/process.h"

namespace nccltap::python {
namespace {

constexpr std::size_t kMostThreads = 4096;

template <typename Function>
void bind_function(Function*& function, Interpreter::FindSymbol find_symbol, const char* name) {
  function = reinterpret_cast<Function*>(find_symbol(name));
}

// Free-threaded builds and those that trace references have longer headers on all objects, and
// forks of CPython have fields of their own in code objects.
bool has_usual_objects(const Layout& layout, Address code_type) {
  constexpr std::string_view kName("code\0", 5);
  CopiedMemory memory;
  std::string name(kName.size(), ' ');
  memory.copy(memory.get<Address>(code_type + kTypeName), name);
  return name == kName && memory.get<Address>(code_type + kTypeSize) == layout.code_size;
}

// Layouts still change in alphas and betas.
const Layout* layout_of(std::string_view release) {
  const auto* const layout = std::ranges::find_if(kLayouts, [&](const Layout& one) {
    return release.starts_with("3." + std::to_string(one.minor) + '.');
  });
  const bool is_final = release.find_first_of("ab") == std::string_view::npos;
  return layout != kLayouts.end() && is_final ? layout : nullptr;
}

}  // namespace

Interpreter::Interpreter(const Layout& layout, FindSymbol find_symbol)
    : layout_(layout), code_type_(reinterpret_cast<Address>(find_symbol("PyCode_Type"))) {
  bind_function(is_finalizing_, find_symbol,
                layout.minor < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing");
  bind_function(this_thread_, find_symbol, "PyGILState_GetThisThreadState");
  bind_function(main_interpreter_, find_symbol, "PyInterpreterState_Main");
  bind_function(newest_thread_, find_symbol, "PyInterpreterState_ThreadHead");
}

std::unique_ptr<Interpreter> Interpreter::find(FindSymbol find_symbol, FactQueue& fact_queue) {
  const auto leave_alone = [&](std::string_view why) {
    fact_queue.note(fact::kPythonUnread, why);
    return nullptr;
  };
  const char* (*get_version)() = nullptr;
  bind_function(get_version, find_symbol, "Py_GetVersion");
  if (get_version == nullptr) {
    return find_symbol("PyPy_GetVersion") != nullptr ? leave_alone("PyPy") : nullptr;
  }
  const std::string_view version = get_version();
  const std::string release(version.substr(0, version.find(' ')));
  const Layout* const layout = layout_of(release);
  if (layout == nullptr) {
    return leave_alone("Python " + release);
  }
  auto found = std::make_unique<Interpreter>(*layout, find_symbol);
  if (!MemoryFile::works()) {
    return leave_alone("Python " + release + " in a process that may not read /proc/self/mem");
  }
  if (found->is_finalizing_ == nullptr || found->this_thread_ == nullptr ||
      found->main_interpreter_ == nullptr || found->newest_thread_ == nullptr ||
      !has_usual_objects(*layout, found->code_type_)) {
    return leave_alone("a free-threaded or modified build of Python " + release);
  }
  fact_queue.note(fact::kPythonVersion, release);
  return found;
}

// Shutdown frees the states of daemon threads while they run, though not their frames. So what was
// read from a state holds only if shutdown had not begun afterwards.
Address Interpreter::own_top_frame(Address thread) const {
  const auto follow = [this](Address holder, Address field) -> Address {
    const Address target = holder != 0 ? OwnMemory().get<Address>(holder + field) : 0;
    std::atomic_thread_fence(std::memory_order_acquire);
    return is_shutting_down() ? 0 : target;
  };
  const Address top = follow(thread, layout_.top_frame);
  return layout_.top_in_cframe == kAbsent ? top : follow(top, layout_.top_in_cframe);
}

std::vector<Address> Interpreter::threads(CopiedMemory& memory) const {
  // Before 3.11 the main interpreter is freed at shutdown, so its own function is not safe.
  constexpr Address kOldNewestThread = 8;
  const Address main = main_interpreter_();
  std::vector<Address> threads;
  if (main == 0) {
    return threads;
  }
  for (Address thread = layout_.minor < 11 ? memory.get<Address>(main + kOldNewestThread)
                                           : newest_thread_(main);
       thread != 0 && threads.size() < kMostThreads;
       thread = memory.get<Address>(thread + kOlderThread)) {
    threads.push_back(thread);
  }
  std::ranges::reverse(threads);
  return threads;
}

}  // namespace nccltap::python
