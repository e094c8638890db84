#pragma once

namespace gpusim {

// The one T of a library. It is never destroyed: exit handlers and static destructors call CUDA.
template <typename T>
T& immortal() {
  static auto* const instance = new T;
  return *instance;
}

}  // namespace gpusim
