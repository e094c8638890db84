# For `promtool test rules`.
rule_files: [../../examples/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: A job that goes wrong in every way, beside one that is well
    interval: 1m
    input_series:
      - {series: 'nccltap_watch_timestamp_seconds{dir="/bad"}', values: 0+60x30}
      - {series: 'nccltap_watch_running{dir="/bad"}', values: 1x30}
      - {series: 'nccltap_hang{dir="/bad"}', values: 0x19 1x10}
      - series: nccltap_rank_at_fault{dir="/bad", rank="3", cause="died"}
        values: _x20 1x10
      - series: nccltap_exclude_host{dir="/bad", host="n1", action="exclude_hosts"}
        values: _x20 1x10
      - {series: 'nccltap_job_state{dir="/bad", state="running"}', values: 1x19 0x10}
      - {series: 'nccltap_ranks{dir="/bad", state="alive"}', values: 4x19 3x10}
      - {series: 'nccltap_ranks{dir="/bad", state="silent"}', values: 0x19 1x10}
      - {series: 'nccltap_errors_total{dir="/bad"}', values: 0x9 2x20}
      - {series: 'nccltap_rank_caused_wait_ratio{dir="/bad", rank="3", host="n1"}', values: 0.4x30}

      - {series: 'nccltap_watch_timestamp_seconds{dir="/well"}', values: 0+60x30}
      - {series: 'nccltap_watch_running{dir="/well"}', values: 1x30}
      - {series: 'nccltap_hang{dir="/well"}', values: 0x30}
      - {series: 'nccltap_job_state{dir="/well", state="running"}', values: 1x19 0x10}
      # It is suspended in the end.
      - {series: 'nccltap_ranks{dir="/well", state="alive"}', values: 4x19 0x10}
      - {series: 'nccltap_ranks{dir="/well", state="silent"}', values: 0x19 4x10}
      - {series: 'nccltap_errors_total{dir="/well"}', values: 0x30}
      - series: nccltap_rank_caused_wait_ratio{dir="/well", rank="0", host="n2"}
        values: 0.5x5 0.02x24
    alert_rule_test:
      - {eval_time: 19m, alertname: NcclJobHung}
      - eval_time: 20m
        alertname: NcclJobHung
        exp_alerts:
          - exp_labels: {dir: /bad, severity: critical}
            exp_annotations:
              summary: The job in /bad hangs.
              description: Run `nccltap report /bad` for the verdict.
      - eval_time: 20m
        alertname: NcclRankHangsJob
        exp_alerts:
          - exp_labels: {dir: /bad, rank: "3", cause: died, severity: critical}
            exp_annotations: {summary: Rank 3 hangs the job in /bad (died).}
      - {eval_time: 19m, alertname: NcclHostAtFault}
      - eval_time: 20m
        alertname: NcclHostAtFault
        exp_alerts:
          - exp_labels: {dir: /bad, host: n1, action: exclude_hosts, severity: critical}
            exp_annotations: {summary: "Drain n1, whose GPU or port stopped the job in /bad."}
      - {eval_time: 21m, alertname: NcclRanksSilent}
      - eval_time: 25m
        alertname: NcclRanksSilent
        exp_alerts:
          - exp_labels: {dir: /bad, state: silent, severity: warning}
            exp_annotations: {summary: "Ranks of the job in /bad have no heartbeat: 1."}
      - eval_time: 16m
        alertname: NcclRankIsWaitedFor
        exp_alerts:
          - exp_labels: {dir: /bad, rank: "3", host: n1, severity: warning}
            exp_annotations:
              summary: The job in /bad spends 40% of its time waiting for rank 3 on n1.
              description: Run `nccltap report /bad` to see whether it is a straggler.
      - {eval_time: 25m, alertname: NcclRankIsWaitedFor}
      - eval_time: 11m
        alertname: NcclCallsFail
        exp_alerts:
          - exp_labels: {dir: /bad, severity: warning}
            exp_annotations: {summary: NCCL returns errors to the job in /bad.}
      - {eval_time: 20m, alertname: NcclCallsFail}
      - {eval_time: 30m, alertname: NccltapWatchStopped}

  - name: Files that outlive their watches
    interval: 1m
    input_series:
      - {series: 'nccltap_watch_timestamp_seconds{dir="/ended"}', values: 0x10}
      - {series: 'nccltap_watch_running{dir="/ended"}', values: 0x10}
      - {series: 'nccltap_hang{dir="/ended"}', values: 1x10}
      - {series: 'nccltap_watch_timestamp_seconds{dir="/killed"}', values: 0x10}
      - {series: 'nccltap_watch_running{dir="/killed"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: NcclJobHung}
      - eval_time: 10m
        alertname: NccltapWatchStopped
        exp_alerts:
          - exp_labels: {dir: /killed, severity: warning}
            exp_annotations: {summary: The watch of /killed was killed or is stuck.}
