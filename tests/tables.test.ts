/** Engines, ALTER, partitions and TTL: what they promise beyond agreeing with ClickHouse. */
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { eventually } from './support/cluster.ts';
import { filesUnder, startWarehouse, type Warehouse } from './support/warehouse.ts';

let house: Warehouse;
beforeAll(async () => {
  house = await startWarehouse();
});
afterAll(() => house?.stop());

/** Runs statements that `;` parts, and gives all their output. */
async function run(script: string, options = {}, server = house) {
  let output = '';
  for (const sql of script.split(';')) output += await server.query(sql, options);
  return output;
}
const errorOf = async (sql: string, options = {}) => (await house.request(sql, options)).text;
const objects = async (server = house) =>
  (await filesUnder(server.data)).filter((path) => path.includes('/default/parts/'));

async function objectsWrittenBy(script: string) {
  const before = new Set(await objects());
  await run(script);
  return (await objects()).filter((path) => !before.has(path)).length;
}

describe('CREATE', () => {
  test.each([
    "(d Date, v UInt8) ENGINE = ReplicatedReplacingMergeTree('/tables/{shard}/t', '{replica}', v) PARTITION BY toYYYYMM(d) ORDER BY d TTL d + toIntervalDay(1) TO VOLUME 'cold', d + toIntervalYear(90) SETTINGS storage_policy = 'tiers', index_granularity = 8192",
    "(a UInt8 DEFAULT 1 + 2 COMMENT 'x' CODEC(ZSTD(3)), s String, INDEX i s TYPE text(tokenizer = splitByNonAlpha) GRANULARITY 100000000, CONSTRAINT c CHECK a > 0, PROJECTION p (SELECT s, count() GROUP BY s)) ENGINE = SharedMergeTree ORDER BY a SAMPLE BY a SETTINGS index_granularity = 8192 COMMENT 'y'",
    '(a UInt8) ENGINE = TinyLog',
    "(a UInt8) ENGINE = Distributed('{cluster}', 'default', 'other', rand())",
  ])('SHOW CREATE gives back %s', async (definition) => {
    await run(`CREATE OR REPLACE TABLE shown ON CLUSTER '{cluster}' ${definition}`);
    const formatted = await house.query('SELECT formatQuery({sql:String}) FORMAT TSVRaw', {
      param_sql: `CREATE TABLE default.shown ${definition}`,
    });
    expect(await run('SHOW CREATE shown FORMAT TSVRaw')).toBe(formatted);
  });

  test('the old form of MergeTree is partitioned by month', async () => {
    await run(
      "CREATE TABLE old (d Date, k UInt8, v UInt8) ENGINE = SummingMergeTree(d, k, (d, k), 8192, v); INSERT INTO old VALUES ('2020-02-03', 1, 2), ('2020-02-03', 1, 3)",
    );
    expect(
      await run("SELECT _partition_id, v FROM old FINAL; SELECT sampling_key FROM system.tables WHERE name = 'old'"),
    ).toBe('202002\t5\nk\n');
  });

  test.each([
    ["(a UInt8) ENGINE = File(CSV, '/etc/passwd')", 'engine File is not supported'],
    ["AS generateRandom('a UInt8')", 'Create a view'],
    ['(a UInt8, CONSTRAINT c CHECK a IN old) ORDER BY a', 'cannot read another table'],
    ['(a UInt8) ENGINE = Memory ORDER BY a', 'has no keys'],
    ['(a UInt8) ENGINE = Memory SETTINGS max_rows_to_keep = 5', 'max_rows_to_keep'],
    ['(a UInt8) ORDER BY a SETTINGS no_such = 1', "Unknown setting 'no_such'"],
    ["(d Date, s String) ORDER BY d TTL d WHERE s = file('x')", 'Function file'],
    ['(s String, PROJECTION p (SELECT file(s) ORDER BY s)) ORDER BY s', 'Function file'],
    ['(s String, PROJECTION `../p` (SELECT s ORDER BY s)) ORDER BY s', "projection's name"],
  ])('refuses %s', async (definition, message) => {
    expect(await errorOf(`CREATE TABLE refused ${definition}`)).toContain(message);
  });

  test('OR REPLACE may read the table that it replaces, and leaves it if it fails', async () => {
    await run(
      'CREATE TABLE twice ORDER BY n AS SELECT 1 AS n; CREATE OR REPLACE TABLE twice ORDER BY n AS SELECT n + 1 AS n FROM twice',
    );
    expect(await errorOf('CREATE OR REPLACE TABLE twice ORDER BY n AS SELECT throwIf(n) AS n FROM twice')).toContain(
      'throwIf',
    );
    expect(await run('SELECT n FROM twice')).toBe('2\n');
  });

  test('a temporary table hides its namesake from its own session alone', async () => {
    await run('CREATE TABLE both ENGINE = Log AS SELECT 1 AS n');
    const session = { session_id: 'temporary' };
    await run(
      'CREATE TEMPORARY TABLE both (n UInt8); INSERT INTO both VALUES (3), (2); INSERT INTO both VALUES (0)',
      session,
    );
    expect([await run('SELECT n FROM both', session), await run('SELECT n FROM both')]).toEqual(['3\n2\n0\n', '1\n']);
    expect(await run('DROP TABLE both; SELECT n FROM both', session)).toBe('1\n');
    expect(await errorOf('CREATE TEMPORARY TABLE alone (n UInt8)')).toContain('needs a session');
  });
});

