-- A row for each rank's part in an operation. It waits from its arrival to the last rank's, and the
-- rest is transfer. Both are of the whole launch: multiply by `share` before summing. `rest_ns` is
-- the transfer even where `error_ns` is too large for it to be given.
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
    circle_error_ns + CASE
      WHEN kind = 'p2p' THEN sum(uncertainty_ns) OVER latest_first
      ELSE max(uncertainty_ns) OVER latest_first + first_value(uncertainty_ns) OVER latest_first
    END AS doubt_ns,
    (max(CASE WHEN op = 'Recv' THEN arrived END) OVER latest_first)
      - max(CASE WHEN op = 'Send' THEN ended END) OVER latest_first AS lay_ready_ns,
    first_value(CASE WHEN has_duration THEN ended - arrived END) OVER latest_first AS last_length_ns,
    first_value(poll_gap_ns) OVER latest_first AS last_poll_gap_ns,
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
-- until then, within the error. A copy of its row, sorted by its end among the arrivals, finds the
-- latest of them.
probed AS (
  SELECT *,
    NOT needs_everyone AND op <> 'Recv' AND ended < last_arrived AS left_early,
    max(arrived) OVER (
      PARTITION BY circle, kind, sender, replay, seq
      ORDER BY CASE WHEN is_copy THEN ended + CAST(floor(doubt_ns) AS BIGINT) ELSE arrived END
    ) AS arrived_until_then
  FROM compared
  JOIN (VALUES (false), (true)) AS copies (is_copy)
    ON NOT is_copy OR (NOT needs_everyone AND op <> 'Recv' AND ended < last_arrived)
  WHERE present = members AND NOT is_in_exchange
    AND (doubt_ns <= longest_ns / 2 OR lay_ready_ns > doubt_ns)
),

paired AS (
  SELECT *,
    kind = 'p2p' AND fused AS has_other_peers,
    least(CASE WHEN left_early THEN arrived_until_then ELSE last_arrived END, ended) AS peer_came
  FROM probed
  WHERE is_copy = left_early
),

-- A launch of several sends and receives waits until the last of its peers arrives. Each pair may
-- be on another hub's clock, so they are compared on the rank's own.
launches AS (
  SELECT *,
    count(*) OVER one_launch AS rows_paired,
    max(CASE WHEN peer_came > arrived THEN peer_came - shift_ns END) OVER one_launch AS all_came,
    max(doubt_ns) OVER one_launch AS launch_doubt_ns
  FROM paired
  WINDOW one_launch AS (PARTITION BY host, pid, rank, launch_id, replay, kind)
),

divided AS (
  SELECT *,
    CASE
      WHEN has_other_peers THEN greatest(least(coalesce(all_came + shift_ns, arrived), ended), arrived)
      ELSE peer_came
    END AS met
  FROM launches
  WHERE NOT has_other_peers OR rows_paired = launch_ops
),

-- The last member waited for nobody, so its own length is a transfer that rests on no clock.
bounded AS (
  SELECT *,
    CASE WHEN has_duration THEN ended - met END AS rest_ns,
    CASE
      WHEN has_other_peers THEN launch_doubt_ns
      WHEN lead_ns > lead_error_ns AND last_length_ns IS NOT NULL
        THEN least(doubt_ns, abs(ended - met - last_length_ns) + last_poll_gap_ns)
      ELSE doubt_ns
    END AS division_error_ns
  FROM divided
)

SELECT comm, kind, op, seq, nullif(replay, 0) AS replay, bytes, step, rank, host, pid, id,
  calls, share, first_use, leads,
  arrived AS arrival_ns,
  met - arrived AS wait_ns,
  CASE WHEN division_error_ns <= rest_ns / 2 THEN rest_ns END AS transfer_ns,
  CASE WHEN lead_ns > lead_error_ns THEN latest_rank END AS last_rank,
  end_ns - start_ns AS length_ns,
  rest_ns,
  division_error_ns AS error_ns
FROM bounded
