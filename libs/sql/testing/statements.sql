-- One statement a line. Those before the next comment are also run, over the table t.
SELECT 1 + 2 * 3 - 4 / 5 % 6, 7 DIV 2 MOD 3, -a * 2, - -1, -(1), +a, 1 − 2, 'a' || 'b' || s FROM t
SELECT NOT a = 1, a = 1 IS NULL, a IS NOT NULL + 1, a <=> 1 = 1, a IS DISTINCT FROM 1 = 1, a > 0 IS NOT TRUE FROM t
SELECT a AND 1 AND 2 OR 0 OR (1 OR a), a BETWEEN 1 AND 2 AND 1, a NOT BETWEEN 0 + 1 AND 2, a OR 0 ? 'x' : 'y' FROM t
SELECT s LIKE 'x%', s NOT ILIKE 'X!%' ESCAPE '!', s REGEXP '\d', a IN (1), a NOT IN (1, 2), a GLOBAL IN (SELECT 1) FROM t
SELECT a = ANY (SELECT 1), a != ALL (SELECT 1), a > ALL (SELECT 1), a <= ANY (SELECT 1), a = ALL (SELECT 1) FROM t
SELECT a = SOME([1]), a != ALL([1]), a < ALL([2, 3]), EXISTS (SELECT 1), NOT EXISTS ((SELECT 1) UNION ALL SELECT 2) FROM t
SELECT 1., .5, 1e3, 010, 0x1F, 0b11, 1_000.0_1, 0x1.8p0_1, -0., -0, 18446744073709551616, -9223372036854775808, -inf, nan, 1e21, 5e-324
SELECT '\a\b\e\f\n\r\t\v\0\N\q\%\/\x41\\\'''', 'é', x'C3a9', b'1000001', $$a'$$, $q$ $$ $q$, ‘x’ AS “y”, 1 AS $n$a, 2 AS 1st
SELECT [true], array(true), (true, 1), tuple(true, 1), (1,), (), [], [[1], [2]], ((1, 2), [3]), (1, 2).1, ((1, 2), 3).1.2, [1][1]
SELECT 1.10::Decimal(3,2), -1::Int8, [1,  2]::Array(Int8), (1,'a')::Tuple(a Int8, `b c` String), [NULL]::Array(Nullable(Int8)), (1 + 1)::String
SELECT CAST(1 AS double precision), CAST(1 AS int(11) unsigned), CAST('é' AS Enum('é'=1, '\'\n'=-2)), cast(1 AS x, 'String'), CAST(2 y AS char varying)
SELECT j.a.:Int64, j.^b, j.c[].d FROM (SELECT '{"a":1,"b":{"x":1},"c":[{"d":1}]}'::JSON(max_dynamic_paths=8, p.q UInt8, SKIP z.y, SKIP REGEXP 'w') AS j)
SELECT CASE WHEN a > 1 THEN 1 END, CASE a WHEN 1 THEN 'x' ELSE 'y' END, DATE '2020-02-03', TIMESTAMP '2020-02-03 04:05:06' AT TIME ZONE 'UTC' FROM t
SELECT INTERVAL 1 DAY, INTERVAL '2' hours, INTERVAL '-3 mi', INTERVAL '1 day 2 hour', INTERVAL a + 1 SQL_TSI_YEAR, INTERVAL '-1 2' DAY TO HOUR FROM t
SELECT EXTRACT(YEAR FROM d), extract(week FROM d), EXTRACT(CENTURY FROM d), date_part('dow', d), EXTRACT(s, 'x') FROM t
SELECT DATE_ADD(day, 1, d), dateSub(t.d, INTERVAL 1 DAY), DATEDIFF(mm, d, d), timestamp_diff('day', d, d) FROM t
SELECT SUBSTRING(s FROM 1 FOR 2), POSITION('x' IN s), TRIM(LEADING 'x' FROM s), trim(s), RTRIM(s), OVERLAY(s PLACING 'y' FROM 1) FROM t
SELECT arrayMap(x -> x + 1, [1]), arrayMap(x, y -> x + y, [1], [2]), arrayMap(lambda(tuple(z), z), [1]), arrayMap((x) -> arrayMap(y -> x, [1]), [2])
SELECT COUNT(*), count(DISTINCT a), sum(ALL a), count(*) FILTER (WHERE a > 1), quantileExact(0.5)(DISTINCT a), any(a) RESPECT NULLS FROM t
SELECT sum(a) OVER w, sum(a) OVER (w ROWS 1 PRECEDING), sum(a) OVER (PARTITION BY s ORDER BY a DESC RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM t WINDOW w AS (ORDER BY a) QUALIFY a > 0
SELECT * EXCEPT s REPLACE a + 1 AS a APPLY toString APPLY (x -> length(x)), t.COLUMNS('^a'), COLUMNS(a, s) EXCEPT STRICT (s), * LIKE 's%' FROM t
SELECT interval, case, from, top + 1, 2 key FROM (SELECT 1 AS interval, 2 AS case, 3 AS from, 4 AS top)
SELECT 1 /* a /* nested */ comment */ + 2 # and a line comment
WITH 1 AS n, x -> x + n AS f, u AS (SELECT 2 AS b), v(c) AS (SELECT 3) FROM u, v SELECT f(b), c
WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT sum(n) FROM r
WITH 1 AS n SELECT n UNION ALL SELECT n
SELECT a, s FROM t GROUP BY GROUPING SETS (a, (a, s), ()) ORDER BY ALL DESC
SELECT a, count() FROM t GROUP BY ROLLUP(a) WITH TOTALS ORDER BY 1, 2
SELECT -a AS `ALL`, a FROM t GROUP BY ALL WITH CUBE HAVING 1 ORDER BY `ALL`, a
SELECT a, -a AS `ALL` FROM t ORDER BY `ALL`
SELECT a, s FROM t ORDER BY a NULLS FIRST WITH FILL FROM 0 TO 5 STEP 1 INTERPOLATE (s AS s || 'x')
SELECT TOP 1 WITH TIES a, FROM t ORDER BY a
SELECT DISTINCT ON (s) a FROM t ORDER BY s COLLATE 'en' LIMIT 1, 2
SELECT a FROM t ORDER BY a OFFSET 1 ROW FETCH NEXT 1 ROWS ONLY SETTINGS max_threads = 1
SELECT a FROM t ORDER BY a LIMIT 1, 2 BY a > 0 LIMIT 1
SELECT * FROM t x LEFT OUTER JOIN t y USING a ANY INNER JOIN t AS z ON x.a = z.a LEFT ARRAY JOIN [1] AS e
SELECT * FROM (VALUES (1, 'a'), (2, 'b')) AS v(x, y), view(SELECT 3) AS w, (SELECT 4) AS z
SELECT * FROM (EXPLAIN SYNTAX oneline = 1 SELECT 1)
SELECT ((SELECT 1) + 1), ((SELECT 1) INTERSECT (SELECT 1)) AS x
(SELECT * FROM t) EXCEPT DISTINCT SELECT * FROM t WHERE a > 1
-- These are only parsed.
SELECT * FROM a FINAL SAMPLE 1/10 OFFSET 0.5 GLOBAL ASOF LEFT JOIN b ON 1 NATURAL JOIN c PASTE JOIN d SEMI JOIN e USING (x AS y) CROSS JOIN f PREWHERE 1
SELECT * FROM (a JOIN b ON 1), c AS d (e) FINAL
SELECT * EXCEPT (SELECT 1) UNION DISTINCT (SELECT 2 INTERSECT SELECT 3)
(WITH 1 AS n SELECT n) UNION ALL (SELECT 2 SETTINGS max_threads = 1)
SELECT @@session.version, a.b.@c, f(a).b, a::AggregateFunction(1, quantiles(0.5, 0.9), Nested(x Int8, y Dynamic(max_types=1)))
SELECT 1 SETTINGS additional_table_filters = {'t': 'a'}, max_threads = DEFAULT, log_queries
CREATE TABLE u (a Int8 NOT NULL DEFAULT 1 COMMENT 'é' CODEC(Delta, ZSTD(1)), b Date EPHEMERAL COMMENT 'b', c ALIAS a, e Date NULL TTL e, INDEX i (a, c) TYPE bloom_filter(0.1) GRANULARITY 2, INDEX j a TYPE bloom_filter(), INDEX k s TYPE text(tokenizer = ngrams(2)), CONSTRAINT p CHECK a > 0,) ENGINE ReplacingMergeTree(a) ORDER BY (a, e) PARTITION BY a % 2 SAMPLE BY a SETTINGS index_granularity = 8 COMMENT 'x'
CREATE TABLE u (a Int8 STATISTICS(tdigest), CONSTRAINT c ASSUME a > 0, PROJECTION p (SELECT a, count() GROUP BY a), PROJECTION q (SELECT * ORDER BY a, b)) ENGINE = MergeTree ORDER BY a TTL d DELETE WHERE a = 1, d + 1 RECOMPRESS CODEC(ZSTD(3)), d + 2 GROUP BY a, b SET x = max(x), y = min(y), d + 3
ALTER TABLE u ADD COLUMN IF NOT EXISTS `n.a` Array(Int8) DEFAULT [] AFTER `n.b`, MODIFY COLUMN b CODEC(NONE), ALTER COLUMN c TYPE String FIRST, MODIFY COLUMN d REMOVE TTL, RENAME COLUMN IF EXISTS e TO f, COMMENT COLUMN g 'x'
ALTER TABLE u (ADD INDEX i a TYPE minmax FIRST), (ADD PROJECTION p (SELECT a ORDER BY a)), (ADD CONSTRAINT c CHECK a), (DROP INDEX IF EXISTS j), (MODIFY ORDER BY (a, b)), (REMOVE SAMPLE BY), (MODIFY COMMENT 'x'), (RESET SETTING a, b)
ALTER TABLE u MODIFY TTL d + INTERVAL 1 DAY, d WHERE a