describe('ALTER', () => {
  const create = (name: string, columns: string, values: string) =>
    run(`CREATE TABLE ${name} (k UInt8, ${columns}) ORDER BY k; INSERT INTO ${name} VALUES ${values}`);

  test('a name that is used again finds none of the old values', async () => {
    await create('reused', 'a UInt32', '(1, 7)');
    await run(
      'ALTER TABLE reused RENAME COLUMN a TO b; ALTER TABLE reused DROP COLUMN b, ADD COLUMN b UInt32 DEFAULT 3',
    );
    await create('at_once', 'a UInt32', '(1, 7)');
    await run('ALTER TABLE at_once RENAME COLUMN a TO b, DROP COLUMN b, ADD COLUMN b UInt32 DEFAULT 3');
    expect(
      await run('SELECT b FROM reused; SELECT b FROM at_once; OPTIMIZE TABLE at_once FINAL; SELECT b FROM at_once'),
    ).toBe('3\n3\n3\n');
  });

  test('old rows keep the default that they were given', async () => {
    await create('paint', 'a UInt8', '(1, 7)');
    const script = `ALTER TABLE paint ADD COLUMN colour String DEFAULT 'blue', ADD COLUMN at DateTime64(6) DEFAULT now64(6);
      ALTER TABLE paint MODIFY COLUMN colour DEFAULT 'gray'`;
    expect(await objectsWrittenBy(script)).toBe(0);
    await run(`ALTER TABLE paint ADD COLUMN twice UInt8 DEFAULT 2 * a, ADD COLUMN id UUID DEFAULT generateUUIDv4()`);
    const first = await run('SELECT * FROM paint');
    await run(
      'ALTER TABLE paint MODIFY COLUMN twice DEFAULT 3 * a; INSERT INTO paint (k, a) VALUES (2, 7); OPTIMIZE TABLE paint FINAL',
    );
    expect(await run('SELECT * FROM paint WHERE k = 1')).toBe(first);
    expect(await run('SELECT colour, twice FROM paint ORDER BY k')).toBe('blue\t14\ngray\t21\n');
  });

  test('a default that reads a column outlives a change of that column', async () => {
    await create('follows', 'a UInt8', '(1, 7)');
    await run(
      `ALTER TABLE follows ADD COLUMN copy String DEFAULT toTypeName(a); ALTER TABLE follows MODIFY COLUMN a UInt16`,
    );
    expect(await run('SELECT copy FROM follows')).toBe('UInt8\n');
  });

  test('what needs no rewrite writes no object', async () => {
    await create(
      'lazy',
      "a UInt8, e Enum('x' = 1), s String, n Nested(p UInt8, q UInt8)",
      "(1, 7, 'x', 's', [1, 2], [3, 4])",
    );
    const script = `ALTER TABLE lazy RENAME COLUMN a TO z; ALTER TABLE lazy RENAME COLUMN s TO a; ALTER TABLE lazy DROP COLUMN n.p;
      ALTER TABLE lazy MODIFY COLUMN z Nullable(Int32), MODIFY COLUMN e Enum('x' = 1, 'y' = 2), ADD COLUMN n.r Array(String);
      ALTER TABLE lazy ADD INDEX i z TYPE minmax; RENAME TABLE lazy TO idle; ALTER TABLE idle MODIFY SETTING parts_to_throw_insert = 9`;
    expect(await objectsWrittenBy(script)).toBe(0);
    expect(await run('SELECT * FROM idle')).toBe("1\t7\tx\ts\t[3,4]\t['','']\n");
    expect(
      await run('ALTER TABLE idle DROP COLUMN n; ALTER TABLE idle ADD COLUMN n.q Array(UInt8); SELECT n.q FROM idle'),
    ).toBe('[]\n');
  });

  test('a value of an Enum can go only while no row has it', async () => {
    await create('shrunk', "e Array(Enum('a' = 1, 'b' = 2, 'c' = 3))", "(1, ['b'])");
    await run("ALTER TABLE shrunk MODIFY COLUMN e Array(Enum('a' = 1, 'b' = 2))");
    expect(await errorOf("ALTER TABLE shrunk MODIFY COLUMN e Array(Enum('a' = 1))")).toContain('Unexpected value 2');
    expect(await errorOf('ALTER TABLE shrunk ADD COLUMN own UInt8 ALIAS k IN shrunk')).toContain('another table');
    expect(await objectsWrittenBy("ALTER TABLE shrunk MODIFY COLUMN e Array(Enum('a' = 1, 'b' = 2, 'z' = 9))")).toBe(0);
    expect(await run('SELECT * FROM shrunk')).toBe("1\t['b']\n");
  });

  test('a conversion that fails leaves the table and the store as they were', async () => {
    await create('kept', 's String', "(1, '5')");
    await run("INSERT INTO kept VALUES (2, 'five')");
    const before = await objects();
    expect(await errorOf('ALTER TABLE kept MODIFY COLUMN s UInt8')).toContain('five');
    expect(await run('SELECT s FROM kept ORDER BY k')).toBe('5\nfive\n');
    expect(await objects()).toEqual(before);
  });

  test("an index or a projection that takes another's name does not use its files", async () => {
    await run(`CREATE TABLE indexed (k UInt8, a UInt8, b UInt8, FOREIGN KEY (a) REFERENCES d.t (a) ON DELETE SET NULL, INDEX i a TYPE minmax, PROJECTION p (SELECT sum(a))) ORDER BY k;
      INSERT INTO indexed VALUES (1, 10, 20);
      DROP INDEX i ON indexed; ALTER TABLE indexed DROP PROJECTION p;
      CREATE INDEX i ON indexed (b) TYPE minmax; ALTER TABLE indexed ADD PROJECTION p (SELECT sum(b))`);
    const kernel = { use_compiled_engine: 0 };
    expect(await run('SELECT k FROM indexed WHERE b = 20; SELECT sum(b) FROM indexed', kernel)).toBe('1\n20\n');
    await run('ALTER TABLE indexed MATERIALIZE PROJECTION p');
    expect(await run('SELECT sum(b) FROM indexed SETTINGS force_optimize_projection = 1, max_rows_to_read = 1')).toBe(
      '20\n',
    );
  });

  test('parts with different projections merge into one that has them all', async () => {
    await create('mixed', 'a UInt8, PROJECTION old (SELECT * ORDER BY a), PROJECTION gone (SELECT max(a))', '(0, 1)');
    await run(`ALTER TABLE mixed ADD PROJECTION p (SELECT a, count() GROUP BY a), ADD COLUMN z UInt8, DROP PROJECTION gone;
      INSERT INTO mixed VALUES (1, 1, 1); OPTIMIZE TABLE mixed FINAL`);
    expect(
      await run('SELECT a, count() FROM mixed GROUP BY a SETTINGS force_optimize_projection = 1, max_rows_to_read = 1'),
    ).toBe('1\t2\n');
  });

  test('a projection of a large part spares reading the part', async () => {
    await run(`CREATE TABLE projected (k UInt64, h UInt64, x UInt64, PROJECTION p (SELECT k, h ORDER BY h)) ORDER BY k;
      INSERT INTO projected SELECT number, intHash64(number), intHash32(number) FROM numbers(300000); ALTER TABLE projected RENAME COLUMN x TO y`);
    const lookup = 'FROM projected WHERE h = intHash64(77)';
    expect(await run(`SELECT k ${lookup} SETTINGS max_rows_to_read = 10000; SELECT y = intHash32(77) ${lookup}`)).toBe(
      '77\n1\n',
    );
  });

  test('an insert that began under an earlier schema lands whole', async () => {
    await create('overtaken', 'a String, b UInt8', "(0, '1', 1)");
    const session = { session_id: 'overtaken' };
    await run("BEGIN; INSERT INTO overtaken VALUES (1, '12', 2)", session);
    await run(`ALTER TABLE overtaken MODIFY COLUMN a UInt16, DROP COLUMN b; ALTER TABLE overtaken RENAME COLUMN a TO b;
      ALTER TABLE overtaken ADD COLUMN a UInt8 DEFAULT 9; RENAME TABLE overtaken TO moved`);
    await run('COMMIT', session);
    expect(await run('SELECT k, b + 1, a FROM moved ORDER BY k')).toBe('0\t2\t9\n1\t13\t9\n');
  });
});

