#pragma once

#include <string_view>

#include "collectors/config.h"

// Lines on stderr. They never wait for it, and never raise SIGPIPE.
namespace nccltap::log {

void set_level(LogLevel level);

// Something that the user chose or should know.
void warn(std::string_view message) noexcept;
// Something went wrong. One fault brings others, so only a process's first is a warning.
void fault(std::string_view message) noexcept;
void info(std::string_view message) noexcept;
void debug(std::string_view message) noexcept;

}  // namespace nccltap::log
