/** The builder on a real server. What it stored is checked by asking the same question with cubes and without. */
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { eventually } from './support/cluster.ts';
import { startWarehouse, type Warehouse } from './support/warehouse.ts';

let server: Warehouse;
beforeAll(async () => {
  server = await startWarehouse();
});
afterAll(() => server.stop());

async function run(...statements: string[]) {
  let last = '';
  for (const sql of statements) last = await server.query(sql);
  return last.trim();
}

const ofCube = (name: string, columns: string) => run(`SELECT ${columns} FROM system.cubes WHERE name = '${name}'`);
const ofCuboids = (name: string, columns: string) =>
  run(`SELECT DISTINCT ${columns} FROM system.cuboids WHERE cube = '${name}'`);

/** The fact rows that a sync reads, with those that the builder got to first. */
async function rowsReadFor(name: string, ...statements: string[]) {
  const total = async () => Number(await run(`SELECT sum(read_rows) FROM system.jobs WHERE name = '${name}'`));
  const before = await total();
  await run(...statements, `SYSTEM SYNC CUBE ${name}`);
  return (await total()) - before;
}

async function expectFromCube(sql: string, on = server) {
  const settings = { use_result_cache: '0' };
  const { route, text } = await on.request(sql, settings);
  expect(text).toBe(await on.query(sql, { ...settings, use_cubes: '0' }));
  expect(route, sql).toBe('cube');
}

/** A fact table `NAME_f` of (p, k, v), partitioned by p. */
const createFact = (name: string, engine = 'MergeTree', rest = '') =>
  `CREATE TABLE ${name}_f (p UInt8, k UInt32, v Int64) ENGINE = ${engine} PARTITION BY p ORDER BY k ${rest}`;
const insert = (name: string, rows: number, p = 0) =>
  `INSERT INTO ${name}_f SELECT ${p}, number % 10, number FROM numbers(${rows})`;
const sums = (name: string) => `SELECT k, count(), sum(v) FROM ${name}_f GROUP BY k`;
const createCube = (name: string, rules = '') => `CREATE CUBE ${name} ${rules} AS ${sums(name)}`;
const expectSums = (name: string) => expectFromCube(`${sums(name)} ORDER BY k`);

test('every kind of measure and dimension survives builds, smaller cuboids, merges and rollups', async () => {
  const measures = `count(), count(n), sum(big), sum(n), avg(big), min(s), max(n), minIf(k, k > 500), uniq(k), uniqExact(k),
    uniqExact(toString(k)), uniqExact(n), quantilesExact(0.5, 0.9)(k), quantileTiming(0.5)(k), sumMap([k % 3], [k]),
    argMax(s, id), groupBitOr(k)`;
  const top = 'topK(20)(k % 5)';
  const add = (from: number) =>
    `INSERT INTO kinds_f SELECT number, number % 3, toString(number % 2), nullIf(number % 3, 0), nullIf(toString(number % 4), '1'),
       number % 700, number / 8 FROM numbers(${from}, 100000)`;
  await run(
    `CREATE TABLE kinds_f (id UInt64, d Date, s LowCardinality(String), n Nullable(UInt8), ln LowCardinality(Nullable(String)),
       k UInt32, big Decimal(30, 3)) ENGINE = MergeTree ORDER BY d`,
    ...[0, 100_000, 200_000].map(add),
    `CREATE CUBE kinds CUBOID (d, s, n, ln) CUBOID (n, ln) CUBOID () AS
       SELECT d, s, n, ln, ${measures}, ${top} FROM kinds_f GROUP BY d, s, n, ln`,
  );
  const check = async () => {
    expect(await ofCuboids('kinds', 'pieces, parts')).toBe('1\t1');
    for (const keys of ['d, s, n, ln', 'n, ln'])
      await expectFromCube(
        `SELECT ${keys}, ${measures}, arraySort(${top}) FROM kinds_f GROUP BY ${keys} ORDER BY ${keys}`,
      );
    await expectFromCube(`SELECT ${measures} FROM kinds_f`);
  };
  await run('SYSTEM SYNC CUBE kinds');
  expect(await run("SELECT sum(read_rows) FROM system.jobs WHERE name = 'kinds'")).toBe('300000');
  await check();
  await run(add(300_000), 'SYSTEM SYNC CUBE kinds', 'OPTIMIZE TABLE kinds_f', 'SYSTEM SYNC CUBE kinds');
  await check();
});

