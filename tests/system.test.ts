import { rm } from 'node:fs/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { canCluster, eventually, startCluster } from './support/cluster.ts';
import { openOracle } from './support/oracle.ts';
import { startWarehouse, temporaryFolder, type Warehouse } from './support/warehouse.ts';

let data: string;
let house: Warehouse;
const oracle = openOracle();

const setup = [
  'CREATE DATABASE d ENGINE = Atomic',
  `CREATE TABLE d.t (
     a UInt8, \`b é\` String DEFAULT concat('x\\t', toString(a + 1)) COMMENT 'it''s' CODEC(ZSTD), day Date,
     n Nested(x UInt8, y String), pair Tuple(a UInt8, b Nullable(String)), e UInt8 EPHEMERAL, m Nullable(Decimal(9, 2)),
     f FixedString(3), at DateTime64(3) CODEC(Delta, LZ4), big Int128 ALIAS a * 2, ok Bool, span IntervalDay,
     INDEX i (a + 1, day) TYPE minmax, INDEX j a TYPE set(10) GRANULARITY 2, CONSTRAINT c CHECK a > 0)
   ENGINE = MergeTree PARTITION BY (toYYYYMM(day), a % 2) ORDER BY (a, a + 1) COMMENT 'about t'`,
  'CREATE TABLE d.`table` (name String) ENGINE = MergeTree ORDER BY tuple()',
  "CREATE DATABASE v ENGINE = Atomic COMMENT 'views'",
  "CREATE VIEW v.plain AS SELECT a + 1 AS next, 'é' AS text FROM d.t WHERE a > 1 AND day IN ('2024-01-05') COMMENT 'a view'",
  'CREATE VIEW v.given AS SELECT a FROM d.t WHERE a = {a:UInt8}',
  'CREATE VIEW v.listing AS SELECT name FROM system.tables',
  `CREATE TABLE v.copy (a UInt8, old Date TTL day + INTERVAL 1 DAY, day Date, PROJECTION p (SELECT a, count() GROUP BY a))
     ENGINE = MergeTree ORDER BY a TTL day + INTERVAL 100 YEAR`,
  'CREATE MATERIALIZED VIEW v.feed TO v.copy AS SELECT a, day FROM d.t',
  `CREATE DICTIONARY v.names (a UInt64, day Date DEFAULT '2000-01-01') PRIMARY KEY a
     SOURCE(CLICKHOUSE(DB 'v' TABLE 'copy')) LIFETIME(MIN 1 MAX 9) LAYOUT(SPARSE_HASHED()) COMMENT 'days'`,
  "INSERT INTO d.t (a, day) VALUES (1, '2024-01-02'), (3, '2024-01-05'), (2, '2024-02-01')",
  "INSERT INTO d.`table` VALUES ('t')",
];

beforeAll(async () => {
  data = await temporaryFolder();
  house = await startWarehouse({ data });
  for (const sql of setup) await Promise.all([house.query(sql), oracle.query(sql)]);
});

afterAll(async () => {
  oracle.close();
  await house.stop();
  await rm(data, { recursive: true, force: true, maxRetries: 3 });
});

/** The result with its names and types, or the name of the error. */
const outcome = (result: Promise<string | Buffer>) =>
  result.then(String, (error) => /\(([A-Z_]{5,})\)/.exec(error.message)?.[1] ?? error.message);

