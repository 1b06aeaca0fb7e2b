/** The same statements go to Cubehouse and to plain ClickHouse, and must give the same bytes. */
import { rm } from 'node:fs/promises';
import { Session } from 'chdb';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startWarehouse, temporaryFolder, type Warehouse } from './support/warehouse.ts';

const [data, plainFolder] = [await temporaryFolder(), await temporaryFolder()];
const plain = new Session(plainFolder);
let house: Warehouse;

async function both(...statements: string[]) {
  for (const sql of statements) {
    plain.query(sql);
    await house.query(sql);
  }
}

async function expectSame(sql: string, format = 'TSVWithNamesAndTypes') {
  expect(await house.query(sql, { default_format: format })).toBe(plain.query(sql, format));
}

beforeAll(async () => {
  house = await startWarehouse({ data });
  plain.query("SET async_insert = 0, session_timezone = 'UTC', output_format_pretty_color = 0");
});
afterAll(async () => {
  await house.stop();
  plain.close();
  for (const folder of [data, plainFolder]) await rm(folder, { recursive: true, force: true });
});

describe('types', () => {
  const random = [
    ...[8, 16, 32, 64, 128, 256].flatMap((bits) => [`Int${bits}`, `UInt${bits}`]),
    ...`Float32; Float64; Bool; String; FixedString(3); UUID; IPv4; IPv6; Date; Date32; DateTime;
      DateTime('Asia/Kolkata'); DateTime64(3); DateTime64(9, 'America/New_York'); Decimal(9, 2); Decimal(18, 4);
      Decimal(38, 10); Decimal(76, 20); Enum8('a' = -1, 'it''s é' = 2); Enum16('a' = 1000, 'b' = 2);
      Nullable(Int32); Nullable(String); Nullable(Float64); Nullable(Decimal(9, 2)); Nullable(DateTime64(6));
      LowCardinality(String); LowCardinality(Nullable(String)); Array(Array(Nullable(UInt8)));
      Map(String, Array(Int8)); Tuple(Int8, String); Tuple(a Int8, \`b c\` Tuple(d Date))`.split(/;\s+/),
  ];
  const computed = {
    BFloat16: 'n / 4',
    Time: 'n * 1000',
    'Time64(3)': 'n * 1000',
    JSON: `concat('{"a":', toString(n), ',"b":{"c":["x"]}}')`,
    'JSON(max_dynamic_paths = 1, a.b UInt8, SKIP z)': `concat('{"a":{"b":', toString(n), '},"z":1,"p":2,"q":"r"}')`,
    'Variant(String, UInt64, Array(UInt8))': 'n',
    Dynamic: "if(n % 2, n::Dynamic, 'text'::Dynamic)",
    Point: '(n, 1)',
    Ring: '[(n, 1), (2, 3)]',
    LineString: '[(n, 1), (2, 3)]',
    MultiLineString: '[[(n, 1), (2, 3)]]',
    Polygon: '[[(n, 1), (2, 3)]]',
    MultiPolygon: '[[[(n, 1), (2, 3)]]]',
    Geometry: "readWKT('POINT(1 2)')",
    'QBit(Float32, 2)': '[n, 1]',
    'SimpleAggregateFunction(sum, UInt64)': 'n',
    'SimpleAggregateFunction(max, Nullable(Float64))': 'n',
    'AggregateFunction(uniq, UInt64)': "initializeAggregation('uniqState', n)",
    'AggregateFunction(quantiles(0.5, 0.9), UInt64)': "initializeAggregation('quantilesState(0.5, 0.9)', n)",
  };

  test('every type survives an insert, a merge and a restart, in compact and wide parts', async () => {
    const structure = random.map((type, index) => `r${index} ${type}`).join(', ');
    const others = Object.keys(computed).map((type, index) => `c${index} ${type}`);
    const values = Object.entries(computed).map(([type, value]) => `CAST(${value} AS ${type})`);
    const layouts = { compact: 1e9, wide: 0 };
    for (const [name, bytes] of Object.entries(layouts)) {
      await both(
        `CREATE TABLE ${name} (n UInt64, ${structure}, ${others}, nest Nested(k UInt8, v String))
         ENGINE = MergeTree ORDER BY n SETTINGS min_bytes_for_wide_part = ${bytes}`,
      );
      for (const seed of [1, 2]) {
        await both(
          `INSERT INTO ${name} SELECT rowNumberInAllBlocks() * 2 + ${seed} AS n, *, ${values}, [1, 2], ['a', 'b']
           FROM (SELECT * FROM generateRandom($$${structure}$$, ${seed}, 5, 3) LIMIT 20) SETTINGS max_threads = 1`,
        );
      }
      await expectSame(`SELECT * FROM ${name} ORDER BY n`);
      await house.query(`OPTIMIZE TABLE ${name}`);
    }
    await house.stop();
    await rm(`${data}/cache`, { recursive: true });
    house = await startWarehouse({ data });
    for (const name of Object.keys(layouts)) {
      await expectSame(`SELECT * FROM ${name} ORDER BY n`);
      await expectSame(
        `SELECT c3.a::UInt8, c4.a.b, c5.UInt64, nest.k, uniqMerge(c17) FROM ${name} GROUP BY ALL ORDER BY 3`,
      );
      await expectSame(`DESCRIBE ${name}`);
      await expectSame(`SHOW CREATE TABLE ${name}`);
    }
  });

  test('any of them can be a partition key', async () => {
    const keys = random.filter((type) => !/Float|Map|Array/.test(type));
    for (const [index, type] of keys.entries()) {
      const table = `keyed${index}`;
      const insert = `INSERT INTO ${table} SELECT * FROM generateRandom($$k ${type}$$, 7, 5, 3) LIMIT 3`;
      const create = `CREATE TABLE ${table} (k ${type}) ENGINE = MergeTree PARTITION BY k ORDER BY k`;
      await both(`${create} SETTINGS allow_nullable_key = 1`, insert, insert, `OPTIMIZE TABLE ${table} FINAL`);
      await expectSame(`SELECT * FROM ${table} ORDER BY k`);
      await expectSame(`SELECT partition_id, rows FROM system.parts WHERE table = '${table}' AND active ORDER BY 1`);
    }
  });
});