test('only new and changed parts are read, and pieces that nothing can use go', async () => {
  await run(createFact('inc'), createCube('inc', 'CUBOID (k)'));
  const inserts = [0, 0, 1, 2].map((p) => insert('inc', 150_000, p));
  expect(await rowsReadFor('inc', ...inserts)).toBe(600_000);
  expect(await ofCuboids('inc', 'pieces, stored_pieces, rows')).toBe('1\t5\t10');
  expect(await rowsReadFor('inc', 'OPTIMIZE TABLE inc_f PARTITION 0')).toBe(0);
  expect(await ofCuboids('inc', 'pieces, stored_pieces')).toBe('1\t4');
  expect(await rowsReadFor('inc', 'DELETE FROM inc_f WHERE p = 1 AND k = 3')).toBe(135_000);
  await expectSums('inc');
  expect(await rowsReadFor('inc', 'ALTER TABLE inc_f DROP PARTITION 2')).toBe(0);
  // A copy of a merged part is not its inputs.
  expect(await rowsReadFor('inc', 'ALTER TABLE inc_f ATTACH PARTITION 0 FROM inc_f')).toBe(300_000);
  await expectSums('inc');
  await run('TRUNCATE TABLE inc_f', 'SYSTEM SYNC CUBE inc');
  expect(await ofCube('inc', 'state, pieces, bytes')).toBe('ready\t0\t0');
});

test('a new cuboid is made from the pieces of a larger one', async () => {
  await run(createFact('grown'), insert('grown', 150_000), insert('grown', 20), insert('grown', 30));
  await run('CREATE CUBE grown CUBOID (p, k) AS SELECT p, k, count(), sum(v) FROM grown_f GROUP BY p, k');
  await run('SYSTEM SYNC CUBE grown');
  expect(await rowsReadFor('grown', 'ALTER CUBE grown ADD CUBOID (k)')).toBe(0);
  expect(await ofCube('grown', 'state, cuboids')).toBe('ready\t2');
  await expectSums('grown');
});

test('a merge that changes values, though not the number of rows, is built again', async () => {
  await run(
    'CREATE TABLE aged_f (d Date, k UInt32, v Int64 TTL d + 1) ENGINE = MergeTree ORDER BY k',
    "INSERT INTO aged_f VALUES ('2001-01-01', 1, 5)",
    "INSERT INTO aged_f VALUES ('2100-01-01', 1, 7)",
    createCube('aged', 'CUBOID (k)'),
    'SYSTEM SYNC CUBE aged',
  );
  expect(await rowsReadFor('aged', 'OPTIMIZE TABLE aged_f FINAL')).toBe(2);
  expect(await run(sums('aged'))).toBe('1\t2\t7');
  await expectSums('aged');
});

test('no cube answers for an expired column whose default differs at each read', async () => {
  const query = (column: string) => `SELECT k, max(${column}) FROM anew_f GROUP BY k`;
  await run(
    `CREATE TABLE anew_f (d Date, k UInt8, v UInt64 DEFAULT rand64() TTL d + 1, w UInt64 DEFAULT v + 1 TTL d + 1)
       ORDER BY k SETTINGS min_bytes_for_wide_part = 0`,
    "INSERT INTO anew_f VALUES ('2001-01-01', 1, 5, 6)",
    ...['d', 'v', 'w'].map((column) => `CREATE CUBE anew_${column} AS ${query(column)}`),
    'SYSTEM SYNC CUBE anew_v',
  );
  await expectFromCube(query('v'));
  await run('OPTIMIZE TABLE anew_f FINAL', ...['d', 'v', 'w'].map((column) => `SYSTEM SYNC CUBE anew_${column}`));
  await expectFromCube(query('d'));
  for (const column of ['v', 'w'])
    expect(await run(`EXPLAIN ${query(column)}`)).toContain(
      `not used, because some rows show the default of ${column}`,
    );
});

test('a change of a joined table builds again, and a merge of it does not', async () => {
  const star = 'SELECT name, count(), sum(v) FROM star_f JOIN star_d ON star_f.k = star_d.k GROUP BY name';
  const routeOfTotal = async () =>
    (await server.request('SELECT count(), sum(v) FROM star_f', { use_result_cache: '0' })).route;
  await run(
    createFact('star'),
    insert('star', 1000),
    'CREATE TABLE star_d (k UInt32, name String) ENGINE = MergeTree ORDER BY k',
    'INSERT INTO star_d SELECT number, toString(number % 3) FROM numbers(9)',
    `CREATE CUBE star CUBOID (name) AS ${star}`,
    'SYSTEM SYNC CUBE star',
  );
  // The join drops the rows of key 9, so the cube cannot stand for the fact table alone.
  expect(await routeOfTotal()).not.toBe('cube');
  expect(await rowsReadFor('star', "INSERT INTO star_d VALUES (9, 'last')")).toBe(1000);
  expect(await routeOfTotal()).toBe('cube');
  expect(await rowsReadFor('star', 'OPTIMIZE TABLE star_d')).toBe(0);
  const session = { session_id: 'own view' };
  for (const sql of ['BEGIN TRANSACTION', "INSERT INTO star_d VALUES (1, 'uncommitted')"])
    await server.query(sql, session);
  expect(await server.query(star, session)).toContain('uncommitted');
  await server.query('ROLLBACK', session);
  // As many rows come out as went in, but some are there twice.
  await run('DELETE FROM star_d WHERE k = 9', "INSERT INTO star_d VALUES (0, 'again')", 'SYSTEM SYNC CUBE star');
  expect(await routeOfTotal()).not.toBe('cube');
  await expectFromCube(`${star} ORDER BY name`);
  expect(await ofCube('star', 'pieces')).toBe('1');

  await run('DROP TABLE star_d');
  await expect(run('SYSTEM SYNC CUBE star')).rejects.toThrow(/default.star is broken.*star_d/);
  await eventually(async () => expect(await ofCube('star', 'state, pieces')).toBe('broken\t0'));
  await run('UNDROP TABLE star_d', 'SYSTEM SYNC CUBE star');
  await expectFromCube(`${star} ORDER BY name`);
});

