#pragma once

#include <string>

namespace nccltap::shim {

// Takes NAME=VALUE. Safe while other threads read the environment.
void add_to_environment(const std::string& definition);

}  // namespace nccltap::shim
