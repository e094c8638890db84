#pragma once

#include <cstdint>
#include <optional>

#include "collectors/gpu/anchor_fit.h"
#include "collectors/gpu/driver.h"
#include "collectors/host_clock.h"

namespace nccltap {

// Places one context's events on the host clock. For the timer, with that context current.
class ContextClock {
 public:
  ContextClock(const gpu::Driver& driver, const HostClock& host) : driver_(driver), host_(host) {}

  [[nodiscard]] bool is_due(std::int64_t now) const { return now >= due_; }

  // Until it has one good anchor, or it is plain that this GPU gives none.
  [[nodiscard]] bool is_starting() const { return tries_to_start_ > 0; }
  [[nodiscard]] bool is_blocked() const { return candidate_unfired_.has_value(); }

  // Records an anchor on a private stream. It may share a hardware queue with a waiting kernel, so
  // this looks for it only briefly, and again the next time. Returns the driver's error, if any.
  [[nodiscard]] gpu::Result renew();

  // Of a timed event that has fired.
  [[nodiscard]] std::optional<Estimate> place(gpu::Event event) const;

 private:
  struct Anchor {
    gpu::Event event = nullptr;
    AnchorFit fit;
  };

  [[nodiscard]] gpu::Result prepare();
  [[nodiscard]] gpu::Result look_for_candidate();
  void consider(Estimate bracket);

  const gpu::Driver& driver_;
  const HostClock& host_;
  gpu::Stream stream_ = nullptr;
  int records_on_stream_ = 0;
  // The one before serves launches that the timer comes to only after a long pause.
  Anchor previous_;
  Anchor current_;
  gpu::Event candidate_ = nullptr;
  // While it is in flight: when it had surely not fired.
  std::optional<std::int64_t> candidate_unfired_;
  std::int64_t due_ = 0;
  std::int64_t interval_ = 0;
  int tries_to_start_ = 12;
};

}  // namespace nccltap
