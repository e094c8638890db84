# Alerts on the metrics of `nccltap watch --prometheus`. docs/watch.md describes them.
groups:
  - name: nccltap
    rules:
      # A text file outlives its watch, so the job's alerts hold only while it is fresh.
      - record: nccltap:watch_is_fresh
        expr: time() - nccltap_watch_timestamp_seconds < 300

      # The watch has already waited for the stall time, and for every rank's file.
      - alert: NcclJobHung
        expr: nccltap_hang == 1 and on (instance, dir) nccltap:watch_is_fresh
        labels:
          severity: critical
        annotations:
          summary: The job in {{ $labels.dir }} hangs.
          description: Run `nccltap report {{ $labels.dir }}` for the verdict.

      - alert: NcclRankHangsJob
        expr: nccltap_rank_at_fault == 1 and on (instance, dir) nccltap:watch_is_fresh
        labels:
          severity: critical
        annotations:
          summary: Rank {{ $labels.rank }} hangs the job in {{ $labels.dir }} ({{ $labels.cause }}).

      - alert: NcclHostAtFault
        expr: nccltap_exclude_host == 1 and on (instance, dir) nccltap:watch_is_fresh
        labels:
          severity: critical
        annotations:
          summary: Drain {{ $labels.host }}, whose GPU or port stopped the job in {{ $labels.dir }}.

      - alert: NcclRanksSilent
        expr: >
          nccltap_ranks{state="silent"} > 0
          and on (instance, dir) nccltap_ranks{state="alive"} > 0
          and on (instance, dir) nccltap:watch_is_fresh
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Ranks of the job in {{ $labels.dir }} have no heartbeat: {{ $value }}."

      - alert: NcclRankIsWaitedFor
        expr: >
          nccltap_rank_caused_wait_ratio > 0.2
          and on (instance, dir) nccltap_job_state{state="running"} == 1
          and on (instance, dir) nccltap:watch_is_fresh
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            The job in {{ $labels.dir }} spends {{ $value | humanizePercentage }} of its time
            waiting for rank {{ $labels.rank }} on {{ $labels.host }}.
          description: Run `nccltap report {{ $labels.dir }}` to see whether it is a straggler.

      - alert: NcclCallsFail
        expr: increase(nccltap_errors_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: NCCL returns errors to the job in {{ $labels.dir }}.

      - alert: NccltapWatchStopped
        expr: nccltap_watch_running == 1 unless on (instance, dir) nccltap:watch_is_fresh
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The watch of {{ $labels.dir }} was killed or is stuck.
