// rocTX with a profiler behind it, which prints each range.
#include <atomic>
#include <cinttypes>
#include <cstdio>

namespace {

thread_local int depth = 0;
std::atomic<std::uint64_t> last_range{0};

}  // namespace

extern "C" {

int roctxRangePushA(const char* text) {
  std::fprintf(stderr, "roctx push %s\n", text);
  return depth++;
}

int roctxRangePop() {
  std::fprintf(stderr, "roctx pop\n");
  return depth == 0 ? -1 : --depth;
}

std::uint64_t roctxRangeStartA(const char* text) {
  const std::uint64_t range = ++last_range;
  std::fprintf(stderr, "roctx start %" PRIu64 " %s\n", range, text);
  return range;
}

void roctxRangeStop(std::uint64_t range) {
  std::fprintf(stderr, "roctx stop %" PRIu64 "\n", range);
}

}  // extern "C"