describe('tables', () => {
  test.each([
    '`a b.c`',
    '`Größe 表 🙂`',
    '`select`',
    "`it's \\` \\\\ \\n`",
    '`../up`',
    '`%41*{a,b}`',
    '`1`',
    '`\\xFF`',
  ])('the name %s works for a database, a table and a column', async (name) => {
    const table = `${name}.${name}`;
    await both(
      `CREATE DATABASE ${name}`,
      `CREATE TABLE ${table} (${name} Int8) ENGINE = MergeTree PARTITION BY ${name} % 2 ORDER BY ${name}`,
      `INSERT INTO ${table} (${name}) VALUES (1), (2)`,
      `INSERT INTO ${table} SELECT ${name} + 2 FROM ${table}`,
      `OPTIMIZE TABLE ${table} FINAL`,
    );
    await expectSame(`SELECT * FROM ${table} WHERE ${name} > 1 ORDER BY 1`);
    await expectSame(`SELECT sum(${name}) AS total FROM ${table}`);
    await expectSame(`SHOW TABLES FROM ${name}`);
    await expectSame(`SHOW CREATE TABLE ${table}`);
    await both(`DROP DATABASE ${name}`);
    expect((await house.request(`SELECT * FROM ${table}`)).text).toContain('UNKNOWN_DATABASE');
  });

  test('a long name is refused at once, or works', async () => {
    const outcomes = new Set();
    for (let length = 130; length < 215; length += 3) {
      const name = 'n'.repeat(length);
      const { status, text } = await house.request(`CREATE TABLE ${name} (${'c'.repeat(300)} Int8) ORDER BY ()`);
      outcomes.add(status);
      expect(text).not.toContain('_cubehouse');
      if (status !== 200) continue;
      await house.query(`INSERT INTO ${name} VALUES (1)`);
      expect(await house.query(`SELECT * FROM ${name}`)).toBe('1\n');
      await house.query(`DROP TABLE ${name}`);
    }
    expect([...outcomes]).toEqual([200, 400]);
  });

  test('defaults, codecs, indexes and constraints', async () => {
    await both(
      `CREATE TABLE full (id UInt32 CODEC(Delta, ZSTD(3)), raw String EPHEMERAL 'e', s String DEFAULT upper(raw) COMMENT 'é',
         twice MATERIALIZED id * 2, next ALIAS id + 1, INDEX i s TYPE bloom_filter GRANULARITY 1, CONSTRAINT small CHECK id < 10)
       ENGINE = MergeTree PARTITION BY (twice % 3, s) PRIMARY KEY id ORDER BY (id, s) COMMENT 'all of them'`,
      'INSERT INTO full (id) VALUES (1)',
      "INSERT INTO full (id, raw) VALUES (2, 'x')",
      "INSERT INTO full VALUES (3, 'y'), (4, DEFAULT), (5, NULL)",
      'INSERT INTO full (* EXCEPT (s)) SELECT 6',
      'OPTIMIZE TABLE full FINAL',
    );
    await expectSame('SELECT *, twice, next FROM full ORDER BY id');
    await expectSame("SELECT next FROM full WHERE s = 'X' AND twice = 4");
    await expectSame('DESCRIBE full');
    await expectSame('SHOW CREATE TABLE full');
    expect((await house.request('INSERT INTO full (id) VALUES (7), (10)')).text).toMatch(/small.*row 2/);
  });

  test.each([
    'AS full',
    'AS full ENGINE = MergeTree ORDER BY s',
    'AS full ENGINE = MergeTree',
    "AS full COMMENT 'mine'",
    'AS full PARTITION BY id',
    'AS full ENGINE = MergeTree ORDER BY id SETTINGS index_granularity = 64',
    "ENGINE = MergeTree ORDER BY id AS SELECT id, (s, 'é') AS `é`, toLowCardinality(s), NULL::Nullable(Int8) FROM full",
    'ENGINE = MergeTree ORDER BY id EMPTY AS SELECT id FROM full',
    '(id Int64, z String) ENGINE = MergeTree ORDER BY id AS SELECT id, s AS z FROM full',
    "(z String, id Int64, more String DEFAULT 'm') ENGINE = MergeTree ORDER BY id AS SELECT id, s AS z FROM full",
    '(id Int64, z String) ENGINE = MergeTree ORDER BY id AS SELECT id + 1, s FROM full',
  ])('CREATE TABLE copy %s', async (rest) => {
    await both('DROP TABLE IF EXISTS copy');
    const create = `CREATE TABLE copy ${rest}`;
    const isValid = await plain.queryAsync(create).then(
      () => true,
      () => false,
    );
    const { status, text } = await house.request(create);
    expect(status === 200, text).toBe(isValid);
    if (!isValid) return;
    await expectSame('SHOW CREATE TABLE copy');
    await expectSame('SELECT * FROM copy ORDER BY id');
  });

  test('a table that is dropped and made again starts empty', async () => {
    await both('CREATE TABLE again (a Int8) ENGINE = MergeTree ORDER BY a', 'INSERT INTO again VALUES (1)');
    await expectSame('SELECT * FROM again');
    expect((await house.request('CREATE TABLE again (a Int8) ORDER BY a')).text).toContain('TABLE_ALREADY_EXISTS');
    await both('DROP TABLE again', 'CREATE TABLE again (a String) ENGINE = MergeTree ORDER BY a');
    await expectSame('SELECT * FROM again');
  });
});

