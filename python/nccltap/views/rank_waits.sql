-- The report's table of ranks. Being last for a transfer is a pipeline's bubble, and for a first
-- use it is set-up, so neither counts.
SELECT rank, host,
  CAST(round(sum(CASE WHEN rest_ns IS NOT NULL THEN wait_ns * share END)) AS BIGINT) AS wait_ns,
  CASE
    WHEN sum(CASE WHEN rest_ns IS NOT NULL THEN error_ns * share END) <= sum(rest_ns * share) / 2
      THEN CAST(round(sum(rest_ns * share)) AS BIGINT)
  END AS transfer_ns,
  count(CASE WHEN last_rank = rank AND kind <> 'p2p' AND leads AND NOT first_use THEN 1 END)
    AS times_last
FROM waits
GROUP BY rank, host
