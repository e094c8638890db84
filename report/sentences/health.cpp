#include "report/sentences/health.h"

#include <algorithm>
#include <cstdlib>

#include "analysis/health/meaning.h"
#include "model/numbers.h"
#include "report/sentences/vendor_terms.h"
#include "report/sentences/wording.h"
#include "report/table.h"

namespace nccltap::report {
namespace {

using analysis::Culprit;
using analysis::Finding;
using analysis::HealthEvidence;
using analysis::health::Meaning;
using analysis::health::meaning_of;

std::string slowdown_name(Sign sign) {
  return sign == Sign::thermal_slowdown ? "thermal slowdown" : "hardware slowdown";
}

std::string xid_text(const HealthEvidence& evidence) {
  const std::string title(analysis::health::title_of_xid(evidence.part));
  return "Xid " + evidence.part + (title.empty() ? "" : " (" + title + ')');
}

std::string_view counted_noun(Sign sign) {
  switch (sign) {
    case Sign::ecc_errors:
      return "uncorrected ECC error";
    case Sign::nvlink_errors:
      return "NVLink error";
    case Sign::pcie_replays:
      return "PCIe replay";
    case Sign::port_timeouts:
      return "time-out";
    default:
      return "retransmission";
  }
}

std::string throttling_text(const HealthEvidence& evidence, const Finding* finding) {
  const auto [share, clock, peers] = evidence.throttling.value_or(analysis::Throttling{});
  const bool is_whole_run = finding == nullptr || !finding->time_ns;
  return "ran " + (clock ? "at " + grouped_digits(*clock) + " MHz " : "") + "in " +
         slowdown_name(evidence.sign) + " for " + percent_text(share) +
         (is_whole_run ? " of the run" : " of that time") +
         (peers ? "; its peers at " + grouped_digits(*peers) : "");
}

// " 400 ms earlier", beside the moment at which a failure began.
std::string when_text(const HealthEvidence& evidence, const Finding* finding) {
  if (finding == nullptr || !is_failure(*finding) || !finding->time_ns || !evidence.time_ns) {
    return "";
  }
  const std::int64_t lead = *finding->time_ns - *evidence.time_ns;
  // Sensors lag by about this much, so it may well have come first.
  if (lead < 0 && lead > -2 * kSecond) {
    return " at that time";
  }
  const std::string length = duration_text(static_cast<double>(std::abs(lead)));
  return lead >= 0 ? ' ' + length + " earlier" : ", which was seen " + length + " after this began";
}

std::string deed_text(const HealthEvidence& evidence, const Finding* finding) {
  const std::string when = when_text(evidence, finding);
  switch (evidence.sign) {
    case Sign::gpu_lost:
      return "fell off the bus" + when;
    case Sign::needs_reset:
      return "asked for a reset" + when;
    case Sign::xid:
      return "reported " + xid_text(evidence) + when;
    case Sign::cuda_error:
      return "failed with " + evidence.part;
    case Sign::thermal_slowdown:
    case Sign::hardware_slowdown:
      return throttling_text(evidence, finding);
    case Sign::port_down:
      return "went down" +
             (evidence.count > 1 ? ' ' + count_text(evidence.count, "time") +
                                       (when.starts_with(' ') ? ", first" : "")
                                 : "") +
             when + (evidence.recovered_ns ? ", and came back" : "");
    default:
      return "counted " + grouped_digits(evidence.count) + ' ' +
             std::string(counted_noun(evidence.sign)) + (evidence.count == 1 ? "" : "s") +
             (evidence.sign == Sign::ecc_errors ? when : "");
  }
}

std::string suspect_part_text(const HealthEvidence& evidence) {
  if (is_of_port(evidence.sign)) {
    return "that port, its cable and its switch port";
  }
  return evidence.throttling ? "that GPU's cooling and power supply" : "that GPU";
}

bool is_of_fabric(const HealthEvidence& evidence) {
  return is_of_port(evidence.sign) || evidence.sign == Sign::nvlink_errors;
}

}  // namespace

std::string sign_text(const HealthEvidence& evidence) {
  switch (evidence.sign) {
    case Sign::gpu_lost:
      return "Fell off the bus";
    case Sign::needs_reset:
      return "Needs a reset";
    case Sign::xid:
      return xid_text(evidence);
    case Sign::cuda_error:
      return evidence.part;
    case Sign::thermal_slowdown:
    case Sign::hardware_slowdown:
      return capitalised(throttling_text(evidence, nullptr));
    case Sign::port_down:
      return evidence.recovered_ns ? "Went down, and came back" : "Went down";
    default:
      return capitalised(std::string(counted_noun(evidence.sign))) + 's';
  }
}

std::string sentence_of(const HealthEvidence& evidence, const Finding* finding) {
  std::string text =
      evidence.rank ? "Rank " + std::to_string(*evidence.rank) + "'s GPU" : "Port " + evidence.part;
  text += (evidence.host.empty() ? " " : " on " + evidence.host + ' ') +
          deed_text(evidence, finding) + '.';
  if (evidence.others > 0) {
    text +=
        ' ' + count_text(evidence.others, evidence.rank ? "other GPU" : "other port") +
        " showed the same" +
        (evidence.hosts > 1 ? ", on " + count_text(evidence.hosts, "host") + " in all" : " there");
    if (evidence.culprit == Culprit::shared) {
      text += is_of_fabric(evidence) ? ", which points at the fabric"
                                     : ", which points at something that they share";
    }
    text += '.';
  }
  return text;
}

std::size_t telling_evidence_of(const Finding& finding) {
  constexpr std::size_t kMost = 3;
  const auto is_aside = [](const HealthEvidence& evidence) {
    return evidence.culprit == Culprit::nobody && meaning_of(evidence) > Meaning::gpu_error;
  };
  const auto telling = std::ranges::find_if(finding.health, is_aside) - finding.health.begin();
  return std::min(static_cast<std::size_t>(telling), kMost);
}

std::string health_advice_of(const Finding& finding) {
  if (finding.health.empty()) {
    return "";
  }
  const HealthEvidence& first = finding.health.front();
  const VendorTerms& terms = terms_of(finding.vendor);
  switch (first.culprit) {
    case Culprit::host:
      return "Run the job without " + list_text(finding.exclude_hosts) + ", and have " +
             suspect_part_text(first) + " checked.";
    case Culprit::program:
      return "That is the program's own fault, such as an index out of range, and not the "
             "machine's. Run with " +
             terms.blocking_launches + " to find the kernel.";
    case Culprit::shared:
      return is_of_fabric(first)
                 ? "Leaving out a host will not help: check the switches that those hosts share."
                 : "Leaving out a host will not help: check what those hosts share, such as their "
                   "driver, switches, cooling and power.";
    case Culprit::nobody:
      break;
  }
  return "";
}

}  // namespace nccltap::report
