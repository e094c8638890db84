#include "core/clock.h"

#include <dlfcn.h>

#include <cmath>
#include <ctime>
#include <vector>

#include "core/immortal.h"
#include "core/settings.h"
#include "loader/host_clock.h"

namespace gpusim {
namespace {

constexpr Time kSecond = 1'000'000'000;

// The GPU's timer is unrelated to the host's clocks, as on real hardware.
constexpr std::int64_t kGpuEpoch = 1'500'000'000 * kSecond;

// Asks the C library itself, to get past the loader's shifted clock_gettime.
Time read_true_clock(clockid_t clock) {
  static const auto read = reinterpret_cast<decltype(&clock_gettime)>(
      dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "clock_gettime"));
  timespec time{};
  read(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

Time measure_unix_offset() {
  Time narrowest = kNever;
  Time offset = 0;
  for (int attempt = 0; attempt < 16; ++attempt) {
    const Time before = now();
    const Time unix_now = read_true_clock(CLOCK_REALTIME);
    const Time width = now() - before;
    if (width < narrowest) {
      narrowest = width;
      offset = unix_now - before - width / 2;
    }
  }
  return offset;
}

// A stretch of true time with no skip and one rate of drift.
struct Era {
  Time from;
  Time skipped;
  std::int64_t gpu_at_start;
  double ppm;
};

struct Clocks {
  Time unix_offset = measure_unix_offset();
  std::vector<Era> eras{{now(), 0, kGpuEpoch, settings().drift_ppm}};
};

const Era& era_of(Time time) {
  const std::vector<Era>& eras = immortal<Clocks>().eras;
  std::size_t index = eras.size() - 1;
  while (index > 0 && eras[index].from > time)
    --index;
  return eras[index];
}

Time with_drift(Time length, double ppm) {
  return length + std::llround(static_cast<double>(length) * ppm * 1e-6);
}

void begin_era(Time skip, double ppm) {
  const Time skipped = immortal<Clocks>().eras.back().skipped + skip;
  const Time from = now();
  immortal<Clocks>().eras.push_back({from, skipped, gpu_time(from) + with_drift(skip, ppm), ppm});
}

// Looked up at load time, since dlsym under our lock could deadlock with another thread's dlopen.
const auto kLoaderSkew =
    reinterpret_cast<decltype(&gpusim_host_skew)>(dlsym(RTLD_DEFAULT, "gpusim_host_skew"));
const auto kLoaderSkip =
    reinterpret_cast<decltype(&gpusim_host_skip)>(dlsym(RTLD_DEFAULT, "gpusim_host_skip"));

[[gnu::constructor]] void find_true_clock() {
  now();
  dlerror();  // The job must not see an error from our lookups.
}

}  // namespace

Time now() {
  return read_true_clock(CLOCK_MONOTONIC);
}

void sleep_for(Time length) {
  if (length <= 0)
    return;
  timespec left{length / kSecond, length % kSecond};
  while (nanosleep(&left, &left) != 0) {
  }
}

void spin_for(Time length) {
  if (length <= 0)
    return;
  const Time end = later_by(now(), length);
  while (now() < end) {
  }
}

std::int64_t unix_time(Time time) {
  return time + immortal<Clocks>().unix_offset + era_of(time).skipped + host_skew();
}

std::int64_t gpu_time(Time time) {
  const Era& era = era_of(time);
  return era.gpu_at_start + with_drift(time - era.from, era.ppm);
}

std::int64_t host_skew() {
  return kLoaderSkew ? kLoaderSkew() : 0;
}

void set_drift(double ppm) {
  begin_era(0, ppm);
}

void skip_time(Time length) {
  if (!kLoaderSkip)
    refuse("skipping time needs libgpusim_loader.so in LD_PRELOAD");
  begin_era(length, immortal<Clocks>().eras.back().ppm);
  kLoaderSkip(length);
}

}  // namespace gpusim