test('a fact table can be joined to itself', async () => {
  const query = 'SELECT b.v AS w, count(), sum(a.v) FROM own_f a JOIN own_f b ON a.k = b.v GROUP BY w';
  await run(createFact('own'), insert('own', 100_000), insert('own', 5));
  await run(`CREATE CUBE own CUBOID (w) AS ${query}`, 'SYSTEM SYNC CUBE own');
  await expectFromCube(`${query} ORDER BY w`);
});

test('a build that fails shows why, holds up no other part, and ends with its cause', async () => {
  const query = 'SELECT k, sum(intDiv(100, v)) FROM bad_f GROUP BY k';
  await run(createFact('bad'), 'INSERT INTO bad_f SELECT 0, 1, 1 FROM numbers(100000)');
  await run(`CREATE CUBE bad CUBOID (k) AS ${query}`, 'SYSTEM SYNC CUBE bad', 'INSERT INTO bad_f VALUES (1, 1, 0)');
  await expect(run('SYSTEM SYNC CUBE bad')).rejects.toThrow(/Cannot build cube default.bad.*Division by zero/);
  await run('INSERT INTO bad_f SELECT 2, 2, 1 FROM numbers(100000)');
  await expect(run('SYSTEM SYNC CUBE bad')).rejects.toThrow('ILLEGAL_DIVISION');
  expect(await ofCube('bad', 'state, reason, covered_parts')).toMatch(/^failing\t.*Division by zero.*\t2$/);
  const attempts = "SELECT max(attempts) > 1 FROM system.jobs WHERE name = 'bad' AND last_error LIKE '%by zero%'";
  expect(await run(attempts)).toBe('1');
  await run('DELETE FROM bad_f WHERE v = 0', 'SYSTEM SYNC CUBE bad');
  await eventually(async () => expect(await ofCube('bad', 'state')).toBe('ready'));
  await expectFromCube(`${query} ORDER BY k`);
});

test('a sum of wide decimals that overflows fails the build', async () => {
  await run(
    'CREATE TABLE wide_f (k UInt8, v Decimal(38, 0)) ENGINE = MergeTree ORDER BY k',
    createCube('wide', 'CUBOID (k)'),
    `INSERT INTO wide_f VALUES (1, '${'9'.repeat(38)}')`,
    'SYSTEM SYNC CUBE wide',
    'INSERT INTO wide_f SELECT * FROM wide_f',
  );
  await expect(run('SYSTEM SYNC CUBE wide')).rejects.toThrow('DECIMAL_OVERFLOW');
});

test('builds stop at the budget, and go on when it is raised', async () => {
  const query = 'SELECT k, uniqExact(v) FROM big_f GROUP BY k';
  await run(createFact('big'), insert('big', 10), `CREATE CUBE big CUBOID (k) SETTINGS max_bytes = 20000 AS ${query}`);
  await run('SYSTEM SYNC CUBE big', 'INSERT INTO big_f SELECT 0, 1, cityHash64(number) FROM numbers(5000)');
  await expect(run('SYSTEM SYNC CUBE big')).rejects.toThrow('past its max_bytes of 20000');
  expect(await ofCube('big', 'state, bytes <= max_bytes, covered_rows')).toBe('full\t1\t10');
  await run('ALTER CUBE big MODIFY SETTING max_bytes = 1000000', 'SYSTEM SYNC CUBE big');
  await expectFromCube(`${query} ORDER BY k`);
});

test('a cube that has outgrown its budget so far that no cuboid fits is full', async () => {
  await run(createFact('tiny'), createCube('tiny', 'SETTINGS max_bytes = 1000'), insert('tiny', 50_000));
  await expect(run('SYSTEM SYNC CUBE tiny')).rejects.toThrow('No cuboid is expected to fit');
  expect(await ofCube('tiny', 'state')).toBe('full');
  await run('ALTER CUBE tiny RESET SETTING max_bytes', 'SYSTEM SYNC CUBE tiny');
  await expectSums('tiny');
});