test.each([
  `SELECT name, engine, is_temporary, create_table_query, engine_full, as_select, partition_key, sorting_key,
     primary_key, sampling_key, total_rows, parts, comment, has_own_data FROM system.tables WHERE database = 'd' ORDER BY table`,
  `SELECT * EXCEPT ('bytes|serialization_hint|statistics') FROM system.columns WHERE database = 'd' ORDER BY table, position`,
  `SELECT table, name, level, min_block_number, data_version, marks, part_type, partition, partition_id, rows, active, min_date, max_date, engine FROM system.parts
     WHERE database = 'd' ORDER BY ALL`,
  "SELECT table, column, type, sum(rows) FROM system.parts_columns WHERE database = 'd' GROUP BY ALL ORDER BY ALL",
  "SELECT name, engine, engine_full, comment FROM system.databases WHERE database = 'd'",
  "SELECT table, name, type, type_full, expr, granularity FROM system.data_skipping_indices WHERE database = 'd'",
  "SELECT * FROM system.constraints WHERE database = 'd'",
  `SELECT t.name, d.engine FROM system.tables t JOIN system.databases d ON system.tables.database = system.databases.name
     WHERE t.database = 'd' ORDER BY 1`,
  "SELECT name, total_rows FROM system.tables WHERE database = 'd' AND name IN (SELECT name FROM d.`table`)",
  "SELECT upper(database) AS database, count() FROM system.tables WHERE database = 'D' GROUP BY 1",
  `SELECT d.name FROM system.databases d LEFT JOIN system.parts p ON p.database = d.name
     WHERE p.database = '' AND d.name IN ('d', 'system')`,
  "SELECT count(*) FROM system.columns WHERE database = 'd' AND (table = 'table' OR name = 'a')",
  "SELECT name, engine FROM system.tables WHERE database = 'system' AND name IN ('one', 'parts') ORDER BY 1",
  "SELECT name FROM system.tables WHERE database = 'd' ORDER BY 1 SETTINGS format_tsv_null_representation = 't'",
  "SELECT name FROM system.columns WHERE database LIKE 'd' AND table ILIKE 'T%' AND name ILIKE 'B_É' ORDER BY 1",
  'SELECT * FROM system.nothing',
  "SELECT * FROM information_schema.columns WHERE table_schema = 'd' ORDER BY table_name, ordinal_position",
  "SELECT TABLE_NAME, TABLE_TYPE, table_rows FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_SCHEMA = 'd' ORDER BY 1",
  'SELECT * FROM information_schema.schemata ORDER BY 1',
  "SELECT COLUMNS('^[a-z]') FROM information_schema.key_column_usage WHERE table_schema = 'd'",
  `SELECT name, value, changed, readonly FROM system.settings
     WHERE name IN ('max_memory_usage', 'join_use_nulls', 'mutations_sync', 'log_comment', 'max_query_size') ORDER BY 1
     SETTINGS max_memory_usage = '1G', join_use_nulls = true, mutations_sync = 2`,
  `SELECT name, engine, create_table_query, engine_full, as_select, comment, parameterized_view_parameters,
     dependencies_table, target_table, has_own_data FROM system.tables WHERE database = 'v' ORDER BY name`,
  "SELECT dependencies_database, dependencies_table FROM system.tables WHERE database = 'd' AND name = 't'",
  "SELECT table, name, type, default_expression FROM system.columns WHERE database = 'v' ORDER BY table, position",
  "SELECT table, name, type, sorting_key, query FROM system.projections WHERE database = 'v'",
  "SELECT table_name, view_definition, is_insertable_into FROM information_schema.views WHERE table_schema = 'v' ORDER BY 1",
  "SELECT * FROM v.listing WHERE name = 'plain'",
  "SELECT count() FROM v.plain SETTINGS additional_table_filters = {'d.t': 'a < 3'}",
  "SELECT next FROM v.plain SETTINGS additional_table_filters = {'v.plain': 'next = 4'}",
  ...['plain', 'given', 'copy', 'feed', 'names'].flatMap((name) =>
    ['SHOW CREATE', 'DESCRIBE', 'EXISTS VIEW', 'EXISTS DICTIONARY'].map((verb) => `${verb} v.${name}`),
  ),
  "SELECT dictGet('v.names', 'day', 1)",
  `SELECT database, name, type, key.names, key.types, attribute.names, attribute.types, source, lifetime_min,
     lifetime_max, comment FROM system.dictionaries`,
  'SHOW DICTIONARIES FROM v',
  'SHOW CREATE DATABASE v',
  'SHOW DATABASES',
  "SHOW FULL TABLES FROM d NOT LIKE 'ta%'",
  'SHOW CREATE d.t',
  'SHOW CREATE TABLE d.`table`',
  'SHOW CREATE VIEW d.t',
  'SHOW CREATE TABLE d.nothing',
  'SHOW CREATE DATABASE d',
  'SHOW FULL COLUMNS FROM t FROM d',
  'SHOW INDEX FROM d.t',
  "SHOW SETTINGS ILIKE 'JOIN_USE%'",
  'SHOW SETTING max_block_size',
  "SHOW FUNCTIONS LIKE 'plu_'",
  'EXISTS d.t',
  'EXISTS TABLE system.parts',
  'EXISTS TABLE nowhere.t',
  'EXISTS DATABASE information_schema',
  'DESCRIBE d.t',
  'DESCRIBE d.t SETTINGS print_pretty_type_names = 0',
  'DESCRIBE d.t SETTINGS describe_compact_output = 1',
  'DESCRIBE d.`table` SETTINGS describe_include_subcolumns = 1',
  'DESCRIBE d.nothing',
])('answers as ClickHouse does: %s', async (sql) => {
  const format = 'TSVWithNamesAndTypes';
  const ours = house.query(sql, { default_format: format });
  expect(await outcome(ours)).toBe(await outcome(oracle.query(sql, format)));
});

test('every system table can be read whole, and has the columns that it lists', async () => {
  const listed = await house.query(`SELECT database || '.' || table, arrayStringConcat(groupArray(name), '\t')
    FROM system.columns WHERE database IN ('system', 'information_schema') AND default_kind = '' AND table = lower(table)
    GROUP BY 1 FORMAT JSONCompactEachRow`);
  const tables = listed.trim().split('\n');
  expect(tables.length).toBeGreaterThan(40);
  for (const [table, names] of tables.map((line) => JSON.parse(line))) {
    const text = await house.query(`SELECT * FROM ${table} LIMIT 1 FORMAT TSVWithNames`);
    expect(text.split('\n')[0], table).toBe(names);
  }
});

