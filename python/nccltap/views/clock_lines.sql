-- Each clock against a hub's, as straight lines through up to eight knots: clocks drift, and time
-- servers steer them. From from_ns until until_ns, add offset_ns + drift * (time - time_ns).
WITH numbered AS (
  SELECT *,
    row_number() OVER (PARTITION BY hub, clock, evidence ORDER BY time_ns) - 1 AS place,
    count(*) OVER (PARTITION BY hub, clock, evidence) AS total,
    min(time_ns) OVER (PARTITION BY hub, clock, evidence) AS first_ns
  FROM clock_points
),

-- Medians, which a few disturbed operations cannot move.
knots AS (
  SELECT hub, clock, evidence,
    min(first_ns) + CAST(median(time_ns - first_ns) AS BIGINT) AS time_ns,
    median(offset_ns) AS offset_ns
  FROM numbered
  GROUP BY hub, clock, evidence, floor(place * greatest(1, least(8, floor(total / 4))) / total)
),

neighbours AS (
  SELECT *,
    lag(time_ns) OVER in_time AS previous_ns,
    lead(time_ns) OVER in_time AS next_ns,
    lead(time_ns, 2) OVER in_time AS after_next_ns,
    (lead(offset_ns) OVER in_time) - offset_ns AS rise_ns
  FROM knots
  WINDOW in_time AS (PARTITION BY hub, clock, evidence ORDER BY time_ns)
),

-- The first and the last line go on to the run's ends, unless their slope is mere noise. No
-- working quartz is off by more than 500 in a million.
lines AS (
  SELECT hub, clock, evidence, time_ns, offset_ns,
    CASE WHEN previous_ns IS NULL THEN 0 ELSE time_ns END AS from_ns,
    CASE WHEN after_next_ns IS NULL THEN 9223372036854775807 ELSE next_ns END AS until_ns,
    CASE
      WHEN abs(rise_ns) > 5000 AND abs(rise_ns) < (next_ns - time_ns) * 5e-4
        THEN rise_ns / (next_ns - time_ns)
      ELSE 0
    END AS drift
  FROM neighbours
  WHERE next_ns IS NOT NULL OR previous_ns IS NULL
),

residuals AS (
  SELECT hub, clock, evidence, point.slack_ns,
    line.offset_ns + line.drift * (point.time_ns - line.time_ns) AS fitted_ns,
    point.offset_ns
  FROM clock_points AS point
  JOIN lines AS line USING (hub, clock, evidence)
  WHERE point.time_ns >= line.from_ns AND point.time_ns < line.until_ns
),

-- Even small collectives end 5 microseconds apart. To that come the slack, and three standard
-- errors of a median: 3.75 standard deviations, each of 1.48 median deviations.
fits AS (
  SELECT hub, clock, evidence,
    5000 + percentile_cont(0.1) WITHIN GROUP (ORDER BY slack_ns)
      + 3.75 * 1.48 * median(abs(offset_ns - fitted_ns)) / sqrt(greatest(count(*) / 4, 1))
      AS error_ns,
    max(abs(fitted_ns)) AS furthest_ns
  FROM residuals
  GROUP BY hub, clock, evidence
),

-- Clocks that agree as far as can be told are left alone.
ranked AS (
  SELECT *,
    furthest_ns <= error_ns AS agrees,
    row_number() OVER (PARTITION BY hub, clock ORDER BY error_ns, evidence) AS preference
  FROM fits
)

SELECT hub, clock, from_ns, until_ns, time_ns,
  CASE WHEN agrees THEN 0 ELSE offset_ns END AS offset_ns,
  CASE WHEN agrees THEN 0 ELSE drift END AS drift,
  error_ns + CASE WHEN agrees THEN furthest_ns / 2 ELSE 0 END AS error_ns
FROM lines
JOIN ranked USING (hub, clock, evidence)
WHERE preference = 1