describe('mutations', () => {
  test("deleting one user's rows writes only the parts that hold them", async () => {
    await run(`CREATE TABLE visits (day UInt8, user String) PARTITION BY day ORDER BY tuple();
      INSERT INTO visits SELECT number % 10, if(number IN (3, 13, 14), 'kim', 'lou') FROM numbers(100); INSERT INTO visits VALUES (20, 'kim')`);
    expect(await objectsWrittenBy("DELETE FROM visits WHERE user = 'kim'")).toBe(2);
    expect(
      await run(
        "SELECT user, count() FROM visits GROUP BY user; SELECT is_done FROM system.mutations WHERE table = 'visits'",
      ),
    ).toBe('lou\t97\n1\n');
  });

  test('a part of several slices keeps its rows and their order', async () => {
    await run(`CREATE TABLE sliced (k UInt8, n UInt32) ORDER BY k; INSERT INTO sliced SETTINGS min_insert_block_size_rows = 2e6 SELECT 1, number FROM numbers(1500000);
      DELETE FROM sliced WHERE n % 1000 = 0; UPDATE sliced SET n = n + 1 WHERE n = 1499999`);
    const read =
      'SELECT count(), sum(n), groupArray(n) = arraySort(groupArray(n)) FROM sliced SETTINGS max_threads = 1';
    expect(await run(read)).toBe(`1498500\t${(1499999 * 1500000) / 2 - (1000 * 1499 * 1500) / 2 + 1}\t1\n`);
  });

  test.each([
    ['MODIFY COLUMN x String', '1\t1\t1\t[5]'],
    ['DROP COLUMN x, UPDATE y = 2 WHERE 1', '1\t2\t[5]'],
    ['MODIFY COLUMN x Nullable(UInt64), UPDATE y = 2 WHERE 1, UPDATE x = NULL WHERE y = 2', '1\t\\N\t2\t[5]'],
    ['RENAME COLUMN n.a TO n.b, UPDATE y = 2 WHERE 1, DROP COLUMN x, UPDATE n.b = [6] WHERE 1', '1\t2\t[6]'],
  ])('a wide part can be read and merged after %s', async (commands, row) => {
    await run(`CREATE OR REPLACE TABLE wide (id UInt32, x UInt32, y UInt32, n Nested(a UInt8)) ORDER BY id SETTINGS min_bytes_for_wide_part = 0;
      INSERT INTO wide VALUES (1, 1, 1, [5]); ALTER TABLE wide ${commands}`);
    expect(await run('SELECT * FROM wide; OPTIMIZE TABLE wide FINAL; SELECT * FROM wide')).toBe(`${row}\n${row}\n`);
  });

  test("a column can have its table's name, and be named in full", async () => {
    await run(`CREATE TABLE data (id UInt8, data JSON) ORDER BY id; INSERT INTO data VALUES (1, '{}'), (2, '{}'), (3, '{}');
      DELETE FROM data WHERE id = 1; CREATE TABLE full ORDER BY id AS SELECT id FROM data; DELETE FROM full WHERE default.full.id = 2`);
    expect(await run('SELECT id FROM full')).toBe('3\n');
  });

  test('a column that has expired does not take a later default', async () => {
    await run(`CREATE TABLE faded (d Date, v Int32 TTL d + INTERVAL 1 DAY) ORDER BY d SETTINGS min_bytes_for_wide_part = 0;
      INSERT INTO faded VALUES ('2020-01-01', 5); OPTIMIZE TABLE faded FINAL; ALTER TABLE faded MODIFY COLUMN v DEFAULT 9`);
    expect(await run('SELECT v FROM faded; SELECT count() FROM faded WHERE v = 0')).toBe('0\n1\n');
  });

  test('a subquery over the same table picks the rows of the right part', async () => {
    await run(`CREATE TABLE own (id UInt8) ORDER BY id; INSERT INTO own VALUES (1); INSERT INTO own VALUES (2);
      SELECT toString(id) FROM own WHERE id = 2; DELETE FROM own WHERE id IN (SELECT max(id) FROM own)`);
    expect(await run('SELECT id FROM own')).toBe('1\n');
  });

  test('a row can be marked as deleted, and values whose inputs are gone are not computed again', async () => {
    await run(`CREATE TABLE soft (id UInt8, ver UInt8, del UInt8, raw String EPHEMERAL, size MATERIALIZED length(raw)) ENGINE = ReplacingMergeTree(ver, del) ORDER BY id;
      INSERT INTO soft (id, raw) VALUES (1, 'a'), (2, 'abc'); UPDATE soft SET del = 1 WHERE id = 1`);
    expect(await errorOf('ALTER TABLE soft MATERIALIZE COLUMN size')).toContain('EPHEMERAL');
    expect(await run('SELECT id, size FROM soft FINAL')).toBe('2\t3\n');
  });

  test('an expired value takes the present default, and a copy with an engine has no TTL', async () => {
    await run(`CREATE TABLE reset (d Date) ORDER BY d TTL d + INTERVAL 90 YEAR; ALTER TABLE reset ADD COLUMN f UInt8 DEFAULT 1 TTL d + INTERVAL 1 DAY;
      ALTER TABLE reset MODIFY COLUMN f DEFAULT 2; INSERT INTO reset VALUES ('2020-01-01', 9); OPTIMIZE TABLE reset FINAL; CREATE TABLE archive AS reset ENGINE = MergeTree`);
    expect(await run('SELECT f FROM reset')).toBe('2\n');
    expect(await run('SHOW CREATE archive')).not.toContain('90');
  });

  test('subqueries see the whole table as it was, and what follows from a column is computed again', async () => {
    await run(`CREATE TABLE sums (k UInt8, v UInt8, twice MATERIALIZED 2 * v) PARTITION BY k ORDER BY k; INSERT INTO sums VALUES (1, 1), (2, 5), (3, 9);
      ALTER TABLE sums UPDATE v = v + (SELECT sum(v) FROM sums) WHERE k > 1, DELETE IN PARTITION 3 WHERE v > 10`);
    expect(await run('SELECT k, v, twice FROM sums ORDER BY k')).toBe('1\t1\t2\n2\t20\t40\n');
  });

  test.each([
    ['UPDATE k = 1 WHERE 1', 'CANNOT_UPDATE_COLUMN'],
    ['UPDATE twice = 1 WHERE 1', 'CANNOT_UPDATE_COLUMN'],
    ['UPDATE v = nothing WHERE k = 99', 'UNKNOWN_IDENTIFIER'],
    ['UPDATE v = 0 WHERE k = 1, UPDATE v = throwIf(k = 2) WHERE 1', 'FUNCTION_THROW_IF_VALUE_IS_NON_ZERO'],
    ['DELETE WHERE (k + 10 AS v) = 11', 'An alias in a mutation'],
    ['DELETE WHERE arrayJoin([1, 2]) = k', 'UNEXPECTED_EXPRESSION'],
    ["UPDATE v = length(file('x')) WHERE 1", 'ACCESS_DENIED'],
  ])('%s fails, and changes nothing', async (command, code) => {
    expect(await errorOf(`ALTER TABLE sums ${command}`)).toContain(code);
    expect(await run('SELECT sum(v) FROM sums')).toBe('21\n');
  });
});

