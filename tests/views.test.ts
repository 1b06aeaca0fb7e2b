import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { openOracle } from './support/oracle.ts';
import { startWarehouse, type Warehouse } from './support/warehouse.ts';

let house: Warehouse;
const oracle = openOracle();

async function onBoth(script: string) {
  for (const sql of script.split(';')) {
    await house.query(sql);
    await oracle.query(sql);
  }
}

async function expectSame(sql: string) {
  const format = 'TSVWithNamesAndTypes';
  expect(await house.query(sql, { default_format: format })).toBe((await oracle.query(sql, format)).toString());
}

const errorOf = async (sql: string, options = {}) => (await house.request(sql, options)).text;

beforeAll(async () => {
  house = await startWarehouse();
  await onBoth(`CREATE DATABASE d;
    CREATE TABLE d.t (k UInt64, s String, x UInt8, m UInt16 MATERIALIZED x + 1, a UInt16 ALIAS x + 2)
      ENGINE = ReplacingMergeTree ORDER BY k`);
  await oracle.query('SYSTEM STOP MERGES d.t');
  await onBoth(`INSERT INTO d.t VALUES (1, 'a', 1), (2, 'b', 2);
    INSERT INTO d.t VALUES (2, 'c', 3), (3, 'c', 0);
    INSERT INTO d.t VALUES (10, 'z', 9)`);
});
afterAll(async () => {
  oracle.close();
  await house.stop();
});

