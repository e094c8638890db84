// The driver API: PTX modules. Kernels compute nothing, but one that spins on the timer takes its
// time.
#include <algorithm>
#include <cstring>
#include <string>

#include "core/handles.h"
#include "core/immortal.h"
#include "core/kernels.h"
#include "driver/driver_call.h"

using namespace gpusim;

namespace {

struct Module {
  ContextPtr context;
  std::string ptx;
};

struct Function {
  std::shared_ptr<Module> module;
  bool spins_for_its_argument = false;
};

template <typename T>
std::shared_ptr<T> find(void* handle) {
  std::shared_ptr<T> object = immortal<HandleTable<T>>().find(handle);
  if (!object)
    violate("invalid_handle", Status::invalid_handle);
  return object;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

void* load_module(const void* image) {
  mark_blocking();
  require(image != nullptr);
  const ContextPtr context = current_context();
  check_usable(*context);
  const std::string_view ptx = static_cast<const char*>(image);
  for (const char* directive : {".version", ".target", ".entry"})
    require(contains(ptx, directive), Status::invalid_ptx);
  return immortal<HandleTable<Module>>().add(
      std::make_shared<Module>(Module{context, std::string(ptx)}));
}

// The text from the entry's parameter list up to the next entry.
std::string_view find_entry(std::string_view ptx, std::string_view name) {
  constexpr std::string_view kEntry = ".entry";
  constexpr std::string_view kSpace = " \t\r\n";
  for (std::size_t at = ptx.find(kEntry); at != std::string_view::npos; at = ptx.find(kEntry)) {
    ptx.remove_prefix(at + kEntry.size());
    ptx.remove_prefix(std::min(ptx.find_first_not_of(kSpace), ptx.size()));
    if (ptx.substr(0, ptx.find_first_of("({ \t\r\n")) == name)
      return ptx.substr(name.size(), ptx.find(kEntry) - name.size());
  }
  fail(Status::not_found);
}

// One 64-bit parameter, and a body that loads it, reads the timer, compares and branches.
bool is_timer_loop(std::string_view entry) {
  const std::string_view parameters = entry.substr(0, entry.find(')'));
  const bool takes_one_word = contains(parameters, "64") && !contains(parameters, ",");
  return takes_one_word && contains(entry, "ld.param") && contains(entry, "%globaltimer") &&
         contains(entry, "setp") && contains(entry, "bra");
}

Time length_of(const Function& function, void** arguments) {
  if (!function.spins_for_its_argument)
    return settings().kernel_length;
  require(arguments != nullptr);
  std::uint64_t nanoseconds = 0;
  std::memcpy(&nanoseconds, arguments[0], sizeof nanoseconds);
  // The kernel counts on the GPU's clock.
  const double length = static_cast<double>(nanoseconds) / (1 + settings().drift_ppm * 1e-6);
  return length < static_cast<double>(kNever) ? static_cast<Time>(length) : kNever;
}

}  // namespace

extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return driver_call(GPUSIM_ENTRY, [&] { store(module, load_module(image)); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned /*option_count*/,
                            CUjit_option* /*options*/, void** /*values*/) {
  return driver_call(GPUSIM_ENTRY, [&] { store(module, load_module(image)); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return driver_call(GPUSIM_ENTRY, [&] {
    const std::shared_ptr<Module> found = find<Module>(module);
    check_usable(*found->context);
    require(name != nullptr);
    const Function made{found, is_timer_loop(find_entry(found->ptx, name))};
    store(function, immortal<HandleTable<Function>>().add(std::make_shared<Function>(made)));
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return driver_call(GPUSIM_ENTRY, [&] {
    const std::shared_ptr<Module> found = find<Module>(module);
    check_usable(*found->context);
    wait_for_context(found->context);
    immortal<HandleTable<Function>>().remove_if(
        [&](const Function& function) { return function.module == found; });
    immortal<HandleTable<Module>>().remove(module);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z,
                        unsigned /*shared_bytes*/, CUstream stream, void** arguments,
                        void** /*extra*/) {
  return driver_call(GPUSIM_ENTRY, [&] {
    require(std::min({grid_x, grid_y, grid_z, block_x, block_y, block_z}) > 0);
    const std::shared_ptr<Function> found = find<Function>(function);
    const StreamPtr target = driver_stream(stream);
    if (found->module->context != target->context)
      violate("kernel_of_another_context", Status::invalid_handle);
    launch_kernel(target, length_of(*found, arguments));
  });
}

}  // extern "C"