describe('partitions', () => {
  const rows = (name: string) => run(`SELECT groupArray(v) FROM (SELECT v FROM ${name} ORDER BY v)`);
  const columns = '(p UInt8, v UInt8) PARTITION BY p ORDER BY v';

  test('move between tables without a new object', async () => {
    await run(
      `CREATE TABLE live ${columns}; CREATE TABLE stage AS live; INSERT INTO live VALUES (1, 1), (2, 2), (3, 3); INSERT INTO stage VALUES (1, 10)`,
    );
    const script = `ALTER TABLE live REPLACE PARTITION ID '1' FROM stage; ALTER TABLE live MOVE PARTITION 2 TO TABLE stage;
      ALTER TABLE stage ATTACH PARTITION 3 FROM live; ALTER TABLE live DETACH PARTITION 3; CREATE TABLE clone CLONE AS stage`;
    expect(await objectsWrittenBy(script)).toBe(0);
    expect([await rows('live'), await rows('stage'), await rows('clone')]).toEqual([
      '[10]\n',
      '[2,3,10]\n',
      '[2,3,10]\n',
    ]);
    await run('EXCHANGE TABLES live AND stage; TRUNCATE live; ALTER TABLE stage ATTACH PARTITION 3');
    expect([await rows('live'), await rows('stage')]).toEqual(['[]\n', '[3,10]\n']);
    expect(await errorOf('ALTER TABLE stage REPLACE PARTITION 3 FROM live')).toContain('no rows in that partition');
    expect(await errorOf('ALTER TABLE stage DROP PARTITION tuple(arrayJoin([3, 1]))')).toContain('one value');
    expect(await errorOf('ALTER TABLE stage DROP PARTITION 257')).toContain('CANNOT_CONVERT_TYPE');
  });

  test('go by name between tables whose columns have other histories, and follow ALTER while detached', async () => {
    await run(`CREATE TABLE a (v UInt8, w UInt8) ORDER BY tuple(); CREATE TABLE b (w UInt8, v UInt8) ORDER BY tuple(); INSERT INTO a VALUES (1, 2);
      ALTER TABLE b ATTACH PARTITION tuple() FROM a; ALTER TABLE b DETACH PART 'all_1_1_0'; ALTER TABLE b MODIFY COLUMN v String; ALTER TABLE b ATTACH PART 'all_1_1_0'`);
    expect(await run('SELECT v || v, w FROM b')).toBe('11\t2\n');
  });

  test('_part is the name that system.parts shows and DROP PART takes', async () => {
    await run(
      `CREATE TABLE named ${columns}; INSERT INTO named VALUES (1, 1); INSERT INTO named VALUES (1, 2); OPTIMIZE TABLE named; INSERT INTO named VALUES (1, 3)`,
    );
    expect(await run('SELECT _part, count() FROM named GROUP BY _part ORDER BY _part FORMAT TSVWithNames')).toBe(
      '_part\tcount()\n1_1_2_1\t2\n1_3_3_0\t1\n',
    );
    expect(await run("SELECT name FROM system.parts WHERE table = 'named' ORDER BY name")).toBe('1_1_2_1\n1_3_3_0\n');
    await run("ALTER TABLE named DROP PART '1_1_2_1'");
    expect(await rows('named')).toBe('[3]\n');
  });

  test('dropped rows can be inserted again under their token, and other tokens still hold', async () => {
    const insert = (p: number) =>
      run(`INSERT INTO tokens VALUES (${p}, ${p})`, { insert_deduplication_token: `t${p}` });
    await run(`CREATE TABLE tokens ${columns}`);
    await insert(1).then(() => insert(2));
    await run('ALTER TABLE tokens DROP PARTITION 1');
    await insert(1).then(() => insert(2));
    expect(await rows('tokens')).toBe('[1,2]\n');
    const both = () => run('INSERT INTO tokens VALUES (7, 7), (8, 8)', { insert_deduplication_token: 'both' });
    await both()
      .then(() => run('ALTER TABLE tokens DROP PARTITION 7'))
      .then(both)
      .then(both);
    expect(await rows('tokens')).toBe('[1,2,7,8]\n');
  });

  test('a detached partition takes a repeated insert', async () => {
    const insert = 'INSERT INTO windowed VALUES (1, 1), (2, 2)';
    await run(
      `CREATE TABLE windowed ${columns} SETTINGS non_replicated_deduplication_window = 9; ${insert}; ALTER TABLE windowed DETACH PARTITION 1; ${insert}`,
    );
    expect(await rows('windowed')).toBe('[1,2]\n');
  });

  test('are found by a nullable key, and a number is not taken for a date', async () => {
    await run(`CREATE TABLE days (d Nullable(Date), v UInt8) PARTITION BY d ORDER BY v SETTINGS allow_nullable_key = 1;
      INSERT INTO days VALUES (NULL, 1), ('2020-01-01', 2), ('2020-01-02', 3); ALTER TABLE days DROP PARTITION tuple(NULL), DROP PARTITION '2020-01-01'`);
    expect(await errorOf('ALTER TABLE days DROP PARTITION 20200102')).toContain('is no date');
    expect(await rows('days')).toBe('[3]\n');
  });
});

