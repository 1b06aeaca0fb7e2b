import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { canCluster, eventually, startCluster } from './support/cluster.ts';

const endless = 'SELECT sum(cityHash64(number)) FROM numbers(1e12)';

describe.skipIf(!canCluster)('two servers', () => {
  let cluster;
  let a;
  let b;
  let reader;

  const create = (name: string) => a.query(`CREATE TABLE ${name} (n UInt32) ENGINE = MergeTree ORDER BY n`);
  const count = async (table: string, server = b, settings = {}) =>
    Number(await server.query(`SELECT count() FROM ${table}`, settings));
  const partsOf = async (table: string) =>
    Number(await a.query(`SELECT count() FROM system.parts WHERE table = '${table}'`));
  const running = async (id: string) =>
    Number(await b.query(`SELECT count() FROM system.processes WHERE query_id = '${id}'`));
  const callsEnded = () => reader.metric(/cubehouse_call_seconds_count.*"select".*"error"/);

  beforeAll(async () => {
    cluster = await startCluster();
    a = await cluster.start('server');
    // A server is ready without workers.
    expect(await a.query('SELECT 1')).toBe('1\n');
    [b, reader] = await Promise.all([
      cluster.start('server'),
      cluster.start('read-worker'),
      cluster.start('write-worker'),
    ]);
  }, 120_000);

  afterAll(() => cluster?.stop());

  test('each sees every write that the other has acknowledged', async () => {
    await create('seen');
    for (let n = 1; n <= 20; n++) {
      await (n % 2 ? a : b).query(`INSERT INTO seen VALUES (${n})`);
      expect(await count('seen', n % 2 ? b : a)).toBe(n);
    }
  });

  test('a large insert and a large result stream through', async () => {
    await create('streamed');
    const body = Array.from({ length: 500_000 }, (_, n) => `${n}\n`).join('');
    await a.query('INSERT INTO streamed FORMAT TSV', { body });
    expect((await b.query('SELECT n FROM streamed ORDER BY n')) === body).toBe(true);
    const bad = await a.request('INSERT INTO streamed FORMAT TSV', { body: `${body}x\n${body}` });
    expect([bad.status, bad.text]).toEqual([400, expect.stringContaining('row 500001')]);
    expect(await count('streamed')).toBe(500_000);
  });

  test('small inserts share commits, and a bad one fails alone', async () => {
    await create('grouped');
    const insert = (n: number) => {
      if (n % 10 === 3) return a.request('INSERT INTO grouped FORMAT CSV', { body: `${1e6 + n}\nbad\n` });
      return n % 2
        ? a.request(`INSERT INTO grouped VALUES (${n})`)
        : a.request('INSERT INTO grouped FORMAT JSONEachRow', { body: `{"n":${n}}` });
    };
    const results = await Promise.all(Array.from({ length: 200 }, (_, n) => insert(n)));
    expect(results.map(({ status }) => status)).toEqual(results.map((_, n) => (n % 10 === 3 ? 400 : 200)));
    expect(await b.query('SELECT count(), uniqExact(n), max(n) FROM grouped')).toBe('180\t180\t199\n');
    const versions = new Set(results.map(({ headers }) => headers.get('x-cubehouse-version')));
    expect(versions.size).toBeLessThan(30);
    expect(JSON.parse(results[0].headers.get('x-clickhouse-summary')).written_rows).toBe('1');
  });

  test('a token makes retries exactly-once, on any server and of any size', async () => {
    await create('once');
    const send = (server, n: number) =>
      server.query(`INSERT INTO once VALUES (${n})`, { insert_deduplication_token: `t${n}` });
    await Promise.all([a, b, a, b].flatMap((server) => Array.from({ length: 25 }, (_, n) => send(server, n))));
    expect(await b.query('SELECT count(), uniqExact(n) FROM once')).toBe('25\t25\n');
    const large = (server) =>
      server.query("INSERT INTO once SETTINGS insert_deduplication_token = 'large' SELECT number FROM numbers(1000)");
    await Promise.all([large(a), large(b)]);
    await large(a);
    expect(await count('once')).toBe(1025);

    expect((await a.request("INSERT INTO once VALUES ('x')", { insert_deduplication_token: 'mended' })).status).toBe(
      400,
    );
    await a.query('INSERT INTO once VALUES (7)', { insert_deduplication_token: 'mended' });
    expect(await count('once')).toBe(1026);
  });

  test('background merges keep the parts few', async () => {
    await create('merged');
    for (let n = 0; n < 40; n++) await a.query(`INSERT INTO merged VALUES (${n})`);
    await eventually(async () => expect(await partsOf('merged')).toBeLessThan(10));
    expect(await b.query('SELECT count(), sum(n) FROM merged')).toBe('40\t780\n');
  });

  describe('a transaction', () => {
    const inSession =
      (session_id: string, server = a, more = {}) =>
      (sql: string) =>
        server.request(sql, { session_id, ...more });
    const both = () => b.query('SELECT (SELECT count() FROM debits), (SELECT count() FROM credits)');
    beforeAll(() => Promise.all([create('debits'), create('credits')]));

    test('reads one snapshot and its own writes, and commits to all its tables at once', async () => {
      const run = inSession('one');
      await run('BEGIN TRANSACTION');
      await run('INSERT INTO debits VALUES (1)');
      await b.query('INSERT INTO credits VALUES (9)');
      await run('INSERT INTO credits SELECT n FROM debits');
      expect((await run('SELECT groupArray(n) FROM credits')).text).toBe('[1]\n');
      expect(await both()).toBe('0\t1\n');
      expect((await run('COMMIT')).status).toBe(200);
      expect(await both()).toBe('1\t2\n');
      expect((await run('COMMIT')).text).toContain('INVALID_TRANSACTION');
    });

    test.for(['ROLLBACK', "INSERT INTO debits VALUES ('x')", 'SELEC', 'DROP TABLE credits'])(
      'stores nothing after %s',
      async (ending) => {
        const [run, before] = [inSession(ending), await both()];
        await run('BEGIN');
        await run('INSERT INTO debits VALUES (2)');
        await run(ending);
        if (ending !== 'ROLLBACK')
          expect((await run('INSERT INTO credits VALUES (2)')).text).toContain('was rolled back');
        expect((await run('COMMIT')).status).toBe(400);
        expect(await both()).toBe(before);
        expect((await run('SELECT 1')).status).toBe(200);
      },
    );

    test('lets no insert slip out by way of another server or a timeout', async () => {
      const [run, before] = [inSession('roaming', a, { session_timeout: '1' }), await both()];
      await run('BEGIN');
      expect((await inSession('roaming', b)('INSERT INTO debits VALUES (3)')).text).toContain('on another server');
      await new Promise((resolve) => setTimeout(resolve, 1500));
      expect((await run('INSERT INTO debits VALUES (3)')).text).toContain('idle for 1 s');
      expect((await run('ROLLBACK')).status).toBe(200);
      expect(await both()).toBe(before);
      expect((await a.request('BEGIN')).text).toContain('session_id');
    });
  });

  test('earlier snapshots can be read, and a dropped table brought back', async () => {
    await create('history');
    const snapshot_version = (await a.request('INSERT INTO history VALUES (1)')).headers.get('x-cubehouse-version');
    const snapshot_time = new Date().toISOString();
    await a.query('INSERT INTO history VALUES (2)');
    await a.query('OPTIMIZE TABLE history');
    await a.query('DROP TABLE history');
    expect([await count('history', b, { snapshot_version }), await count('history', b, { snapshot_time })]).toEqual([
      1, 1,
    ]);
    expect((await b.request('SELECT 1', { snapshot_version: '99999999' })).text).toContain('no version 99999999');
    expect((await b.request(`SELECT * FROM (SELECT 1 SETTINGS snapshot_version = 1)`)).text).toContain(
      'whole statement',
    );
    expect(await b.query("SELECT count() FROM system.dropped_tables WHERE table = 'history'")).toBe('1\n');

    await create('history');
    expect((await b.request('UNDROP TABLE history')).text).toContain('TABLE_ALREADY_EXISTS');
    await b.query(`INSERT INTO history SELECT * FROM history SETTINGS snapshot_version = ${snapshot_version}`);
    await b.query('DROP TABLE history');
    await b.query('UNDROP TABLE history');
    expect(await a.query('SELECT * FROM history')).toBe('1\n');
  });

  test('a warehouse has workers, a queue and a switch of its own', async () => {
    await create('shared');
    const etl = { warehouse: 'etl' };
    expect((await a.request('SELECT 1', etl)).text).toContain("Warehouse 'etl' does not exist");
    await a.query('CREATE WAREHOUSE etl SETTINGS max_concurrent_queries = 5');
    await b.query('ALTER WAREHOUSE etl SETTINGS max_concurrent_queries = 1, max_queued_queries = 1');
    const worker = await cluster.start('read-worker', ['--warehouse', 'etl']);
    await a.query('INSERT INTO shared VALUES (1)', etl);
    expect(await count('shared', a, etl)).toBe(1);
    expect(await worker.metric(/cubehouse_call_seconds_count.*"select"/)).toBe(1);

    const hog = a.request(endless, { ...etl, query_id: 'hog' });
    await eventually(async () => expect(await running('hog')).toBe(1));
    const queued = a.request('SELECT 2', etl);
    await eventually(async () =>
      expect(await a.query("SELECT running, queued FROM system.warehouses WHERE name = 'etl'")).toBe('1\t1\n'),
    );
    expect((await a.request('SELECT 3', etl)).text).toContain('TOO_MANY_SIMULTANEOUS_QUERIES');
    expect(await count('shared', a)).toBe(1);
    await a.query('INSERT INTO shared VALUES (2)', etl);
    expect(await b.query("KILL QUERY WHERE query_id = 'hog' SYNC")).toMatch(/^finished\thog\t/);
    expect((await hog).text).toContain('QUERY_WAS_CANCELLED');
    expect((await queued).text).toBe('2\n');

    await a.query('SUSPEND WAREHOUSE etl');
    expect((await b.request('SELECT count() FROM shared', etl)).text).toContain('is suspended');
    await a.query('RESUME WAREHOUSE etl');
    expect(await count('shared', b, etl)).toBe(2);
    await b.query('DROP WAREHOUSE etl');
    expect(await a.query('SHOW WAREHOUSES')).not.toContain('etl');
    await worker.kill('SIGTERM');
  });

  test('a timeout, KILL QUERY and a closed connection each stop the worker', async () => {
    const closing = new AbortController();
    const stoppers = [
      [{ max_execution_time: '1' }, () => undefined],
      [{}, () => b.query("KILL QUERY WHERE query LIKE '%cityHash64%'")],
      [{ signal: closing.signal }, () => closing.abort()],
    ];
    for (const [options, stop] of stoppers) {
      const before = await callsEnded();
      const request = a.request(endless, { query_id: 'endless', ...options }).catch(() => undefined);
      await eventually(async () => expect(await running('endless')).toBe(1));
      await stop();
      await request;
      // A worker's call ends only once its kernel has stopped.
      await eventually(async () => expect(await callsEnded()).toBe(before + 1));
    }
  });

  test('a worker with another secret is refused, and so is a stranger', async () => {
    await a.query('CREATE WAREHOUSE foreign');
    const stranger = await cluster.start('read-worker', ['--warehouse', 'foreign'], {
      env: { CUBEHOUSE_CLUSTER_SECRET: 'another' },
    });
    expect((await a.request('SELECT 1', { warehouse: 'foreign' })).text).toContain('CUBEHOUSE_CLUSTER_SECRET');
    expect((await fetch(`${reader.url}/rpc/select`, { method: 'POST', body: '[]' })).status).toBe(401);
    expect(await a.query('SELECT * FROM system.members')).not.toContain('rpc');
    await stranger.kill();
  });

  test('every role logs the id of the query that it worked on', async () => {
    await a.query('SELECT 1', { query_id: 'traced' });
    const linesOf = (role) =>
      role
        .output()
        .split('\n')
        .filter((line) => line.includes('traced'))
        .map((line) => JSON.parse(line));
    await eventually(() =>
      expect([linesOf(a), linesOf(reader)]).toMatchObject([
        [{ queryId: 'traced', kind: 'query' }],
        [{ method: 'select' }],
      ]),
    );
  });

  test('SIGTERM lets running statements finish', async () => {
    const slow = b.request('SELECT sleep(2)', { query_id: 'slow' });
    await eventually(async () => expect(await running('slow')).toBe(1));
    expect(await Promise.all([b.kill('SIGTERM'), reader.kill('SIGTERM')])).toEqual([0, 0]);
    expect((await slow).text).toBe('0\n');
  });
});
