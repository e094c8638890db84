#pragma once

#include <string>
#include <vector>

namespace nccltap {

using Words = std::vector<std::string>;

}  // namespace nccltap
