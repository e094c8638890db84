-- The report's table of wait and transfer, for each communicator, operation and size.
SELECT comm, kind, op, bytes,
  CAST(sum(calls) AS BIGINT) AS with_wait,
  CAST(round(sum(wait_ns * share)) AS BIGINT) AS wait_total_ns,
  CAST(round(sum(transfer_ns * share)) AS BIGINT) AS transfer_total_ns,
  CAST(round(avg(wait_ns * share)) AS BIGINT) AS wait_mean_ns,
  CAST(round(avg(transfer_ns * share)) AS BIGINT) AS transfer_mean_ns
FROM waits
WHERE transfer_ns IS NOT NULL
GROUP BY comm, kind, op, bytes
