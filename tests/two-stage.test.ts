import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { canCluster, eventually, startCluster } from './support/cluster.ts';
import { edgeColumns, edgeRows, queryGenerator } from './support/edge-table.ts';
import { firstDifference, openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';

describe.skipIf(!canCluster)('three workers', () => {
  const three = { min_rows_to_split: '0', default_format: 'TSVWithNamesAndTypes' };
  const one = { ...three, warehouse: 'solo' };
  let cluster;
  let server;
  let workers;
  let oracle;

  const both = (sql: string) => Promise.all([server.query(sql), oracle.query(sql)]);
  const stagesOf = async (sql: string) => /Stages: (.*)/.exec(await server.query(`EXPLAIN ${sql}`, three))[1];

  async function expectAgreement(sql: string, settings = {}) {
    const [shared, whole, expected] = await Promise.all([
      server.request(sql, { ...three, ...settings }),
      server.request(sql, { ...one, ...settings }),
      oracle.query(sql, three.default_format),
    ]);
    for (const { bytes } of [shared, whole]) {
      expect
        .soft(firstDifference(bytes.toString('latin1'), expected.toString('latin1')), `seed ${seed}: ${sql}`)
        .toBeUndefined();
    }
    return shared.route;
  }

  beforeAll(async () => {
    cluster = await startCluster();
    oracle = openOracle();
    [server, , , ...workers] = await Promise.all([
      cluster.start('server', ['--merges', '0']),
      cluster.start('write-worker'),
      cluster.start('read-worker', ['--warehouse', 'solo']),
      ...[1, 2, 3].map(() => cluster.start('read-worker', ['--threads', '1'])),
    ]);
    await server.query('CREATE WAREHOUSE solo');
    await eventually(async () => expect(await server.query('SELECT sum(workers) FROM system.warehouses')).toBe('5\n'));
    await both(`CREATE TABLE edge (${edgeColumns}) ENGINE = MergeTree ORDER BY id`);
    const spreads = [3, 250, 100_000, 60, 100_000, 4, 250];
    for (const [index, spread] of spreads.entries()) {
      await both(
        `INSERT INTO edge ${edgeRows({ from: index * 5000, rows: index % 2 === 0 ? 900 : 3, spread, nulls: [0, 20, 100][index % 3] })}`,
      );
    }
    await both('CREATE TABLE cities (city String, zone UInt8, rank Nullable(UInt8)) ENGINE = MergeTree ORDER BY city');
    for (const from of [0, 20, 40]) {
      await both(
        `INSERT INTO cities SELECT concat('c', toString(number % 45)), number % 4, nullIf(number % 7, 0) FROM numbers(${from}, 20)`,
      );
    }
  }, 120_000);

  afterAll(async () => {
    oracle?.close();
    await cluster?.stop();
  });

  describe('what a shortcut must leave to the kernel, or do as it does', () => {
    async function expectOnEveryRoute(...queries: string[]) {
      for (const sql of queries) {
        for (const use_compiled_engine of ['1', '0']) await expectAgreement(sql, { use_compiled_engine });
      }
    }

    test('FINAL, SAMPLE and ALIAS columns', async () => {
      await both(`CREATE TABLE latest (k UInt32, v UInt32, twice UInt8 ALIAS v * 2) ENGINE = ReplacingMergeTree
        ORDER BY intHash32(k) SAMPLE BY intHash32(k)`);
      await oracle.query('SYSTEM STOP MERGES latest');
      for (let round = 1; round <= 6; round++) {
        await both(`INSERT INTO latest SELECT number * ${round}, number + ${round} FROM numbers(200)`);
      }
      await expectOnEveryRoute(
        'SELECT count(), sum(v) FROM latest FINAL WHERE v > 50',
        'SELECT count(), sum(v) FROM latest SETTINGS final = 1',
        'SELECT k, v FROM (SELECT * FROM latest FINAL) ORDER BY v DESC, k LIMIT 5',
        'SELECT count(), sum(b.v) FROM latest AS a JOIN latest AS b FINAL ON a.k = b.k',
        'SELECT count() FROM latest WHERE (k, v) IN (SELECT k, v FROM latest FINAL)',
        'SELECT count(), sum(v) FROM latest SAMPLE 1/3 OFFSET 1/2',
        'SELECT twice % 7 AS r, max(twice) FROM latest WHERE twice > 9 GROUP BY r ORDER BY r',
        'SELECT *, twice FROM latest ORDER BY twice DESC, k, v LIMIT 3',
      );
      expect(await stagesOf('SELECT sum(v) FROM latest FINAL')).toBe('one, because it has FINAL or SAMPLE');
      expect(await stagesOf('SELECT sum(b.v) FROM latest AS a JOIN latest AS b FINAL ON a.k = b.k')).toMatch(/^two/);
    });

    test('columns in memory while their table changes', async () => {
      await both(
        'CREATE TABLE moving (k UInt32, a UInt8, b UInt8, s String) ENGINE = MergeTree PARTITION BY k % 3 ORDER BY k',
      );
      await both(`INSERT INTO moving SELECT number, number % 5, number % 7, toString(number % 3) FROM numbers(300)`);
      for (const change of [
        "COMMENT COLUMN a 'first'",
        'RENAME COLUMN a TO c',
        'RENAME COLUMN b TO a',
        'ADD COLUMN b Int32 DEFAULT a - c',
        'MODIFY COLUMN a Nullable(Int64)',
        'MODIFY COLUMN s LowCardinality(String)',
        'UPDATE a = NULL, b = b WHERE k % 2 = 0',
        'DROP COLUMN b',
        'ADD COLUMN b UInt16 DEFAULT 9',
        'DELETE WHERE k < 40',
        'CLEAR COLUMN s IN PARTITION 1',
        'DROP PARTITION 2',
      ]) {
        await both(`ALTER TABLE moving ${change} SETTINGS mutations_sync = 2`);
        const names = (await server.query('SELECT * FROM moving LIMIT 0 FORMAT CSVWithNames')).trim().split(',');
        const totals = names.map((name) => `max(${name}), uniqExact(${name})`);
        await expectOnEveryRoute(`SELECT s = '1' AS one, ${totals} FROM moving GROUP BY one ORDER BY one`);
        if (names.includes('"b"')) await expectOnEveryRoute('SELECT count(), sum(b) FROM moving WHERE b > 2');
      }
    }, 60_000);

    test('views and dictionaries', async () => {
      await both('CREATE VIEW busy AS SELECT city, byte + 1 AS load FROM edge WHERE byte > 3');
      await both('CREATE VIEW peaks AS SELECT city, max(load) AS load FROM busy GROUP BY city');
      await both(`CREATE DICTIONARY zones (id UInt64, byte UInt8) PRIMARY KEY id
        SOURCE(CLICKHOUSE(TABLE 'edge')) LAYOUT(HASHED()) LIFETIME(0)`);
      await expectOnEveryRoute(
        'SELECT city, sum(load) FROM busy WHERE load < 200 GROUP BY city ORDER BY city LIMIT 9',
        'SELECT count(), sum(load) FROM peaks',
        "SELECT dictGet('zones', 'byte', id + 1) % 4 AS z, count() FROM edge GROUP BY z ORDER BY z",
        "SELECT byte AS b, dictGet('zones', 'byte', b) AS z FROM edge GROUP BY b ORDER BY b LIMIT 5",
      );
    });

    test('on one thread, a few unordered groups come as in ClickHouse', async () => {
      await both(
        'CREATE TABLE few ENGINE = MergeTree ORDER BY tuple() AS SELECT 1000 - number * 37 % 11 AS n FROM numbers(30)',
      );
      await expectOnEveryRoute(
        'SELECT DISTINCT n FROM few SETTINGS max_threads = 1',
        'SELECT n, count() FROM few GROUP BY n SETTINGS max_threads = 1',
      );
      expect(await stagesOf('SELECT groupArray(id) FROM edge SETTINGS max_threads = 1')).toMatch(/^one, .* order/);
    });
  });

  test.for(['1', '0'])(
    'agree with one and with ClickHouse, with use_compiled_engine = %s',
    { timeout: rounds(120_000) },
    async (use_compiled_engine) => {
      const { query } = queryGenerator(randomOf(seed * 10 + Number(use_compiled_engine)));
      let split = 0;
      for (let round = 0; round < rounds(70); round++) {
        const sql = query('edge');
        const route = await expectAgreement(sql, { use_compiled_engine });
        const isSplit = (await stagesOf(sql)).startsWith('two');
        // Shares send these as the kernel's states.
        const hasStates = isSplit && /\b(quantile|median|arg|any|var|stddev)\w*\(/.test(sql);
        expect.soft(route, sql).toBe(use_compiled_engine === '1' && !hasStates ? 'compiled' : 'kernel');
        if (isSplit) split++;
      }
      expect(split).toBeGreaterThan(rounds(70) * 0.85);
      for (const worker of workers)
        expect(await worker.metric(/cubehouse_call_seconds_count.*"select"/)).toBeGreaterThan(split / 2);
    },
  );

  test.for([
    'SELECT DISTINCT kind, flag FROM edge ORDER BY kind, flag',
    'SELECT count() FROM (SELECT DISTINCT name FROM edge LIMIT 4)',
    'SELECT zone, count(), uniqExact(name) FROM edge AS e JOIN cities AS c ON e.city = c.city GROUP BY zone ORDER BY zone',
    'SELECT c.rank, sum(e.tiny) FROM edge AS e LEFT JOIN cities AS c USING (city) GROUP BY c.rank ORDER BY 1 SETTINGS join_use_nulls = 1',
    'SELECT count() FROM edge AS e LEFT ANTI JOIN cities AS c ON e.city = c.city',
    'SELECT e.id, c.zone FROM edge AS e, cities AS c WHERE e.city = c.city ORDER BY e.id DESC, c.zone LIMIT 3 OFFSET 2',
    'SELECT count() FROM edge AS a JOIN edge AS b ON a.id = b.id + 5000',
    'SELECT count() FROM edge WHERE id + 10000 IN (SELECT id FROM edge WHERE flag) AND city NOT IN (SELECT city FROM cities WHERE zone = 1)',
    'SELECT count() FROM edge WHERE small > (SELECT avg(small) FROM edge)',
    'WITH low AS (SELECT city FROM cities WHERE zone < 2) SELECT max(name) FROM edge WHERE city IN (SELECT * FROM low)',
    'SELECT kind, n, sum(n) OVER (ORDER BY kind) FROM (SELECT kind, count() AS n FROM edge GROUP BY kind) ORDER BY kind',
    'SELECT count(), min(moment) < now(), today() = toDate(now()) FROM edge WHERE moment < now64(3)',
    'SELECT count(), avg(price), max(name), min(maybe), quantileExact(tiny) FROM edge WHERE length(name) > 99',
    'SELECT abs(tiny) AS tiny, count() FROM edge WHERE tiny < 2 GROUP BY tiny ORDER BY tiny',
    'SELECT flag, quantilesExactIf(0.1, 0.9)(maybe, tiny > 0), sumMap([byte % 3], [1]), sumDistinct(byte) FROM edge GROUP BY flag ORDER BY flag',
    'SELECT * FROM (SELECT zone, count() FROM edge LEFT JOIN cities USING (city) GROUP BY zone) ORDER BY zone SETTINGS join_use_nulls = 1',
    'SELECT kind, 7 AS seven, count() FROM edge GROUP BY kind ORDER BY seven, toString(kind)',
    'SELECT intDiv(10, id), arrayMap(x -> x + tiny, [1]) FROM edge ORDER BY id LIMIT 1, 2',
  ])('share out %s', async (sql) => {
    await expectAgreement(sql);
    expect(await stagesOf(sql)).toMatch(/^two/);
  });

  test.for([
    'SELECT count() FROM edge AS e RIGHT JOIN cities AS c ON e.city = c.city',
    'SELECT count() FROM edge AS e FULL JOIN cities AS c ON e.city = c.city',
    'SELECT count() FROM edge AS e ANY INNER JOIN cities AS c ON e.city = c.city',
    'SELECT count() > 0 FROM edge WHERE city IN (SELECT city FROM cities LIMIT 50)',
    'SELECT kind, id FROM edge ORDER BY id LIMIT 1 BY kind LIMIT 3',
    'SELECT id, row_number() OVER (PARTITION BY kind ORDER BY id) FROM edge ORDER BY id DESC LIMIT 3',
    'SELECT kind, count() FROM edge GROUP BY kind WITH TOTALS ORDER BY kind',
    'SELECT max(rowNumberInAllBlocks()) FROM edge',
    'SELECT count() FROM edge GROUP BY kind ORDER BY 1 SETTINGS limit = 2',
    'SELECT sum(toDecimal64(tiny / 7, ifNull((SELECT max(zone) FROM cities), 0))) FROM edge',
    "SELECT formatRow('JSONEachRow', id) FROM edge ORDER BY id LIMIT 2",
    'SELECT uniqExact(_part) = uniqExact(_part_index) FROM edge',
  ])('run %s whole', async (sql) => {
    await expectAgreement(sql);
    expect(await stagesOf(sql)).toMatch(/^one, because/);
  });

  test.for([
    'SELECT flag, sum(intDiv(1, flag)) FROM edge GROUP BY flag HAVING flag',
    'SELECT flag FROM (SELECT flag, sum(intDiv(1, flag)) FROM edge GROUP BY flag) ORDER BY flag',
  ])('do not fail on values that ClickHouse skips in %s', async (sql) => {
    await expectAgreement(sql);
  });

  test('take types from the settings of the request', async () => {
    const sql = 'SELECT zone FROM edge LEFT JOIN cities USING (city) ORDER BY zone NULLS FIRST LIMIT 1';
    expect(await server.query(sql, { ...three, join_use_nulls: '1' })).toBe('zone\nNullable(UInt8)\n\\N\n');
  });

  test('leave alone a column that is named like one of the first stage', async () => {
    await server.query('CREATE TABLE named ENGINE = MergeTree ORDER BY () AS SELECT 5 AS n, 1 AS _stage0');
    const sql = 'SELECT n FROM named WHERE _stage0 = 1 GROUP BY n';
    expect(await server.query(sql, { min_rows_to_split: '0' })).toBe('5\n');
  });

  test('split every aggregate function', { timeout: 240_000 }, async () => {
    const names = (
      await oracle.query("SELECT name FROM system.functions WHERE is_aggregate AND alias_to = '' ORDER BY name")
    )
      .toString()
      .trim()
      .split('\n');
    const signatures = [
      '(byte)',
      '(id, byte)',
      '(byte, id, flag)',
      '([byte], [id])',
      '(0.5)(byte)',
      '(2)(byte)',
      '(2)(byte, id)',
      '(flag, flag)',
      '(100)(moment, flag, flag)',
      "('(?1)')(moment, flag)",
    ];
    const whole = [];
    let split = 0;
    for (const name of names) {
      for (const signature of signatures) {
        const sql = `SELECT toString(${name}${signature}) FROM edge WHERE id < 12000`;
        const expected = await oracle.query(sql).catch(() => undefined);
        if (!expected || /^flameGraph|^aggThrow|^nothing/.test(name)) continue;
        ((await stagesOf(sql)).startsWith('two') ? () => split++ : () => whole.push(name))();
        const actual = await server.query(sql, { ...three, default_format: 'TSV' });
        // Those left out depend on the order of the rows, or sample them.
        if (
          !/^(any|first_|last_|group(Array|Concat|Uniq)|arg|topK|approx_top|quantiles?(TDigest|GK|DD|Determ)|histogram|deltaSum|stochastic|estimateCompression|largestTriangle|exponential|sparkbar|lttb|mannWhitney|kolmogorov|rankCorr|studentTTestOneSample)/.test(
            name,
          )
        ) {
          const rounded = (text: string) =>
            text.replace(/-?\d+\.\d+(e-?\d+)?/g, (number) => Number(number).toPrecision(7));
          expect.soft(rounded(actual), sql).toBe(rounded(expected.toString()));
        }
        break;
      }
    }
    expect(whole.sort()).toEqual([
      'estimateCompressionRatio',
      'groupNumericIndexedVector',
      'singleValueOrNull',
      'studentTTestOneSample',
    ]);
    expect(split).toBeGreaterThan(117);
  });

  test.for(['1', '0'])('share one large part, with use_compiled_engine = %s', async (use_compiled_engine) => {
    await server.query(`CREATE TABLE IF NOT EXISTS large ENGINE = MergeTree ORDER BY n AS SELECT toUInt32(number) AS n FROM numbers(3000000)
      SETTINGS min_insert_block_size_rows = 4000000`);
    expect(await server.query("SELECT count() FROM system.parts WHERE table = 'large'")).toBe('1\n');
    const sql = 'SELECT count(), sum(n) FROM large';
    expect(await stagesOf(sql)).toBe('two, the first on 3 of 3 workers');
    expect(await server.query(sql, { use_compiled_engine })).toBe('3000000\t4499998500000\n');
  });

  test('leave a query to one of them once it has shown as many groups as rows', async () => {
    const sql = 'SELECT uniqExact(n) FROM large';
    for (const stages of [/^two/, /too many groups/]) {
      expect(await stagesOf(sql)).toMatch(stages);
      expect(await server.query(sql)).toBe('3000000\n');
    }
  });
});
