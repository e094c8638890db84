#include "exporters/otlp/export.h"

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "exporters/otlp/sender.h"
#include "exporters/otlp/spans.h"
#include "model/hash.h"

namespace nccltap {
namespace {

// gRPC servers refuse more than 4 MiB. The span that crosses this line still fits.
constexpr std::size_t kFullBatchBytes = std::size_t{3} << 20;

// Our own communicator ids differ from job to job. Those made from other tools' files do not, and
// two such runs must not share their traces.
std::uint64_t salt_of(const analysis::Run& run) {
  const bool is_ours = run.sources.front()->process().find_fact(fact::kVersion).has_value();
  return hash_combine(hash_bytes(run.job), is_ours ? 0 : run.start_ns.value_or(0));
}

using BatchTaker = std::function<void(const std::string& batch, std::size_t spans)>;

void for_each_batch(const PlacedRows& rows, otlp::Encoding encoding, const BatchTaker& take) {
  const analysis::Layout& layout = rows.layout();
  const std::size_t most_spans = sending::spans_per_batch();
  const otlp::Attributes from_user = sending::resource_from_user();
  std::vector<otlp::Attributes> resources;
  resources.reserve(layout.ranks.size());
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    resources.push_back(otlp::resource_of(layout.process_of(rank), layout.ranks[rank].global,
                                          layout.gpu_fact_of(rank, fact::kGpu), from_user));
  }

  otlp::Batch batch(encoding);
  const auto flush = [&] {
    if (const std::size_t spans = batch.spans(); spans > 0) {
      take(batch.take(), spans);
    }
  };
  const std::uint64_t salt = salt_of(rows.run());
  rows.visit([&](int rank, const Row& row, const Placement& placement) {
    batch.add(resources[rank], otlp::span_of(layout.process_of(rank), row, placement, salt));
    if (batch.spans() >= most_spans || batch.bytes() >= kFullBatchBytes) {
      flush();
    }
  });
  flush();
}

}  // namespace

otlp::Encoding encoding_of_file(const std::filesystem::path& name) {
  const std::filesystem::path suffix = name.extension();
  const bool is_binary = suffix == ".pb" || suffix == ".binpb" || suffix == ".bin";
  return is_binary ? otlp::Encoding::protobuf : otlp::Encoding::json;
}

void write_otlp(const PlacedRows& rows, otlp::Encoding encoding, OutputFile& file) {
  for_each_batch(rows, encoding, [&](const std::string& batch, std::size_t /*spans*/) {
    file.write(batch);
    if (encoding == otlp::Encoding::json) {
      file.write('\n');
    }
  });
}

void send_otlp(const PlacedRows& rows, sending::CollectorAddress endpoint) {
  const bool is_json = endpoint.protocol == sending::Protocol::http_json;
  sending::Sender sender(std::move(endpoint));
  for_each_batch(
      rows, is_json ? otlp::Encoding::json : otlp::Encoding::protobuf,
      [&sender](const std::string& batch, std::size_t spans) { sender.send(batch, spans); });
  sender.finish();
}

}  // namespace nccltap
