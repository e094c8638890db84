-- A row for each rank's part in an operation. It waits from its arrival to the last rank's, and the
-- rest is transfer. Both are of the whole launch: multiply by `share` before summing.
WITH aligned AS (
  SELECT part.*, line.error_ns, line.circle_error_ns,
    CAST(round(line.offset_ns + line.drift * (part.start_ns - line.time_ns)) AS BIGINT) AS shift_ns
  FROM arrivals AS part
  JOIN clock_choices AS line ON line.circle = part.circle AND line.clock = part.clock
  WHERE part.start_ns >= line.from_ns AND part.start_ns < line.until_ns
),

with_first_end AS (
  SELECT *,
    end_ns + shift_ns AS ended,
    first_value(end_ns + shift_ns + uncertainty_ns) OVER (
      PARTITION BY circle, kind, sender, replay, seq ORDER BY end_ns + shift_ns, comm_rank
    ) AS first_ended
  FROM aligned
),

-- A thread that was descheduled after NCCL had launched seems to arrive after its peers have ended.
corrected AS (
  SELECT *,
    shift_ns + CASE
      WHEN needs_everyone AND arrival_ns + shift_ns - uncertainty_ns - first_ended > circle_error_ns
        THEN start_ns
      ELSE arrival_ns
    END AS arrived
  FROM with_first_end
),

compared AS (
  SELECT *,
    count(*) OVER latest_first AS present,
    max(ended - arrived) OVER latest_first AS longest_ns,
    circle_error_ns + max(uncertainty_ns) OVER latest_first
      + first_value(uncertainty_ns) OVER latest_first AS doubt_ns,
    first_value(rank) OVER latest_first AS latest_rank,
    first_value(arrived) OVER latest_first AS last_arrived,
    (first_value(arrived - uncertainty_ns) OVER latest_first)
      - nth_value(arrived + uncertainty_ns, 2) OVER latest_first AS lead_ns,
    CASE
      WHEN first_value(clock) OVER latest_first = nth_value(clock, 2) OVER latest_first THEN 0
      ELSE first_value(error_ns) OVER latest_first + nth_value(error_ns, 2) OVER latest_first
    END AS lead_error_ns
  FROM corrected
  WINDOW latest_first AS (
    PARTITION BY circle, kind, sender, replay, seq ORDER BY arrived DESC, comm_rank
    ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
  )
),

-- A root or a sender may end before the last rank arrives, and has waited only for those that came
-- until then. A copy of its row, sorted by its end among the arrivals, finds the latest of them.
probed AS (
  SELECT *,
    NOT needs_everyone AND ended < last_arrived AS left_early,
    max(arrived) OVER (
      PARTITION BY circle, kind, sender, replay, seq
      ORDER BY CASE WHEN is_copy THEN ended ELSE arrived END
    ) AS arrived_until_then
  FROM compared
  JOIN (VALUES (false), (true)) AS copies (is_copy)
    ON NOT is_copy OR (NOT needs_everyone AND ended < last_arrived)
  WHERE present = members AND doubt_ns <= longest_ns / 2
),

divided AS (
  SELECT *, CASE WHEN left_early THEN arrived_until_then ELSE least(last_arrived, ended) END AS met
  FROM probed
  WHERE is_copy = left_early
)

SELECT comm, kind, op, seq, nullif(replay, 0) AS replay, bytes, step, rank, host, pid, id,
  calls, share, first_use, leads,
  arrived AS arrival_ns,
  met - arrived AS wait_ns,
  CASE WHEN has_duration THEN ended - met END AS transfer_ns,
  CASE WHEN lead_ns > lead_error_ns THEN latest_rank END AS last_rank
FROM divided
