#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "model/numbers.h"

namespace nccltap::analysis {

struct Options {
  // Some process may still be writing its file. Otherwise the record is all that there will be.
  bool is_running = false;
  // In a running job, an operation unfinished for longer than this is a hang.
  std::int64_t stall_ns = 30 * kSecond;
  // 0 means all cores. Different sources are read at once, but each by one thread at a time.
  int threads = 0;
  // Given the part done, from 0 to 1, on the calling thread. May be empty.
  std::function<void(double)> progress;
  // If set, analyse() leaves its working memory here: a program that ends next need not free it.
  std::shared_ptr<const void>* leftovers = nullptr;
};

}  // namespace nccltap::analysis
