#pragma once

namespace nccltap::cli {

// Otherwise each thread asks the kernel again for every few pages that it comes to need.
void grow_heap_in_large_steps();

// They make the analysis of a large job a tenth faster. glibc can be told to ask for them only as a
// program starts, so this starts it again. Returns if that is done, needless or impossible.
void restart_with_huge_pages(char* const* arguments);

}  // namespace nccltap::cli
