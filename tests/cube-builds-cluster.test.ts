import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { canCluster, eventually, startCluster } from './support/cluster.ts';

const lease = ['--lease-seconds', '2'];
const upkeep = [...lease, '--merges', '0', '--retention-seconds', '1', '--sweep-seconds', '1'];
const sums = 'SELECT k, count(), sum(v), uniqExact(v) FROM f GROUP BY k';

describe.skipIf(!canCluster)('cube builds on a cluster', { timeout: 120_000 }, () => {
  let cluster;
  /** The first holds the builder's claim, until it dies. */
  let builder;
  let other;
  let worker;

  const insert = () => other.query('INSERT INTO f SELECT number % 10, number % 1000 FROM numbers(100000)');
  const jobs = (condition: string) => other.query(`SELECT count() FROM system.jobs WHERE ${condition}`);

  /** Starts a sync, whose build is stuck in its first upload when this returns. */
  async function stuckBuild() {
    await other.query('SYSTEM STOP CUBE BUILDS c');
    await insert();
    const { held, release } = cluster.s3.hold(/^PUT .*\/parts\//);
    onTestFinished(release);
    await other.query('SYSTEM START CUBE BUILDS c');
    const sync = other.request('SYSTEM SYNC CUBE c');
    await eventually(() => expect(held).not.toEqual([]));
    return { sync, release };
  }

  async function expectBuilt() {
    const settings = { use_result_cache: '0' };
    const { route, text } = await other.request(`${sums} ORDER BY k`, settings);
    expect([route, text]).toEqual(['cube', await other.query(`${sums} ORDER BY k`, { ...settings, use_cubes: '0' })]);
    expect(await other.query('SELECT DISTINCT pieces, covered_rows = total_rows FROM system.cuboids')).toBe('1\t1\n');
  }

  beforeAll(async () => {
    cluster = await startCluster({ isProxied: true });
    [builder, worker] = await Promise.all([
      cluster.start('server', upkeep),
      cluster.start('write-worker', lease),
      cluster.start('read-worker', lease),
    ]);
    await builder.query('CREATE TABLE f (k UInt32, v UInt64) ENGINE = MergeTree ORDER BY k');
    await builder.query('INSERT INTO f VALUES (1, 1)');
    await builder.query(`CREATE CUBE c CUBOID (k) CUBOID () AS ${sums}`);
    await builder.query('SYSTEM SYNC CUBE c');
    other = await cluster.start('server', upkeep);
  });
  afterAll(() => cluster?.stop());

  test('another server sees a build and can cancel it', async () => {
    const { sync, release } = await stuckBuild();
    expect(await jobs("state = 'running' AND progress < 1")).toBe('1\n');
    await other.query("KILL JOB WHERE kind = 'cube build' SYNC");
    release();
    expect((await sync).text).toContain('cancelled by KILL JOB');
    await other.query('SYSTEM SYNC CUBE c');
    await expectBuilt();
  });

  test('a build outlives its write worker', async () => {
    const { sync, release } = await stuckBuild();
    await cluster.start('write-worker', lease);
    await worker.kill();
    release();
    expect((await sync).text).toBe('');
    await expectBuilt();
  });

  test('another server resumes a build, and no object leaks or is lost', async () => {
    const { sync, release } = await stuckBuild();
    await builder.kill();
    release();
    expect((await sync).text).toBe('');
    await expectBuilt();
    expect(await other.query('SELECT sum(read_rows) FROM system.jobs')).toBe('100000\n');
    const needed = 'SELECT (SELECT sum(pieces + total_parts) FROM system.cubes)';
    await eventually(async () => expect((await cluster.storedParts()).length).toBe(Number(await other.query(needed))));
    expect(cluster.maintain('check').status).toBe(0);
  });
});
