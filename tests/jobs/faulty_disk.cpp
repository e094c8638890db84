// While a file named `stall` or `full` is in $FAULTY_DISK, writes to files below its folder `out`
// wait, or fail with ENOSPC. Each one that does leaves a file named `struck` there.
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

using Path = std::array<char, PATH_MAX>;

Path in_folder(const char* name) {
  Path path{};
  std::snprintf(path.data(), path.size(), "%s/%s", std::getenv("FAULTY_DISK"), name);
  return path;
}

bool strikes(const char* fault) {
  const bool is_on = access(in_folder(fault).data(), F_OK) == 0;
  if (is_on) {
    close(open(in_folder("struck").data(), O_CREAT | O_WRONLY | O_CLOEXEC, 0666));
  }
  return is_on;
}

bool is_on_disk(int descriptor) {
  Path link{};
  Path target{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
  const Path disk = in_folder("out/");
  return readlink(link.data(), target.data(), target.size() - 1) > 0 &&
         std::strncmp(target.data(), disk.data(), std::strlen(disk.data())) == 0;
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" ssize_t write(int descriptor, const void* bytes, size_t size) {
  if (is_on_disk(descriptor)) {
    while (strikes("stall")) {
      usleep(10'000);
    }
    if (strikes("full")) {
      errno = ENOSPC;
      return -1;
    }
  }
  return syscall(SYS_write, descriptor, bytes, size);
}
