-- The report's table of wait and transfer, for each communicator, operation and size.
WITH sums AS (
  SELECT comm, kind, op, bytes,
    CAST(sum(calls) AS BIGINT) AS with_wait,
    count(*) AS parts,
    sum(length_ns * share) AS length_ns,
    sum(wait_ns * share) AS wait_ns,
    CASE WHEN sum(error_ns * share) <= sum(rest_ns * share) / 2 THEN sum(rest_ns * share) END
      AS transfer_ns
  FROM waits
  WHERE rest_ns IS NOT NULL
  GROUP BY comm, kind, op, bytes
),

means AS (
  SELECT comm, op, CASE WHEN coalesce(flags, '') NOT LIKE '%uneven%' THEN bytes END AS bytes,
    avg(coalesce(gpu_share_ns, floor(gpu_dur_ns / coalesce(launch_ops, 1)))) AS mean_ns
  FROM calls
  WHERE kind IN ('coll', 'p2p') AND status = 'ok' AND coalesce(flags, '') NOT LIKE '%in_replay%'
  GROUP BY 1, 2, 3
)

-- Long calls are the likeliest to be split, and are long by waiting. So it is their share of waiting
-- that stands for all calls, not their mean.
SELECT sums.comm, kind, sums.op, sums.bytes, with_wait,
  CAST(round(wait_ns) AS BIGINT) AS wait_total_ns,
  CAST(round(transfer_ns) AS BIGINT) AS transfer_total_ns,
  CAST(round(coalesce(wait_ns / nullif(length_ns, 0), 0) * coalesce(mean_ns, length_ns / parts))
    AS BIGINT) AS wait_mean_ns,
  CAST(round(transfer_ns / parts) AS BIGINT) AS transfer_mean_ns
FROM sums
LEFT JOIN means ON kind <> 'all_to_all' AND means.comm = sums.comm AND means.op = sums.op
  AND means.bytes IS NOT DISTINCT FROM sums.bytes
