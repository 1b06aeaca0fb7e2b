import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { canCluster, eventually, startCluster } from './support/cluster.ts';
import { startEtcd } from './support/servers.ts';

const deaths = ['SIGKILL', 'SIGSTOP'] as const;
const partWrites = /^PUT .*\/parts\//;
const partReads = /^GET [^?]*\/parts\//;
const lease = ['--lease-seconds', '3'];
const upkeep = [...lease, '--retention-seconds', '1', '--sweep-seconds', '1'];

describe.skipIf(!canCluster)('a cluster', { timeout: 120_000 }, () => {
  let cluster;
  let server;
  const workers = { 'read-worker': [], 'write-worker': [] };

  const create = (name: string, clause = '') =>
    server.query(`CREATE TABLE ${name} (n UInt64) ENGINE = MergeTree ${clause} ORDER BY n`);
  const number = async (sql: string, settings = {}) => Number(await server.query(sql, settings));
  const partsOf = (table: string) => number(`SELECT count() FROM system.parts WHERE table = '${table}'`);
  const retries = () => server.metric(/^cubehouse_retries_total/);
  const calls = (worker, method: string) => worker.metric(new RegExp(`call_seconds_count.*"${method}".*"ok"`));
  const fetches = () => cluster.s3.requests.filter((line) => partReads.test(line)).length;
  const expectNoLeak = () =>
    eventually(async () =>
      expect((await cluster.storedParts()).length).toBe(await number('SELECT count() FROM system.parts')),
    );
  const startWorker = (role: string, cache = undefined) => cluster.start(role, [...lease, '--threads', '1'], { cache });
  const allAreUp = () =>
    eventually(async () =>
      expect(await server.query("SELECT workers FROM system.warehouses WHERE name LIKE 'default%'")).toBe('2\n2\n'),
    );

  /** Eight parts of a size are the fewest that merge. */
  async function makeMergeDue(table: string, partsSoFar = 0) {
    for (let n = partsSoFar; n < 8; n++) await server.query(`INSERT INTO ${table} VALUES (${n})`);
  }

  function hold(pattern: RegExp) {
    const { held, release } = cluster.s3.hold(pattern);
    onTestFinished(release);
    return { release, reached: () => eventually(() => expect(held).not.toEqual([])) };
  }

  /** Strikes both workers of a role, since either may have the work, after two more have joined to take it over. */
  async function strike(role: string, death: NodeJS.Signals) {
    const heirs = await Promise.all([startWorker(role), startWorker(role)]);
    const victims = workers[role].splice(0, 2, ...heirs);
    for (const victim of victims) victim.signal(death);
    return async () => {
      // A worker that wakes finishes what it was doing, long after it was given up on.
      if (death === 'SIGSTOP') for (const victim of victims) victim.signal('SIGCONT');
      await Promise.all(victims.map((victim) => victim.kill('SIGTERM')));
      await allAreUp();
    };
  }

  beforeAll(async () => {
    cluster = await startCluster({ isProxied: true });
    server = await cluster.start('server', upkeep);
    await Promise.all(
      Object.keys(workers).flatMap((role) => [0, 1].map(async () => workers[role].push(await startWorker(role)))),
    );
  }, 120_000);

  afterAll(() => cluster?.stop());

  test.for(deaths)('hides a read worker that gets %s in mid-query, split or whole', async (death) => {
    const tables = ['split', 'whole'].map((shape) => `${shape}_${death}`);
    for (const table of tables) {
      await create(table, 'PARTITION BY n % 8');
      await server.query(`INSERT INTO ${table} SELECT number FROM numbers(1e6)`);
    }
    const before = await retries();
    const { reached, release } = hold(partReads);
    const sums = Promise.all([
      number(`SELECT sum(n) FROM ${tables[0]}`, { min_rows_to_split: '0' }),
      number(`SELECT sum(n) FROM ${tables[1]}`, { min_rows_to_split: '1000000000' }),
    ]);
    await reached();
    await eventually(async () => expect(await number('SELECT sum(running) FROM system.warehouses')).toBe(2));
    const mend = await strike('read-worker', death);
    release();
    expect(await sums).toEqual([499_999_500_000, 499_999_500_000]);
    expect(await retries()).toBeGreaterThanOrEqual(before + 3);
    await mend();
  });

  test.for(deaths)('hides a write worker that gets %s during inserts and a merge, and leaks nothing', async (death) => {
    const [merged, inserted] = [`merged_${death}`, `inserted_${death}`];
    await Promise.all([create(merged), create(inserted)]);
    const merging = hold(partReads);
    await makeMergeDue(merged);
    await merging.reached();
    const inserting = hold(partWrites);
    const before = await retries();
    const inserts = Array.from({ length: 20 }, (_, n) => server.query(`INSERT INTO ${inserted} VALUES (${n})`));
    await inserting.reached();
    const mend = await strike('write-worker', death);
    merging.release();
    inserting.release();
    await Promise.all(inserts);
    await eventually(async () => expect(await partsOf(merged)).toBe(1));
    expect(await retries()).toBeGreaterThanOrEqual(before + 2);
    await mend();
    expect([await number(`SELECT sum(n) FROM ${merged}`), await number(`SELECT sum(n) FROM ${inserted}`)]).toEqual([
      28, 190,
    ]);
    await expectNoLeak();
  });

  test('preloads a merged part', async () => {
    await create('preloaded');
    await server.query('INSERT INTO preloaded VALUES (0)');
    // A worker preloads the columns that queries have used.
    await number('SELECT sum(n) FROM preloaded');
    await makeMergeDue('preloaded', 1);
    await eventually(async () => expect(await partsOf('preloaded')).toBe(1));
    const before = fetches();
    expect(await number('SELECT sum(n) FROM preloaded')).toBe(28);
    expect(fetches()).toBe(before);
  });

  test('gives a restarted worker the parts that it has', async () => {
    await create('cached', 'PARTITION BY n % 16');
    await server.query('INSERT INTO cached SELECT number FROM numbers(1600)');
    const sum = () => number('SELECT sum(n) FROM cached', { min_rows_to_split: '0', use_compiled_engine: '0' });
    const [expected, before] = [await sum(), fetches()];
    const victim = workers['read-worker'].pop();
    await victim.kill();
    // Its old lease has yet to end.
    const restarted = await startWorker('read-worker', victim.cache);
    workers['read-worker'].push(restarted);
    expect([await sum(), fetches(), await calls(restarted, 'select')]).toEqual([expected, before, 1]);
  });

  test('frees a dropped table after the retention, but not under a running query', async () => {
    await create('dropped');
    await expectNoLeak();
    const others = await cluster.storedParts();
    await server.query('INSERT INTO dropped VALUES (7)');
    const [key] = (await cluster.storedParts()).filter((it) => !others.includes(it));
    const { reached, release } = hold(partReads);
    const long = number('SELECT sum(n) FROM dropped');
    await reached();
    await server.query('DROP TABLE dropped');
    // Long enough for several collections after the retention.
    await sleep(5000);
    expect(await cluster.storedParts()).toContain(key);
    release();
    expect(await long).toBe(7);
    await eventually(async () => expect(await cluster.storedParts()).toEqual(others));
  });

  test('keeps the uploads of a transaction that outlasts many sweeps', async () => {
    await create('slow');
    const session = { session_id: 'slow' };
    await server.query('BEGIN', session);
    await server.query('INSERT INTO slow VALUES (5)', session);
    await sleep(3000);
    await server.query('COMMIT', session);
    expect(await number('SELECT sum(n) FROM slow')).toBe(5);
  });

  test('loses no request when workers get SIGTERM under load', async () => {
    await create('drained');
    let [rows, isOver] = [0, false];
    const repeat = async (work: () => Promise<unknown>) => {
      while (!isOver) await work();
    };
    async function insert(count: number) {
      await server.query('INSERT INTO drained FORMAT TSV', { body: '1000000\n'.repeat(count) });
      rows += count;
    }
    const read = () => number('SELECT sum(n) FROM drained', { min_rows_to_split: '0' });
    const load = Promise.all([() => insert(1), () => insert(300_000), read, read].map(repeat));
    const progress = (from = rows) => Promise.race([load, eventually(() => expect(rows - from).toBeGreaterThan(6e5))]);
    await progress();
    const victims = Object.values(workers).map((list) => list.pop());
    expect(await Promise.all(victims.map((victim) => victim.kill('SIGTERM')))).toEqual([0, 0]);
    await progress();
    isOver = true;
    await load;
    expect(await number('SELECT count() FROM drained')).toBe(rows);
  });

  describe('whose server is killed', () => {
    const session = { session_id: 'orphaned' };
    let merger;

    beforeAll(async () => {
      await server.query("CREATE WAREHOUSE merging SETTINGS role = 'write'");
      await Promise.all([create('orphaned'), create('inherited')]);
      await server.query('BEGIN', session);
      await server.query('INSERT INTO orphaned VALUES (1)', session);
      let heir;
      [heir, merger] = await Promise.all([
        cluster.start('server', [...lease, '--merge-warehouse', 'merging']),
        cluster.start('write-worker', ['--warehouse', 'merging']),
      ]);
      const { held, release } = cluster.s3.hold(partReads);
      await makeMergeDue('inherited');
      await eventually(() => expect(held).not.toEqual([]));
      await server.kill();
      release();
      server = heir;
    });

    test('goes on merging, in the warehouse that the next server names', async () => {
      await eventually(async () => expect(await partsOf('inherited')).toBe(1));
      expect(await calls(merger, 'merge')).toBeGreaterThan(0);
      expect(await calls(merger, 'insertGroup')).toBe(0);
    });

    test('lets no insert slip out of its transaction, even once its lease has ended', async () => {
      for (const sql of ['INSERT INTO orphaned VALUES (2)', 'COMMIT'])
        expect((await server.request(sql, session)).text).toContain('one that has stopped');
      await server.query('ROLLBACK', session);
      expect(await number('SELECT count() FROM orphaned', session)).toBe(0);
    });
  });

  test('makes no S3 request while idle', async () => {
    // Longer than any pause between two rounds of a job, the sweep and collection aside.
    await eventually(async () => {
      const before = cluster.s3.requests.length;
      await sleep(4000);
      expect(cluster.s3.requests.slice(before)).toEqual([]);
    }, 15_000);
  });

  test('comes back from its automatic backup after etcd is lost', async () => {
    const before = cluster.s3.requests.length;
    await server.query('INSERT INTO orphaned VALUES (3)');
    await eventually(() => expect(cluster.s3.requests.slice(before).join('\n')).toMatch(/^PUT .*\/backups\//m));
    const totals = 'SELECT (SELECT sum(n) FROM orphaned), (SELECT sum(n) FROM drained)';
    const expected = await server.query(totals);
    await cluster.etcd.stop();
    await Promise.all([server, ...Object.values(workers).flat()].map((role) => role.kill()));

    const etcd = await startEtcd();
    onTestFinished(() => etcd.stop());
    const catalog = ['--catalog', etcd.url];
    expect(cluster.maintain('restore', ...catalog)).toEqual({
      status: 0,
      output: expect.stringMatching(/^Restored to commit.*no damage/s),
    });
    [server] = await Promise.all(['server', 'read-worker'].map((role) => cluster.start(role, catalog)));
    expect(await server.query(totals)).toBe(expected);
  });
});
