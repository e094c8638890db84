// Gives each rank the host name that GPUSIM_HOSTS has for it.
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>

#include "loader/next.h"
#include "loader/per_rank.h"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" int uname(utsname* names) noexcept {
  static const auto next = GPUSIM_NEXT(uname);
  const int result = next(names);
  const std::string_view host = gpusim::value_for_this_rank("GPUSIM_HOSTS");
  if (result == 0 && !host.empty())
    names->nodename[host.copy(names->nodename, sizeof names->nodename - 1)] = '\0';
  return result;
}

extern "C" int gethostname(char* name, size_t capacity) noexcept {
  utsname names{};
  if (uname(&names) != 0)
    return -1;
  const std::string_view host = names.nodename;
  const std::size_t copied = host.copy(name, capacity);
  if (copied == capacity) {
    errno = ENAMETOOLONG;
    return -1;
  }
  name[copied] = '\0';
  return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