describe('views', () => {
  beforeAll(() =>
    onBoth(`CREATE VIEW d.simple AS SELECT k, x + 1 AS y, s AS z FROM d.t WHERE x > 0 COMMENT 'kept';
      CREATE VIEW d.swapped AS SELECT k AS x, x AS k, abs(x) AS b FROM d.t;
      CREATE VIEW d.nested AS SELECT k, y * 2 AS y2 FROM d.simple WHERE y < 9;
      CREATE VIEW d.grouped AS SELECT s, count() AS n, max(k) AS top FROM d.t GROUP BY s;
      CREATE VIEW d.first AS SELECT k, x FROM d.t ORDER BY k, x LIMIT 2;
      CREATE VIEW d.numbered AS SELECT k, s, row_number() OVER (ORDER BY k, s) AS place FROM d.t;
      CREATE VIEW d.both AS SELECT k, s FROM d.t FINAL UNION ALL SELECT n, s FROM d.grouped;
      CREATE VIEW d.typed (k String, x Float64) AS SELECT k, x FROM d.t;
      CREATE VIEW d.renamed (p, q) AS SELECT k, s FROM d.t;
      CREATE VIEW d.given DEFINER = CURRENT_USER SQL SECURITY DEFINER AS SELECT k FROM d.t WHERE s = {s:String}`),
  );

  test.each([
    'SELECT * FROM d.simple ORDER BY k, y',
    'SELECT z, sum(y), sum(k) AS x FROM d.simple GROUP BY z ORDER BY z',
    'SELECT sum(y) AS y FROM d.simple',
    'SELECT * FROM (SELECT y FROM d.simple UNION ALL SELECT y FROM (SELECT 99 AS y) AS simple) ORDER BY y',
    'SELECT 5 AS x, count() FROM d.simple',
    'SELECT simple.y, d.simple.k FROM d.simple ORDER BY 1, 2',
    'SELECT x, k FROM d.swapped WHERE k > 1 ORDER BY x, k',
    'WITH (n -> 7) AS abs SELECT b FROM d.swapped ORDER BY b',
    'WITH t AS (SELECT 1 AS k), 0 AS x SELECT count() FROM d.simple',
    'SELECT sum(y2) FROM d.nested WHERE k = 2',
    "SELECT * FROM d.grouped WHERE s = 'c'",
    "SELECT * FROM d.grouped WHERE top = 2 AND s > 'a' ORDER BY s",
    'SELECT * FROM d.both WHERE k = 2 ORDER BY s',
    'SELECT swapped.x + 1, sum(swapped.k) FROM d.swapped GROUP BY swapped.x ORDER BY 1',
    'SELECT * FROM d.first WHERE x > 1',
    'SELECT place FROM d.numbered WHERE k = 10',
    'SELECT * FROM d.both ORDER BY k, s',
    'SELECT * FROM d.typed ORDER BY k, x',
    'SELECT q FROM d.renamed WHERE p = 1',
    'SELECT count() FROM d.simple SETTINGS final = 1',
    'SELECT k, n FROM d.simple JOIN d.grouped ON z = s ORDER BY k, n',
    'SELECT count() FROM d.grouped JOIN d.grouped USING s',
    'SELECT count() FROM d.t WHERE (k, x) IN d.first',
    'SELECT DISTINCT _table, _database FROM d.simple',
    "SELECT * FROM d.given(s = 'c') ORDER BY k",
    'SHOW CREATE VIEW d.simple',
    'SHOW CREATE VIEW d.both',
    'SHOW CREATE VIEW d.given',
  ])('%s', expectSame);

  test('a filter on a view prunes parts, and a simple view is compiled', async () => {
    expect(await house.query('EXPLAIN ESTIMATE SELECT y2 FROM d.nested WHERE k = 1')).toBe('d\tt\t1\t2\n');
    await house.query('CREATE VIEW d.totals AS SELECT k AS id, sum(x) AS total FROM d.t GROUP BY k');
    expect(await house.query('EXPLAIN ESTIMATE SELECT * FROM d.totals WHERE id = 10')).toBe('d\tt\t1\t1\n');
    expect((await house.request('SELECT z, sum(y) FROM d.simple GROUP BY z')).route).toBe('compiled');
  });

  test('names are fixed when the view is made', async () => {
    await house.query('CREATE VIEW local AS SELECT count() AS n FROM t WHERE s IN (SELECT s FROM t)', {
      database: 'd',
    });
    const session = { session_id: 'names' };
    await house.query('CREATE TEMPORARY TABLE t (s String)', session);
    expect(await house.query('SELECT n, (SELECT count() FROM t) FROM d.local', session)).toBe('5\t0\n');
  });

  test('ALTER sets comments', async () => {
    await house.query('CREATE VIEW d.noted AS SELECT 1 AS n');
    await house.query("ALTER TABLE d.noted MODIFY COMMENT 'about', COMMENT COLUMN n 'one'");
    expect(await house.query('SHOW CREATE d.noted FORMAT Raw')).toMatch(
      /`n` UInt8 COMMENT 'one'\s+\)\s+COMMENT 'about'/,
    );
    expect(await errorOf('ALTER TABLE d.noted ADD COLUMN m UInt8')).toMatch(/does not support ADD COLUMN/);
  });

  test('a view keeps its columns when its table changes', async () => {
    await house.query('CREATE TABLE d.base (n UInt8) ORDER BY () AS SELECT 1');
    await house.query('CREATE VIEW d.over AS SELECT * FROM d.base');
    await house.query("CREATE OR REPLACE TABLE d.base (extra UInt8, n String) ORDER BY () AS SELECT 0, '42'");
    expect(await house.query('SELECT *, toTypeName(n) FROM d.over')).toBe('42\tUInt8\n');
  });

  test('cycles, runaway expansion and forbidden functions are refused', async () => {
    await house.query('CREATE VIEW d.loop (n UInt8) AS SELECT n FROM d.loop');
    expect(await errorOf('SELECT * FROM d.loop')).toMatch(/TOO_DEEP_RECURSION/);
    await house.query('CREATE VIEW d.w0 AS SELECT 1 AS n');
    const padding = `'${'x'.repeat(20_000)}' != ''`;
    for (let level = 1; level <= 10; level++) {
      const branch = `SELECT n FROM d.w${level - 1} WHERE ${padding}`;
      await house.query(`CREATE VIEW d.w${level} (n UInt8) AS ${branch} UNION ALL ${branch}`);
    }
    expect(await errorOf('SELECT * FROM d.w10')).toMatch(/TOO_BIG_AST/);
    await house.query("CREATE VIEW d.reads (s String) AS SELECT file('absent.txt') AS s");
    expect(await errorOf('SELECT * FROM d.reads')).toMatch(/ACCESS_DENIED/);
    expect(await errorOf('SELECT * FROM d.given(other = 1)')).toMatch(/UNKNOWN_QUERY_PARAMETER/);
    expect(await errorOf('INSERT INTO d.simple VALUES (1, 2, 3)')).toMatch(/not supported by storage View/);
  });
});