test('a temporary table shows only in its own session', async () => {
  const listed = 'SELECT database, name, create_table_query FROM system.tables WHERE is_temporary';
  await house.query('CREATE TEMPORARY TABLE notes (a UInt8)', { session_id: 'mine' });
  const expected = {
    [listed]: '\tnotes\tCREATE TEMPORARY TABLE notes (`a` UInt8) ENGINE = Memory\n',
    'SHOW TEMPORARY TABLES': 'notes\n',
    "SELECT name FROM system.columns WHERE table = 'notes'": 'a\n',
  };
  for (const [sql, text] of Object.entries(expected)) {
    expect(await house.query(sql, { session_id: 'mine' })).toBe(text);
    expect(await house.query(sql, { session_id: 'other' })).toBe('');
  }
  expect(await house.query('EXISTS TEMPORARY TABLE notes', { session_id: 'mine' })).toBe('1\n');
  expect(await house.query('SHOW DATABASES', { session_id: 'mine' })).not.toContain('_temporary_');
});

test('an error names a system table, and does not quote its rows', async () => {
  const { text } = await house.request('SELECT name, nothing FROM system.columns');
  expect(text).toContain('SELECT name, nothing FROM columns');
});

test('SHOW CREATE makes the same table again', async () => {
  const shown = await house.query('SHOW CREATE d.t FORMAT TSVRaw');
  await house.query(shown.replace('d.t', 'default.t'));
  expect(await house.query('SHOW CREATE t FORMAT TSVRaw')).toBe(shown.replace('d.t', 'default.t'));
});

test('system.settings has our own settings, and says which cannot be changed', async () => {
  const sql = `SELECT name, value, changed, readonly FROM system.settings
    WHERE name IN ('use_cubes', 'format_schema', 'limit') ORDER BY name`;
  expect(await house.query(sql, { use_cubes: 0, limit: 9 })).toBe(
    'format_schema\t\t0\t1\nlimit\t9\t1\t0\nuse_cubes\t0\t1\t0\n',
  );
  expect(await house.query('SELECT min(readonly) FROM system.settings', { readonly: 1 })).toBe('1\n');
});

describe('system.query_log', () => {
  const logged = (id: string, columns: string) =>
    house.query(`SELECT ${columns} FROM system.query_log WHERE query_id = '${id}' ORDER BY type`);

  test('shows a statement at once', async () => {
    await house.query('SELECT sum(a) FROM d.t', { query_id: 'read', log_comment: 'why', max_threads: 1 });
    const columns =
      "type, query, query_kind, tables, selected_rows, log_comment, Settings['max_threads'], event_date >= yesterday()";
    expect(await logged('read', columns)).toBe(
      ['QueryStart', 'QueryFinish']
        .map((type) => `${type}\tSELECT sum(a) FROM d.t\tSelect\t['d.t']\t3\twhy\t1\t1\n`)
        .join(''),
    );
    await house.query("INSERT INTO d.`table` VALUES ('private')", { query_id: 'write' });
    expect(await logged('write', 'query, written_rows')).toBe(
      'INSERT INTO d.`table` VALUES\t0\nINSERT INTO d.`table` VALUES\t1\n',
    );
  });

  test('shows a failure, and obeys log_queries', async () => {
    await house.request('SELECT * FROM nothing', { query_id: 'bad' });
    expect(await logged('bad', 'type, exception_code')).toBe('ExceptionBeforeStart\t60\n');
    await house.request("/* load */ INSERT INTO t (a VALUES ('private')", { query_id: 'cut' });
    expect(await logged('cut', 'query, exception_code')).toBe('/* load */ INSERT INTO t (a \t62\n');
    await house.query('SELECT 1', { query_id: 'quiet', log_queries: 0 });
    expect(await logged('quiet', 'type')).toBe('');
  });

  test('survives a restart', async () => {
    await house.query('SELECT 1', { query_id: 'before' });
    await house.stop();
    house = await startWarehouse({ data });
    expect(await logged('before', 'type')).toBe('QueryStart\nQueryFinish\n');
  });
});

test.skipIf(!canCluster)(
  'one server shows the query log of another, before and after that one stops',
  async () => {
    const cluster = await startCluster();
    try {
      const [a, b] = await Promise.all([cluster.start('server'), cluster.start('server')]);
      await eventually(async () => expect(await b.query('SELECT count() FROM system.members')).toBe('2\n'));
      const logged = "SELECT query FROM system.query_log WHERE query_id = 'far' AND type = 'QueryFinish'";
      await a.query("SELECT 'é'", { query_id: 'far' });
      expect(await b.query(`${logged} FORMAT TSVRaw`)).toBe("SELECT 'é'\n");
      await a.kill('SIGTERM');
      expect(await b.query(`${logged} FORMAT TSVRaw`)).toBe("SELECT 'é'\n");
    } finally {
      await cluster.stop();
    }
  },
  120_000,
);
