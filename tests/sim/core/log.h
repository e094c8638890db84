// The file that says what really happened. A thread of its own writes it.
#pragma once

#include <string>

#include "core/json_line.h"

namespace gpusim {

bool logging();
void log(const JsonLine& line);

// Says that an operation or a count has changed, and will have to be written.
void log_changed();

// Writes everything so far, and returns the file's path. Call it without the lock.
const std::string& flush_log();

void reset_log_after_fork();

}  // namespace gpusim
