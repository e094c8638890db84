-- A row for each rank's part in an operation, with its times on its own host's clock.
-- An operation is named by (circle, kind, sender, replay, seq). Its circle is the ranks that meet
-- in it: a communicator, or a sender and a receiver.
WITH launched AS (
  SELECT *,
    coalesce(launch, id) AS launch_id,
    coalesce(replay, 0) AS replay_number,
    coalesce(launch_ops, 1) > 1 AS fused,
    coalesce(flags, '') LIKE '%first_use%' AS flagged_first,
    CASE
      WHEN timing = 'kernel' THEN gpu_start_ns
      ELSE greatest(gpu_start_ns, launch_return_ns)
    END AS reached_ns
  FROM calls
  WHERE kind IN ('coll', 'p2p') AND status = 'ok' AND seq IS NOT NULL AND gpu_start_ns IS NOT NULL
    AND (gpu_dur_ns IS NOT NULL OR timing = 'poll') AND coalesce(flags, '') NOT LIKE '%in_replay%'
),

in_launches AS (
  SELECT *,
    first_value(flagged_first OR (seq = 0 AND replay IS NULL)) OVER in_order AS launch_is_first_use,
    id = min(id) OVER alike AS leads,
    count(*) OVER alike AS rows_alike,
    min(seq) OVER alike = max(seq) OVER alike AS has_one_seq,
    sum(CASE WHEN op = 'Send' AND peer <> comm_rank THEN 1 ELSE 0 END) OVER alike AS destinations,
    sum(CASE WHEN op = 'Recv' AND peer <> comm_rank THEN 1 ELSE 0 END) OVER alike AS origins,
    -- NCCL runs a communicator's launches in turn, whatever their streams.
    max(CASE WHEN replay IS NULL THEN coalesce(gpu_start_ns + gpu_dur_ns, reached_ns) END) OVER (
      PARTITION BY host, pid, rank, comm, replay_number ORDER BY launch_id
      RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS free_ns
  FROM launched
  WINDOW
    in_order AS (PARTITION BY host, pid, rank, launch_id, replay_number ORDER BY id),
    alike AS (PARTITION BY host, pid, rank, launch_id, replay_number, comm, kind)
),

-- Sends and receives that share a launch and reach every member are one all-to-all.
with_exchanges AS (
  SELECT *,
    kind = 'p2p' AND fused AND rows_alike >= 4 AND has_one_seq
      AND destinations = comm_size - 1 AND origins = comm_size - 1 AS in_exchange
  FROM in_launches
  WHERE comm_size > 1
),

-- A copy of its first row stands for it. Its rows stay, as the other ends of their peers' transfers.
parts AS (
  SELECT *, kind = 'p2p' AND NOT is_exchange AS is_transfer
  FROM with_exchanges
  JOIN (VALUES (false), (true)) AS copies (is_exchange)
    ON CASE WHEN is_exchange THEN in_exchange AND leads ELSE kind = 'coll' OR peer <> comm_rank END
)

SELECT
  CASE
    WHEN is_transfer THEN concat_ws(' ', comm, least(comm_rank, peer), greatest(comm_rank, peer))
    ELSE comm
  END AS circle,
  CASE WHEN is_exchange THEN 'all_to_all' ELSE kind END AS kind,
  CASE WHEN NOT is_transfer THEN -1 WHEN op = 'Send' THEN comm_rank ELSE peer END AS sender,
  replay_number AS replay,
  seq,
  CASE WHEN is_transfer THEN 2 ELSE comm_size END AS members,
  CASE WHEN is_transfer THEN comm_rank < peer ELSE comm_rank = 0 END AS is_hub,
  coalesce(host, concat('rank ', rank)) AS clock,
  comm, comm_rank, rank, host, pid, id, step,
  CASE WHEN is_exchange THEN 'AlltoAll' ELSE op END AS op,
  CASE WHEN NOT is_exchange AND coalesce(flags, '') NOT LIKE '%uneven%' THEN bytes END AS bytes,
  CASE WHEN is_exchange THEN rows_alike ELSE 1 END AS calls,
  CASE
    WHEN NOT is_exchange AND fused AND gpu_dur_ns > 0
      THEN coalesce(gpu_share_ns, gpu_dur_ns / launch_ops) / gpu_dur_ns
    ELSE 1
  END AS share,
  gpu_start_ns AS start_ns,
  CASE
    WHEN free_ns > reached_ns AND free_ns < gpu_start_ns + gpu_dur_ns THEN free_ns
    ELSE least(reached_ns, gpu_start_ns + gpu_dur_ns)
  END AS arrival_ns,
  coalesce(gpu_start_ns + gpu_dur_ns, reached_ns) AS end_ns,
  coalesce(uncertainty_ns, 0) AS uncertainty_ns,
  CASE WHEN timing = 'poll' THEN coalesce(uncertainty_ns, 0) ELSE 0 END AS poll_gap_ns,
  gpu_dur_ns IS NOT NULL AS has_duration,
  is_exchange OR op IN ('AllReduce', 'AllGather', 'ReduceScatter') AS needs_everyone,
  fused,
  launch_id,
  launch_ops,
  in_exchange AND NOT is_exchange AS is_in_exchange,
  leads,
  launch_is_first_use OR flagged_first AS first_use,
  flagged_first OR coalesce(flags, '') LIKE '%imprecise%' AS imprecise
FROM parts
