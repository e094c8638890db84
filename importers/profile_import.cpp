#include "importers/profile_import.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "importers/bytes/byte_stream.h"
#include "importers/import.h"
#include "importers/kineto/processes.h"
#include "importers/nsight/export.h"
#include "importers/profile_builder.h"
#include "importers/siblings.h"

namespace nccltap::importers {
namespace {

constexpr std::string_view kSqliteMagic = "SQLite format 3";
constexpr std::string_view kReportMagic = "NVIDIA Tegra Profiler Report";

class KinetoReader {
 public:
  Profile finish(const TraceHeader& header) && {
    Profile profile = std::move(builder_).finish(header.base_ns);
    profile.host = header.host;
    profile.pid = pid_;
    profile.rank = header.rank;
    profile.origin_ns = header.base_ns + first_ns_.value_or(0);
    return profile;
  }

  void add(const TraceEvent& event) {
    const std::int64_t start_ns = event.start_ns.value_or(0);
    const ThreadSpan span{event.thread.value_or(0), start_ns,
                          start_ns + event.duration_ns.value_or(0)};
    // CUPTI gives 0 for what it could not time.
    if (span.end_ns == 0) {
      return;
    }
    first_ns_ = std::min(first_ns_.value_or(start_ns), start_ns);
    if (event.is_kernel()) {
      const ProfiledKernel kernel{.start_ns = span.start_ns,
                                  .end_ns = span.end_ns,
                                  .stream = event.stream.value_or(span.thread),
                                  .device = static_cast<int>(event.device.value_or(0))};
      builder_.add_kernel(event.name, kernel,
                          {.correlation = event.correlation, .collective = event.notes.name});
    } else if (event.is_on_gpu()) {
      // Copies, and the GPU's duplicates of annotations.
    } else if (event.is_launch()) {
      builder_.add_launch(event.name, span, event.correlation.value_or(0));
      pid_ = event.pid;
    } else if (!event.notes.name.empty()) {
      builder_.add_collective(event.notes.name, span);
    } else {
      builder_.add_annotation(event.name, span);
    }
  }

 private:
  ProfileBuilder builder_;
  std::optional<std::int64_t> pid_;
  std::optional<std::int64_t> first_ns_;
};

}  // namespace

std::optional<ProfileFormat> recognise_profile(const std::filesystem::path& file) {
  const Content content = open_content(file);
  const std::string head = read_up_to(*content.bytes, kReportMagic.size());
  if (!head.starts_with(kSqliteMagic) && head != kReportMagic) {
    return recognise(file) == Format::kineto ? std::optional(ProfileFormat::kineto) : std::nullopt;
  }
  if (!content.verbatim) {
    refuse(file, "is packed: unpack it first");
  }
  return head == kReportMagic ? ProfileFormat::nsight_report : ProfileFormat::nsight_export;
}

std::vector<Profile> read_profiles(const std::filesystem::path& file,
                                   const std::filesystem::path& original) {
  const bool is_kineto = recognise_profile(file) == ProfileFormat::kineto;
  std::vector<Profile> profiles;
  if (is_kineto) {
    std::vector<KinetoReader> readers;
    const std::vector<TraceHeader> headers = read_trace_processes(file, readers);
    for (std::size_t index = 0; index < readers.size(); ++index) {
      profiles.push_back(std::move(readers[index]).finish(headers[index]));
    }
  } else {
    profiles = read_nsight_export(file);
  }
  const bool has_opaque_graphs = std::ranges::any_of(profiles, &Profile::has_opaque_graphs);
  std::erase_if(profiles, [](const Profile& profile) {
    return profile.nccl_kernels.empty() && profile.ranges.empty();
  });
  if (profiles.empty()) {
    const std::string remedy = is_kineto ? "ProfilerActivity.CUDA" : "--trace=cuda,nvtx";
    refuse(original, "has no NCCL kernel. Profile a time in which the job communicates, with " +
                         (has_opaque_graphs ? "--cuda-graph-trace=node" : remedy));
  }
  for (Profile& profile : profiles) {
    profile.file = original;
    if (!profile.rank && profiles.size() == 1) {
      profile.rank = rank_named_in(original);
    }
  }
  return profiles;
}

}  // namespace nccltap::importers
