-- Readings of how far each clock is from the hub's, which is that of a circle's first rank.
-- offset_ns is what to add at time_ns. It may be off by slack_ns in the same way every time.
WITH telling AS (
  SELECT *,
    CASE
      WHEN kind = 'p2p' THEN 'transfers'
      WHEN coalesce(bytes, 0) <= 262144 AND NOT fused THEN 'small'
      ELSE 'large'
    END AS evidence
  FROM arrivals
  WHERE (kind = 'p2p' OR (kind = 'coll' AND needs_everyone)) AND NOT imprecise
),

of_hubs AS (
  SELECT *,
    row_number() OVER (PARTITION BY circle, evidence, sender ORDER BY end_ns, seq) - 1 AS place,
    count(*) OVER (PARTITION BY circle, evidence, sender) AS total
  FROM telling
  WHERE is_hub
),

-- Up to 128 of each circle's operations, spread over the run.
pairs AS (
  SELECT hub.clock AS hub, other.clock, hub.circle, hub.evidence,
    other.end_ns AS time_ns,
    hub.end_ns - other.end_ns AS ends_apart_ns,
    least(hub.end_ns - hub.start_ns, other.end_ns - other.start_ns) AS length_ns,
    hub.poll_gap_ns + other.poll_gap_ns AS poll_gaps_ns,
    CASE WHEN hub.op = 'Send' THEN hub.start_ns - other.end_ns END AS least_ns,
    CASE WHEN hub.op = 'Recv' THEN hub.end_ns - other.start_ns END AS most_ns,
    floor(hub.place * least(8, ceil(hub.total / 6)) / hub.total) AS stretch
  FROM of_hubs AS hub
  JOIN telling AS other USING (circle, kind, sender, replay, seq)
  WHERE other.clock <> hub.clock AND hub.place % ceil(hub.total / 128) = 0
)

-- A collective that needs all members ends almost together on them, and a large one less so. One
-- or two readings show no spread, and then only the collective's length bounds their error.
SELECT hub, clock, evidence, time_ns,
  CAST(ends_apart_ns AS DOUBLE) AS offset_ns,
  poll_gaps_ns / 4 + CAST(length_ns AS DOUBLE) * CASE
    WHEN count(*) OVER (PARTITION BY hub, clock, evidence) < 3
      THEN CASE WHEN evidence = 'large' THEN 1 ELSE 0.25 END
    ELSE CASE WHEN evidence = 'large' THEN 0.25 ELSE 0 END
  END AS slack_ns
FROM pairs
WHERE evidence <> 'transfers'

UNION ALL

-- Nothing is received before it was sent, so transfers in both directions give two bounds.
SELECT hub, clock, evidence,
  min(time_ns) + CAST((max(time_ns) - min(time_ns)) / 2 AS BIGINT) AS time_ns,
  (max(least_ns - poll_gaps_ns) + min(most_ns + poll_gaps_ns)) / 2 AS offset_ns,
  abs(min(most_ns + poll_gaps_ns) - max(least_ns - poll_gaps_ns)) / 2 AS slack_ns
FROM pairs
WHERE evidence = 'transfers'
GROUP BY hub, clock, evidence, circle, stretch
HAVING count(least_ns) > 0 AND count(most_ns) > 0