describe('tables that stand for others', () => {
  beforeAll(() =>
    onBoth(`CREATE TABLE d.u (k UInt8, x UInt8, other String) ENGINE = MergeTree ORDER BY k;
      INSERT INTO d.u VALUES (7, 7, 'u');
      CREATE TABLE d.merged (k UInt64, s String) ENGINE = Merge(d, '^(t|u)$');
      CREATE TABLE d.keys (k UInt64) ENGINE = Set;
      INSERT INTO d.keys VALUES (2), (10);
      CREATE TABLE d.names (k UInt64, name String) ENGINE = Join(ANY, LEFT, k);
      INSERT INTO d.names VALUES (1, 'first'), (1, 'second');
      INSERT INTO d.names VALUES (1, 'third'), (2, 'two')`),
  );

  test.each([
    'SELECT *, _table, _database FROM d.merged ORDER BY k, s',
    'SELECT count(*) FROM d.merged WHERE k > 2',
    "SELECT k FROM d.merged WHERE _table = 'u'",
    "SELECT k, x, other FROM merge(d, '^(t|u)$') ORDER BY k, x",
    'SELECT count() FROM d.t WHERE k IN d.keys',
    'SELECT k, name FROM d.t ANY LEFT JOIN d.names USING k ORDER BY k',
    "SELECT joinGet('d.names', 'name', k) FROM d.t ORDER BY k",
  ])('%s', expectSame);

  test('a filter on a Merge table prunes the parts of its tables', async () => {
    expect(await house.query('EXPLAIN ESTIMATE SELECT s FROM d.merged WHERE k = 10')).toContain('d\tt\t1\t1\n');
  });

  test('Distributed is its table, for reads and writes', async () => {
    await house.query('CREATE TABLE d.shard (k UInt64, s String) ORDER BY k');
    await house.query("CREATE TABLE d.spread AS d.shard ENGINE = Distributed('{cluster}', d, shard, rand())");
    await house.query("INSERT INTO d.spread VALUES (1, 'a')");
    await house.query("INSERT INTO d.spread SELECT 2, 'b'");
    expect(await house.query('SELECT spread.s, _shard_num FROM d.spread WHERE k = 2')).toBe('b\t1\n');
    expect(await house.query('EXPLAIN ESTIMATE SELECT s FROM d.spread WHERE k = 2')).toBe('d\tshard\t1\t1\n');
    expect(await house.request('SELECT sum(k) FROM d.spread')).toMatchObject({ text: '3\n', route: 'compiled' });
    expect(await house.query('SELECT spread.k FROM d.spread JOIN d.shard ON spread.k = shard.k + 1')).toBe('2\n');
    expect(await house.query("SELECT count() FROM clusterAllReplicas('any', d.shard)")).toBe('2\n');
  });

  test('the short forms stand for their tables too', async () => {
    await house.query('CREATE TABLE d.few (n UInt8) ORDER BY n');
    await house.query('CREATE TABLE d.short1 ENGINE = Distributed(any, d, few)');
    await house.query("CREATE TABLE d.short2 AS merge(d, '^few$')");
    await house.query('INSERT INTO d.short1 VALUES (4)');
    expect(await house.query('SELECT * FROM d.short2')).toBe('4\n');
  });

  test('a Buffer with other columns converts them both ways', async () => {
    await house.query("CREATE TABLE d.sink (k UInt64, s String, own String DEFAULT 'sink') ORDER BY k");
    await house.query(
      "CREATE TABLE d.front (k String, s String DEFAULT 'front') ENGINE = Buffer(d, sink, 1, 1, 1, 1, 1, 1, 1)",
    );
    await house.query("INSERT INTO d.front (k) VALUES ('8')");
    expect(await house.query('SELECT * FROM d.sink')).toBe('8\tfront\tsink\n');
    expect(await house.query('SELECT *, toTypeName(k) FROM d.front')).toBe('8\tfront\tString\n');
  });

  test('a Join table can keep the last row of a key, and be changed', async () => {
    await house.query(
      'CREATE TABLE d.latest (k UInt8, v UInt8) ENGINE = Join(ANY, LEFT, k) SETTINGS join_any_take_last_row = 1',
    );
    await house.query('INSERT INTO d.latest VALUES (1, 1), (2, 1), (1, 2)');
    await house.query('ALTER TABLE d.latest DELETE WHERE k = 2');
    expect(await house.query("SELECT joinGet(d.latest, 'v', 1), joinGet(d.latest, 'v', 2)")).toBe('2\t0\n');
  });

  test('a Log gives rows in the order of their arrival', async () => {
    await house.query('CREATE TABLE d.log (n UInt8) ENGINE = Log');
    for (const rows of ['(5), (1)', '(9)', '(3), (2)', '(0)']) await house.query(`INSERT INTO d.log VALUES ${rows}`);
    expect(await house.query('SELECT n FROM d.log')).toBe('5\n1\n9\n3\n2\n0\n');
  });

  test.each([
    ['SELECT * FROM d.u FINAL', /Storage MergeTree doesn't support FINAL/],
    ["SELECT * FROM remote('127.0.0.1', d.t)", /Every server reads every table/],
    ["SELECT * FROM cluster(any, file('absent.txt'))", /ACCESS_DENIED/],
    ["SELECT * FROM merge(d, '(')", /CANNOT_COMPILE_REGEXP/],
    ["INSERT INTO d.merged VALUES (1, 'a')", /not supported by storage Merge/],
  ])('%s is refused', async (sql, message) => expect(await errorOf(sql)).toMatch(message));
});

describe('dictionaries', () => {
  const over = (table: string) => `SOURCE(CLICKHOUSE(TABLE '${table}')) LIFETIME(300)`;
  beforeAll(() =>
    onBoth(`CREATE TABLE d.places (id UInt64, parent UInt64, name String, since Date, until Date) ORDER BY id;
      INSERT INTO d.places VALUES (1, 0, 'world', '2020-01-01', '2020-12-31'), (2, 1, 'asia', '2021-01-01', '2021-12-31');
      CREATE DICTIONARY d.flat (id UInt64, parent UInt64 HIERARCHICAL, name String DEFAULT '?', loud String EXPRESSION upper(name))
        PRIMARY KEY id ${over('places')} LAYOUT(FLAT());
      CREATE DICTIONARY d.cached (name String, id UInt64) PRIMARY KEY name
        SOURCE(CLICKHOUSE(TABLE places WHERE 'id > 1')) LIFETIME(MIN 1 MAX 2) LAYOUT(COMPLEX_KEY_CACHE(SIZE_IN_CELLS 10));
      CREATE DICTIONARY d.ranged (id UInt64, since Date, until Date, name String) PRIMARY KEY id ${over('places')}
        LAYOUT(RANGE_HASHED()) RANGE(MIN since MAX until);
      CREATE DICTIONARY d.nets (prefix String, label String) PRIMARY KEY prefix
        SOURCE(CLICKHOUSE(QUERY $$SELECT '192.0.2.0/24', max(name) FROM d.places$$)) LIFETIME(0) LAYOUT(IP_TRIE())`),
  );

  test.each([
    "SELECT dictGet('d.flat', ('name', 'loud'), k), dictHas(d.flat, k) FROM d.t ORDER BY k",
    "SELECT dictGetHierarchy('d.flat', 2), dictIsIn('d.flat', 2, 1), dictGetOrNull('d.flat', 'name', 5)",
    "SELECT arrayMap(n -> dictGetOrDefault('d.cached', 'id', n, 99), ['world', 'asia'])",
    "SELECT dictGet('d.ranged', 'name', 1, toDate('2020-05-05')), dictGet('d.ranged', 'name', 1, toDate('2021-05-05'))",
    "SELECT dictGet('d.nets', 'label', toIPv4('192.0.2.9'))",
    'SELECT * FROM d.flat ORDER BY id',
    "SELECT k, name FROM d.t JOIN dictionary('d.flat') AS f ON k = f.id ORDER BY k",
    'SHOW CREATE DICTIONARY d.flat',
  ])('%s', expectSame);

  test('it shows every write at once, also inside a transaction', async () => {
    const name = "SELECT dictGet('d.flat', 'name', 3)";
    const session = { session_id: 'fresh' };
    await house.query('BEGIN', session);
    await house.query("INSERT INTO d.places (id, name) VALUES (3, 'laos')", session);
    expect([await house.query(name, session), await house.query(name)]).toEqual(['laos\n', '?\n']);
    await house.query('COMMIT', session);
    expect(await house.query(name)).toBe('laos\n');
    await house.query('DELETE FROM d.places WHERE id = 3');
    expect(await house.query(name)).toBe('?\n');
  });

  test('defaults and mutations can call it', async () => {
    await house.query(
      "CREATE TABLE visits (id UInt64, place String DEFAULT dictGet(flat, 'name', id), loud String MATERIALIZED dictGet('flat', 'loud', id)) ORDER BY ()",
      { database: 'd' },
    );
    await house.query('INSERT INTO d.visits (id) VALUES (1)');
    await house.query('ALTER TABLE d.visits RENAME COLUMN id TO code');
    await house.query('INSERT INTO d.visits FORMAT JSONEachRow {"code": 2}');
    await house.query("ALTER TABLE d.visits UPDATE place = dictGet('d.flat', 'loud', 2) WHERE code = 1");
    expect(await house.query('SELECT place, loud FROM d.visits ORDER BY code')).toBe('ASIA\tWORLD\nasia\tASIA\n');
    expect(await house.query('SHOW CREATE d.visits FORMAT Raw')).toContain("DEFAULT dictGet('d.flat', 'name', code)");
    await house.query("ALTER TABLE d.visits ADD COLUMN up UInt64 DEFAULT dictGet('d.flat', 'parent', code)");
    await house.query('ALTER TABLE d.visits UPDATE code = 2 WHERE code = 1');
    expect(await house.query('SELECT loud, up FROM d.visits ORDER BY up')).toBe('ASIA\t0\nASIA\t1\n');
    const reading =
      "CREATE TABLE d.bad (s String DEFAULT dictGet('d.flat', 'name', length(file('absent.txt')))) ORDER BY ()";
    expect(await errorOf(reading)).toMatch(/ACCESS_DENIED/);
  });

  test('a password is not kept, and other sources are refused', async () => {
    const create = (source: string) =>
      errorOf(
        `CREATE OR REPLACE DICTIONARY d.other (id UInt64) PRIMARY KEY id SOURCE(${source}) LAYOUT(FLAT()) LIFETIME(0)`,
      );
    expect(await create("CLICKHOUSE(HOST 'localhost' TABLE 'places' PASSWORD 'sesame')")).toBe('');
    expect(await house.query('SHOW CREATE d.other')).not.toContain('sesame');
    expect(await create("CLICKHOUSE(HOST 'elsewhere.invalid' TABLE 'places')")).toMatch(/another host/);
    expect(await create("FILE(PATH 'absent.txt' FORMAT 'TSV')")).toMatch(/source FILE is not supported/);
    await create("CLICKHOUSE(QUERY 'SELECT length(file(\\'absent.txt\\'))')");
    expect(await errorOf('SELECT * FROM d.other')).toMatch(/ACCESS_DENIED/);
    await create("CLICKHOUSE(TABLE 'other')");
    expect(await errorOf('SELECT * FROM d.other')).toMatch(/TOO_DEEP_RECURSION/);
    expect(await errorOf("SELECT dictHas('d.t', 1)")).toMatch(/Dictionary \(`d.t`\) not found/);
  });
});
