// Any bytes, through the journal reader, into both exporters.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#include "exporters/process_files.h"
#include "journal/block_builder.h"
#include "journal/reader.h"
#include "model/comm_aliases.h"
#include "tests/unit/support/files.h"

namespace nccltap {
namespace {

// The same blocks with sound headers, since a changed record would never get past its checksum.
std::string with_mended_blocks(std::string_view bytes) {
  std::string mended = journal::file_header();
  bytes.remove_prefix(std::min(bytes.size(), journal::kFileHeaderSize));
  for (journal::BlockHeader header; bytes.size() >= sizeof header;) {
    std::memcpy(&header, bytes.data(), sizeof header);
    const std::string_view payload =
        bytes.substr(sizeof header, header.length % journal::kMaxPayload);
    journal::append_block(mended, header.kind, payload);
    bytes.remove_prefix(sizeof header + payload.size());
  }
  return mended;
}

void read_and_export(std::string_view bytes) {
  static const test::TempFolder folder;
  test::write_file(folder / "input.tap", bytes);
  try {
    journal::Reader reader(folder / "input.tap");
    const Process& process = reader.process();
    const std::int64_t issued = reader.call_count() + process.dropped;
    write_process_csv(reader, "/dev/null");
    write_process_trace(reader, "/dev/null");

    const HostSamples sampled = reader.samples();
    for (const HostSamples::Sample& sample : sampled.samples) {
      static_cast<void>(sampled.frames_at(sample.node));
    }

    CommAliases aliases;
    aliases.learn_from(process);
    for (const Communicator& comm : process.communicators) {
      static_cast<void>(aliases.canonical(comm.id));
    }
    static_cast<void>(stem_of(process) + folder_of(process));

    reader.keep_newest(reader.call_count() / 2);
    while (reader.next() != nullptr) {
    }
    if (reader.call_count() + process.dropped != issued) {
      std::abort();
    }
  } catch (const InputError&) {
    // A refusal is a right answer.
  }
}

}  // namespace
}  // namespace nccltap

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const std::string mended = nccltap::with_mended_blocks(bytes);
  nccltap::read_and_export(mended);
  // Every other input also goes in raw, for the search that follows damage.
  if (size % 2 == 0 && mended != bytes) {
    nccltap::read_and_export(bytes);
  }
  return 0;
}
