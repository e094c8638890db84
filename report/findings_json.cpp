#include "report/findings_json.h"

#include "report/costs_json.h"
#include "report/sentences/findings.h"
#include "report/sentences/health.h"
#include "report/whereabouts_json.h"

namespace nccltap::report {
namespace {

Json party_json(const analysis::Party& party, const Report& report) {
  return {{"role", role_of(party)},
          {"ranks", party.ranks},
          {"detail", or_null(detail_of(party))},
          {"calls_before", calls_before(party)},
          {"whereabouts", whereabouts_json(party.whereabouts, report)}};
}

}  // namespace

Json comm_json(std::optional<CommId> id) {
  return id ? Json(name_of_comm(*id)) : Json();
}

Json health_json(const analysis::HealthEvidence& evidence, const analysis::Finding* finding) {
  const auto [share, clock, peers] = evidence.throttling.value_or(analysis::Throttling{});
  Json json{{"sign", name_of(evidence.sign)},
            {"part", or_null(evidence.part)},
            {"host", or_null(evidence.host)},
            {"rank", or_null(evidence.rank)},
            {"device", or_null(evidence.device)},
            {"gpu_uuid", or_null(evidence.gpu_uuid)},
            {"gpu_bus_id", or_null(evidence.gpu_bus_id)},
            {"count", evidence.throttling ? Json() : Json(evidence.count)},
            {"time_ns", or_null(evidence.time_ns)},
            {"recovered_ns", or_null(evidence.recovered_ns)},
            {"share", evidence.throttling ? Json(share) : Json()},
            {"clock_mhz", or_null(clock)},
            {"text", sentence_of(evidence, finding)}};
  if (finding != nullptr) {
    json.update({{"peers_clock_mhz", or_null(peers)},
                 {"culprit", name_of(evidence.culprit)},
                 {"others", evidence.others},
                 {"hosts", evidence.hosts}});
  }
  return json;
}

Json finding_json(const analysis::Finding& finding, const Report& report) {
  Json measures = Json::object();
  for (const analysis::Measure& measure : finding.measures) {
    measures[measure.name] = measure.value;
  }
  return {{"kind", name_of(finding.kind)},
          {"ranks", finding.ranks},
          {"comm", comm_json(finding.comm)},
          {"seq", or_null(finding.seq)},
          {"watchdog_seq", or_null(finding.watchdog_seq)},
          {"summary", summary_of(finding)},
          {"advice", or_null(advice_of(finding))},
          {"action", name_of(finding.action)},
          {"exclude_hosts", finding.exclude_hosts},
          {"cost_ns", cost_ns_json(finding.cost)},
          {"cost_share", cost_share_json(finding.cost)},
          {"cost_bound", cost_bound_json(finding)},
          {"cause", name_of(finding.cause)},
          {"hosts", finding.hosts},
          {"op", or_null(finding.op)},
          {"time_ns", or_null(finding.time_ns)},
          {"parties", list_json(finding.parties,
                                [&](const auto& party) { return party_json(party, report); })},
          {"health",
           list_json(finding.health, [&](const auto& one) { return health_json(one, &finding); })},
          {"measures", measures},
          {"cycle", finding.cycle}};
}

}  // namespace nccltap::report
