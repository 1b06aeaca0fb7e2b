/** Parts on their way between the object store, the disk cache and the kernel. */
import { readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { setTimeout } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { hasEtcd, hasMinio, startEtcd, startMinio } from './support/servers.ts';
import { filesUnder, startWarehouse, type Warehouse } from './support/warehouse.ts';

const onKernel = { use_compiled_engine: 0 };

describe('with a small cache', () => {
  const cacheBytes = 2 << 20;
  let house: Warehouse;
  beforeAll(async () => {
    house = await startWarehouse({ args: ['--cache-size', '2MB'] });
  });
  afterAll(() => house.stop());

  /** The data files in the cache and in the kernel's tables. Hard links count once. */
  async function bytesOnDisk() {
    const paths = (await filesUnder(`${house.data}/cache`)).filter((path) => path.endsWith('.bin'));
    const files = await Promise.all(paths.map((path) => stat(path).catch(() => ({ ino: 0, size: 0 }))));
    return [...new Map(files.map(({ ino, size }) => [ino, size])).values()].reduce((sum, size) => sum + size, 0);
  }

  test('eviction keeps the disk within the limit, and answers right', async () => {
    await house.query(
      'CREATE TABLE wide PARTITION BY p ORDER BY x AS SELECT number % 10 AS p, cityHash64(number) AS x FROM numbers(7e5)',
    );
    const read = async (p: number) =>
      expect(await house.query(`SELECT uniqExact(x) FROM wide WHERE p = ${p % 10}`, onKernel)).toBe('70000\n');
    for (let p = 0; p < 12; p++) {
      await read(p);
      expect(await bytesOnDisk()).toBeLessThanOrEqual(cacheBytes);
    }
    await Promise.all(Array.from({ length: 30 }, (_, p) => read(p)));
    await read(5);
    expect(await bytesOnDisk()).toBeLessThanOrEqual(cacheBytes);
  });

  test('parts merge only on OPTIMIZE, and no row ever shows twice', async () => {
    await house.query('CREATE TABLE t (batch UInt32, n UInt32) PARTITION BY n % 2 ORDER BY n');
    const insert = (batch: number) => house.query(`INSERT INTO t SELECT ${batch}, number FROM numbers(10)`);
    const attached = () => house.query('SELECT uniqExact(_part), count() FROM t', onKernel);
    for (let batch = 0; batch < 15; batch++) await insert(batch);
    expect(await attached()).toBe('30\t150\n');
    // Long enough for the kernel's background merges, were they on.
    await setTimeout(2000);
    expect(await attached()).toBe('30\t150\n');

    const repeat = async (step: (index: number) => Promise<unknown>) => {
      for (let index = 0; index < 8; index++) await step(index);
    };
    const check = (settings: object) => async () =>
      expect(await house.query('SELECT batch, count() AS c FROM t GROUP BY batch HAVING c != 10', settings)).toBe('');
    const optimize = () => house.query('OPTIMIZE TABLE t');
    await Promise.all([(index) => insert(15 + index), optimize, optimize, check({}), check(onKernel)].map(repeat));
    await optimize();
    expect(await attached()).toBe('2\t230\n');

    await insert(0);
    await house.query('OPTIMIZE TABLE t PARTITION 1');
    expect(await attached()).toBe('3\t240\n');
    await house.query('OPTIMIZE TABLE t FINAL DEDUPLICATE BY n');
    expect(await attached()).toBe('2\t10\n');
  });

  test.each(
    Object.entries({
      missing: (path) => rm(path),
      truncated: async (path) => writeFile(path, (await readFile(path)).subarray(0, -1)),
      altered: async (path) => writeFile(path, (await readFile(path)).fill(7, 400, 404)),
    }),
  )('a part whose object is %s is an error until the object is back', async (name, damage) => {
    const folder = `${house.data}/storage/default/parts`;
    const earlier = await readdir(folder).catch(() => []);
    await house.query(`CREATE TABLE ${name} PARTITION BY x % 2 ORDER BY x AS SELECT number AS x FROM numbers(1000)`);
    const path = `${folder}/${(await readdir(folder)).find((key) => !earlier.includes(key))}`;
    const original = await readFile(path);
    await damage(path);
    const sum = `SELECT sum(x) FROM ${name}`;
    for (const [sql, settings] of [[sum], [sum, onKernel], [`OPTIMIZE TABLE ${name} DEDUPLICATE`]]) {
      expect((await house.request(sql, settings)).status).toBe(500);
    }
    await writeFile(path, original);
    expect(await house.query(sum)).toBe('499500\n');
  });
});

test.skipIf(!hasEtcd || !hasMinio)('on etcd and S3, servers share the data and need no disk of their own', async () => {
  const [etcd, minio] = await Promise.all([startEtcd(), startMinio()]);
  const args = ['--catalog', etcd.url, '--storage', `s3://${minio.bucket}/house`, '--s3-endpoint', minio.endpoint];
  const houses: Warehouse[] = [];
  const start = async () => houses[houses.push(await startWarehouse({ args, env: minio.env })) - 1];
  try {
    const first = await start();
    await first.query(
      'CREATE TABLE t PARTITION BY x % 2 ORDER BY x AS SELECT cityHash64(number) AS x FROM numbers(3e6)',
    );
    const second = await start();
    await second.query('INSERT INTO t VALUES (1)');
    expect(await first.query('SELECT count() FROM t')).toBe('3000001\n');
    await first.query('OPTIMIZE TABLE t');
    await first.stop();
    expect(await second.query('SELECT sum(x) FROM t', onKernel)).toBe(
      await second.query('SELECT sum(cityHash64(number)) + 1 FROM numbers(3e6)'),
    );
  } finally {
    await Promise.all(houses.map((house) => house.stop()));
    await Promise.all([etcd.stop(), minio.stop()]);
  }
});