describe('with merges and collection running', () => {
  let busy: Warehouse;
  beforeAll(async () => {
    busy = await startWarehouse({ args: ['--merges', '2', '--retention-seconds', '1'] });
  });
  afterAll(() => busy?.stop());
  const go = (script: string) => run(script, {}, busy);

  test('TTL removes rows and values unasked, also when it is set later', async () => {
    await go(`CREATE TABLE aging (k UInt8, at DateTime, note String TTL at + INTERVAL 1 HOUR) ORDER BY k TTL at + INTERVAL 1 DAY WHERE k > 0;
      SYSTEM STOP TTL MERGES aging;
      INSERT INTO aging VALUES (0, '2001-01-01', 'a'), (1, '2001-01-01', 'b'), (2, now() - 7200, 'c'), (3, now() + 3600, 'd');
      OPTIMIZE TABLE aging FINAL`);
    expect(await go('SELECT count() FROM aging; SYSTEM START TTL MERGES aging')).toBe('4\n');
    await eventually(async () => expect(await go('SELECT k, note FROM aging ORDER BY k')).toBe('0\t\n2\t\n3\td\n'));
    expect(await go('ALTER TABLE aging MODIFY TTL at + INTERVAL 1 MINUTE; SELECT k FROM aging')).toBe('3\n');
    await go('ALTER TABLE aging MODIFY TTL at - INTERVAL 1 DAY SETTINGS materialize_ttl_after_modify = 0');
    await eventually(async () => expect(await go('SELECT count() FROM aging')).toBe('0\n'));
  });

  test('deleted bytes leave the store, and a shared or detached part stays', async () => {
    await go(`CREATE TABLE secrets (p UInt8, s String) PARTITION BY p ORDER BY s; INSERT INTO secrets VALUES (1, 'kim'), (1, 'lou'), (2, 'max'), (3, 'ned');
      CREATE TABLE copies AS secrets; ALTER TABLE copies ATTACH PARTITION 2 FROM secrets; ALTER TABLE secrets DROP PARTITION 2, DETACH PARTITION 3;
      DELETE FROM secrets WHERE s = 'kim'`);
    await eventually(async () => expect(await objects(busy)).toHaveLength(3));
    expect(
      await go('ALTER TABLE secrets ATTACH PARTITION 3; SELECT s FROM secrets ORDER BY s; SELECT s FROM copies'),
    ).toBe('lou\nned\nmax\n');
  });

  test('no insert is lost or refused while columns change and rows are updated', async () => {
    await go('CREATE TABLE ingest (k UInt32, v UInt32, spare UInt8 DEFAULT 5) ORDER BY k');
    let [sent, isDone] = [0, false];
    const writers = Array.from({ length: 4 }, async () => {
      while (!isDone) await go(`INSERT INTO ingest (k, v) VALUES (${++sent}, ${sent})`);
    });
    const altering = (async () => {
      for (let round = 0; round < 2; round++) {
        await go(`ALTER TABLE ingest MODIFY COLUMN v String; ALTER TABLE ingest RENAME COLUMN spare TO other; ALTER TABLE ingest ADD COLUMN spare UInt8 DEFAULT 6;
          ALTER TABLE ingest UPDATE other = 5 WHERE k % 2 = 0; ALTER TABLE ingest MODIFY COLUMN v UInt32; ALTER TABLE ingest DROP COLUMN spare, RENAME COLUMN other TO spare`);
      }
    })();
    await Promise.all([altering.finally(() => (isDone = true)), ...writers]);
    expect(await go('SELECT count(), uniqExact(k), countIf(k != v OR spare != 5) FROM ingest')).toBe(
      `${sent}\t${sent}\t0\n`,
    );
  });
});
