-- For each circle, the lines that put all of its clocks on one hub's with the least error. The hub
-- need not be a member. A circle that no hub covers has no rows, and so no waits.
WITH members AS (
  SELECT circle, clock, count(*) OVER (PARTITION BY circle) AS clocks
  FROM (SELECT DISTINCT circle, clock FROM arrivals) AS seen
),

lines AS (
  SELECT * FROM clock_lines
  UNION ALL
  SELECT DISTINCT clock, clock, 0, 9223372036854775807, 0, 0, 0, 0 FROM members
),

candidates AS (
  SELECT circle, hub, clocks, error_ns,
    row_number() OVER (PARTITION BY circle, hub ORDER BY error_ns DESC) AS place
  FROM members
  JOIN lines USING (clock)
  WHERE from_ns = 0
),

-- No two members are further apart than the two that are furthest from the hub.
covering AS (
  SELECT circle, hub, sum(CASE WHEN place <= 2 THEN error_ns END) AS circle_error_ns
  FROM candidates
  GROUP BY circle, hub
  HAVING count(*) = max(clocks)
),

ranked AS (
  SELECT *, row_number() OVER (PARTITION BY circle ORDER BY circle_error_ns, hub) AS preference
  FROM covering
)

SELECT circle, clock, hub, from_ns, until_ns, time_ns, offset_ns, drift, error_ns, circle_error_ns
FROM members
JOIN ranked USING (circle)
JOIN lines USING (hub, clock)
WHERE preference = 1
