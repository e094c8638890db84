#include "tests/importers/fuzz/harness.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz(nccltap::importers::test::Reader::pickle, data, size);
  return 0;
}
