#pragma once

#include "core/callers.h"
#include "nccl/task.h"

namespace gpusim::nccl {

// The body of every call that moves data: checks the task, and adds it to the thread's group.
// `more_checks` rejects what only one function can get wrong. Call this without the lock.
Result enqueue_task(Entry entry, Handle* handle, Task task,
                    const std::function<void()>& more_checks = {});

}  // namespace gpusim::nccl