describe('queries', () => {
  beforeAll(async () => {
    await both(
      'CREATE DATABASE other',
      'CREATE TABLE t (id UInt32, k UInt8, s String, a Array(UInt8)) ENGINE = MergeTree PARTITION BY k ORDER BY id SAMPLE BY id',
      'CREATE TABLE other.t (id UInt32, name String) ENGINE = MergeTree ORDER BY id',
      'CREATE TABLE ids (id UInt32) ENGINE = MergeTree ORDER BY id',
    );
    for (const start of [0, 10, 20]) {
      await both(
        `INSERT INTO t SELECT number, number % 3, toString(number % 4), range(number % 3) FROM numbers(${start}, 10)`,
        `INSERT INTO other.t SELECT number * 2, hex(number) FROM numbers(${start}, 3)`,
        `INSERT INTO ids VALUES (${start})`,
      );
    }
    // The kernel now holds the merged parts and their inputs, so a read that escapes its snapshot counts rows twice.
    for (const table of ['t', 'other.t', 'ids']) {
      await house.query(`SELECT * FROM ${table}`, { use_compiled_engine: 0 });
      await both(`OPTIMIZE TABLE ${table} FINAL`);
      await house.query(`SELECT * FROM ${table}`, { use_compiled_engine: 0 });
    }
  });

  test.each([
    'SELECT count() FROM t',
    'SELECT count(), min(id), max(k) FROM t',
    'SELECT count() FROM t WHERE k = 1',
    'SELECT count() FROM t WHERE k = 100',
    'SELECT count() FROM t PREWHERE s = toString(1) WHERE id > 3',
    'SELECT count() FROM t SAMPLE 1/2',
    'SELECT * FROM t ORDER BY id DESC LIMIT 3 OFFSET 1',
    'SELECT s FROM t ORDER BY a, id LIMIT 4',
    'SELECT DISTINCT k FROM t ORDER BY k',
    'SELECT k, s, count() FROM t GROUP BY ROLLUP(k, s) WITH TOTALS ORDER BY ALL',
    'SELECT k, id FROM t ORDER BY id LIMIT 2 BY k',
    'SELECT id, sum(id) OVER (PARTITION BY k ORDER BY id) FROM t QUALIFY id > 25 ORDER BY id',
    'SELECT x, count() FROM t LEFT ARRAY JOIN a AS x GROUP BY x ORDER BY x',
    'SELECT * FROM t JOIN ids USING (id) ORDER BY id',
    'SELECT * FROM t AS l FULL JOIN other.t AS r ON l.id = r.id ORDER BY ALL SETTINGS join_use_nulls = 1',
    'SELECT * FROM default.t JOIN other.t ON default.t.id = other.t.id ORDER BY ALL',
    'SELECT default.t.id, other.t.id, other.t.* FROM t, other.t WHERE default.t.id = other.t.id ORDER BY ALL',
    'SELECT default.t.id + 1, t.k, default.t.* FROM t ORDER BY id LIMIT 2',
    'SELECT count() FROM t AS a, t AS b, ids WHERE a.k = 1 AND b.k = 2',
    'SELECT count() FROM t WHERE id IN ids',
    'SELECT count() FROM t WHERE id GLOBAL NOT IN default.ids',
    'SELECT id IN (SELECT id FROM ids), (SELECT count() FROM ids) FROM t ORDER BY id LIMIT 2',
    'SELECT count() FROM t WHERE id IN (SELECT count() FROM t WHERE k = 1) AND k = 1',
    "SELECT arrayReduce('quantiles(0.5, 1e-1)', [1, 2]), arrayReduce('groupConcat(\\', \\')', ['a', 'b'])",
    "SELECT count(DISTINCT s) FROM t SETTINGS count_distinct_implementation = 'uniq'",
    'SELECT count() FROM t WHERE EXISTS (SELECT 1 FROM ids WHERE ids.id = t.id)',
    'SELECT id, (SELECT count() FROM ids WHERE ids.id = t.id) AS c FROM t ORDER BY id',
    'WITH c AS (SELECT id FROM t WHERE k = 0) SELECT count() FROM c AS d, t WHERE t.id IN c',
    'WITH t AS (SELECT id + 1 AS id FROM t) SELECT sum(id) FROM t',
    'WITH ids AS (SELECT 1 AS id) SELECT * FROM (WITH ids AS (SELECT id + 1 FROM ids) SELECT * FROM ids)',
    'WITH (SELECT count() FROM t) AS total, x -> x * 2 AS twice SELECT twice(total)',
    'WITH RECURSIVE r AS (SELECT count() AS n FROM ids UNION ALL SELECT n + (SELECT count() FROM t) FROM r WHERE n < 99) SELECT * FROM r ORDER BY n',
    'WITH c AS MATERIALIZED (SELECT id FROM t) SELECT count() FROM c, c AS d SETTINGS enable_materialized_cte = 1',
    'SELECT count() FROM t UNION ALL SELECT count() FROM t SETTINGS max_threads = 1',
    '(SELECT count() FROM t SETTINGS max_threads = 1) UNION ALL (SELECT count() FROM t)',
    'SELECT * FROM (SELECT id FROM t INTERSECT SELECT id FROM other.t EXCEPT SELECT id FROM ids) ORDER BY id',
    'SELECT count() FROM (SELECT * FROM t SETTINGS max_block_size = 2)',
    'SELECT count() FROM view(SELECT * FROM t)',
    'SELECT count() FROM numbers(assumeNotNull((SELECT count() FROM t)))',
    "SELECT 'x' AS _part, count() FROM t",
    "WITH 'x' AS _part SELECT count() FROM t",
    "SELECT count() FROM t ARRAY JOIN ['x'] AS _part",
    "SELECT COLUMNS('^[ik]') APPLY max, * EXCEPT (id, k, a) APPLY min FROM t",
    'SELECT id FROM t ORDER BY id SETTINGS limit = 2, offset = 1',
    'SELECT min(id) FROM t SETTINGS extremes = 1',
    "SELECT toDateTime(id) FROM ids ORDER BY id SETTINGS session_timezone = 'Asia/Tokyo'",
    "SELECT * FROM values('a Int8, b String', (1, 'x')) AS v, format(CSV, 'c Int8', '2') AS f",
    'SELECT currentDatabase(), dummy FROM system.one',
    'SELECT number FROM system.numbers LIMIT 2',
    "SELECT name, total_rows, sorting_key, partition_key FROM system.tables WHERE database = 'other'",
    "SELECT name, type, position FROM system.columns WHERE database = 'other' ORDER BY position",
    "SELECT partition, sum(rows) FROM system.parts WHERE database = 'default' AND table = 't' AND active GROUP BY 1 ORDER BY 1",
    "SELECT count() FROM system.tables JOIN system.databases ON tables.database = databases.name WHERE database = 'other'",
    "SHOW DATABASES LIKE 'oth%'",
    "SHOW TABLES ILIKE 'ID%'",
    'SHOW COLUMNS FROM t',
    'DESCRIBE (SELECT k, count() FROM t GROUP BY k)',
    'DESCRIBE numbers(1)',
    'DESCRIBE system.one',
    'EXISTS t',
    'EXISTS TABLE other.missing',
    'EXISTS TABLE system.one',
    'EXISTS DATABASE other',
  ])('%s', async (sql) => {
    const expected = plain.query(sql, 'TSVWithNamesAndTypes');
    for (const use_compiled_engine of [0, 1]) {
      expect(await house.query(sql, { default_format: 'TSVWithNamesAndTypes', use_compiled_engine })).toBe(expected);
    }
  });

  test.each(['CSVWithNames', 'JSONEachRow', 'JSONCompactEachRow', 'PrettyCompact', 'Vertical', 'Markdown', 'Values'])(
    'as %s',
    (format) => expectSame('SELECT k, count() AS c, max(s) FROM t GROUP BY k ORDER BY k', format),
  );

  test('INSERT ... SELECT reads its snapshot, in every branch and subquery', async () => {
    await both(
      'CREATE TABLE counts (n UInt64) ENGINE = MergeTree ORDER BY n',
      'INSERT INTO counts SELECT count() FROM t',
      'INSERT INTO counts SELECT id FROM t',
      'INSERT INTO counts SELECT count() FROM t SETTINGS max_threads = 1',
      'INSERT INTO counts SELECT count() FROM t UNION ALL SELECT (SELECT count() FROM ids)',
      'INSERT INTO counts WITH c AS (SELECT * FROM other.t) SELECT count() FROM c',
      'INSERT INTO counts SETTINGS optimize_trivial_insert_select = 1 SELECT id FROM ids',
      'INSERT INTO counts SELECT * FROM counts',
    );
    await expectSame('SELECT * FROM counts ORDER BY n');
  });

  test.each(['', 'AST', 'SYNTAX', 'QUERY TREE', 'PIPELINE', 'ESTIMATE', 'indexes = 1', 'actions = 1'])(
    'EXPLAIN %s shows nothing of the plumbing',
    async (mode) => {
      const text = await house.query(`EXPLAIN ${mode} SELECT groupArray(s) FROM t WHERE k = 1`);
      expect(text).not.toBe('');
      expect(text).not.toMatch(/_cubehouse|additional_table_filters/);
    },
  );

  test.each([
    ['SELECT nothing FROM t', 404, 'UNKNOWN_IDENTIFIER'],
    ['SELECT * FROM nowhere', 404, 'UNKNOWN_TABLE'],
    ['SELECT id, count() FROM t', 400, 'NOT_AN_AGGREGATE'],
    ['SELECT s + 1 FROM t', 400, 'ILLEGAL_TYPE_OF_ARGUMENT'],
    ['SELECT throwIf(id = 3) FROM t', 400, 'FUNCTION_THROW_IF_VALUE_IS_NON_ZERO'],
    ['SELECT * FROM t FINAL', 400, 'ILLEGAL_FINAL'],
    ['SELECT 1 SETTINGS no_such = 1', 404, 'UNKNOWN_SETTING'],
    ['INSERT INTO t SELECT 1', 400, 'NUMBER_OF_COLUMNS_DOESNT_MATCH'],
    ['INSERT INTO ids SELECT nothing FROM t', 404, 'UNKNOWN_IDENTIFIER'],
    ['CREATE TABLE bad (a Int8) ORDER BY b', 404, 'UNKNOWN_IDENTIFIER'],
    ['CREATE TABLE bad (a Integer8) ORDER BY a', 404, 'UNKNOWN_TYPE'],
    ['CREATE TABLE bad (a Int8) ENGINE = EmbeddedRocksDB', 404, 'UNKNOWN_STORAGE'],
    ['BACKUP TABLE t TO Null', 501, 'NOT_IMPLEMENTED'],
  ])('%s fails with %i %s', async (sql, status, name) => {
    const response = await house.request(sql);
    expect(response.text).toMatch(new RegExp(`^Code: \\d+\\. DB::Exception: .*\\(${name}\\) \\(version`, 's'));
    expect(response.text).not.toMatch(/_cubehouse|additional_table_filters|OUTFILE|block_size_bytes|_part IN/);
    expect(response.status).toBe(status);
  });
});