test('small parts count against the budget as the batches that they are built in', async () => {
  await run(createFact('many'), 'INSERT INTO many_f SELECT number % 50, number % 10, 1 FROM numbers(20000)');
  await run(createCube('many', 'SETTINGS max_bytes = 20000'), 'SYSTEM SYNC CUBE many');
  await expectSums('many');
});

test('deleted rows leave a cube whose builds are stopped, also after a change of its columns', async () => {
  await run(createFact('gone'), insert('gone', 100_000, 0), insert('gone', 100_000, 1), createCube('gone'));
  await run('SYSTEM SYNC CUBE gone', 'SYSTEM STOP CUBE BUILDS gone', 'DELETE FROM gone_f WHERE p = 0 AND k = 3');
  await eventually(async () => expect(await ofCube('gone', 'state, pieces')).toBe('stopped\t1'));
  await run('ALTER TABLE gone_f MODIFY COLUMN v Int128');
  await eventually(async () => expect(await ofCube('gone', 'state, pieces')).toBe('stopped\t0'));
});

test('builds can be stopped, started and killed', async () => {
  await run(
    createFact('held'),
    createCube('held', 'CUBOID (k)'),
    'SYSTEM STOP CUBE BUILDS held',
    insert('held', 100_000),
  );
  await expect(run('SYSTEM SYNC CUBE held')).rejects.toThrow('SYSTEM START CUBE BUILDS default.held');
  expect(await ofCube('held', 'state, covered_parts, total_parts')).toBe('stopped\t0\t1');

  // Writes wait for the warehouse's one place, which an insert holds until its data ends.
  await run('ALTER WAREHOUSE default_write MODIFY SETTING max_concurrent_queries = 1');
  onTestFinished(() => void run('ALTER WAREHOUSE default_write MODIFY SETTING max_concurrent_queries = 64'));
  const { readable, writable } = new TransformStream();
  const writer = writable.getWriter();
  await run(createFact('other'));
  const blocking = server.query('INSERT INTO other_f FORMAT TSV', { body: readable });
  await writer.write(Buffer.from('1\t1\t1\n'.repeat(1 << 20)));
  await eventually(async () =>
    expect(await run("SELECT running FROM system.warehouses WHERE role = 'write'")).toBe('1'),
  );
  const running = "FROM system.jobs WHERE name = 'held' AND state = 'running'";
  await run('SYSTEM START CUBE BUILDS held');
  const sync = server.request('SYSTEM SYNC CUBE held');
  await eventually(async () => expect(await run(`SELECT description ${running}`)).toBe('build pieces'));
  expect(await run("KILL JOB WHERE name = 'held' SYNC")).toMatch(/^finished\t\S+\tcube build\tdefault\theld$/);
  expect((await sync).text).toContain('cancelled by KILL JOB');
  expect(await run(`SELECT count() ${running}`)).toBe('0');
  await writer.close();
  await blocking;
  await run('SYSTEM START CUBE BUILDS');
  await eventually(async () => expect(await ofCube('held', 'state')).toBe('ready'));
  await expectSums('held');
});

test('a sync ends while inserts and merges go on, and a restart builds nothing again', async () => {
  let busy = await startWarehouse({ args: ['--merges', '2'] });
  const owner = busy;
  onTestFinished(() => busy.kill().then(owner.stop));
  for (const sql of [createFact('live'), createCube('live', 'CUBOID (k) CUBOID ()')]) await busy.query(sql);
  let [inserted, goesOn] = [0, true];
  const inserting = (async () => {
    for (; goesOn; inserted++) await busy.query(`INSERT INTO live_f VALUES (0, ${inserted % 10}, ${inserted})`);
  })();
  for (const count of [10, 25, 40]) {
    await eventually(() => expect(inserted).toBeGreaterThan(count));
    await busy.query('SYSTEM SYNC CUBE live');
  }
  goesOn = false;
  await inserting;
  await busy.query('SYSTEM STOP MERGES');
  await eventually(async () => expect(await busy.query("SELECT 1 FROM system.jobs WHERE state = 'running'")).toBe(''));
  expect(await busy.query("SELECT count() > 0 FROM system.jobs WHERE kind = 'merge' AND state = 'done'")).toBe('1\n');
  await busy.query('SYSTEM SYNC CUBE live');
  await busy.kill();
  busy = await startWarehouse({ data: owner.data });
  await busy.query('SYSTEM SYNC CUBE live');
  expect(await busy.query('SELECT count() FROM system.jobs')).toBe('0\n');
  await expectFromCube(`${sums('live')} ORDER BY k`, busy);
});
