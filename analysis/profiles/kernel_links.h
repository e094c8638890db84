#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/profiles/launch_log.h"
#include "analysis/profiles/profile_clock.h"
#include "model/profile.h"

// The ways to tell which of our launches a profile's NCCL kernel belongs to.
namespace nccltap::analysis {

// `profile`: with no record of ours, the profile's own range around the launch names the operation.
enum class Join : std::uint8_t { none, payload, time, order, profile };

// Each way links only kernels that are still free. Clocks convert the profile's times to ours.
class KernelLinks {
 public:
  struct Link {
    Join how = Join::none;
    std::size_t launch = 0;
  };

  KernelLinks(const Profile& profile, const LaunchLog& log);

  // One for each NCCL kernel.
  [[nodiscard]] const std::vector<Link>& links() const { return links_; }
  [[nodiscard]] std::size_t count() const { return count_; }
  void clear();

  // It was launched inside a range of ours.
  void link_by_payload(const ProfileClock& clock);
  // It was launched while one of our calls was in NCCL.
  void link_by_call_time(const ProfileClock& clock);
  // It ended when only one of our launches did.
  void link_by_gpu_time(const ProfileClock& clock);
  // Its neighbours on its stream are linked, and leave it one place.
  void link_by_neighbours(const ProfileClock& clock);
  // It was replayed with as many others as only one graph has launches.
  void link_by_graph(const ProfileClock& clock);
  // There are exactly as many kernels as launches.
  void link_by_count();

  // From the linked kernels' ends, or their launches. Nothing where we have no such times.
  [[nodiscard]] std::optional<ProfileClock> fit_gpu_clock() const;
  [[nodiscard]] std::optional<ProfileClock> fit_host_clock() const;

 private:
  using Indices = std::vector<std::size_t>;

  [[nodiscard]] bool is_free(std::size_t kernel) const { return links_[kernel].how == Join::none; }
  [[nodiscard]] bool is_possible(std::size_t kernel, std::size_t launch,
                                 const ProfileClock& clock) const;
  void link(std::size_t kernel, std::size_t launch, Join how);
  void link_to_call(std::size_t kernel, std::size_t call, Join how, const ProfileClock& clock);
  [[nodiscard]] std::optional<std::size_t> call_around(const ThreadSpan& launch,
                                                       const Indices& calls, bool knows_thread,
                                                       std::int64_t tolerance_ns) const;
  [[nodiscard]] std::optional<std::size_t> launch_ending_with(std::size_t kernel,
                                                              const Indices& by_end,
                                                              const ProfileClock& clock) const;
  void fill_gap(std::span<const std::size_t> kernels, std::optional<std::size_t> launch_before,
                std::optional<std::size_t> launch_after, const Indices& stream,
                const ProfileClock& clock);

  const Profile& profile_;
  const std::vector<NcclKernel>& kernels_;
  const LaunchLog& log_;
  std::vector<Link> links_;
  std::vector<bool> taken_;
  std::size_t count_ = 0;
};

}  // namespace nccltap::analysis
