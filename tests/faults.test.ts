/** Crashes, limits and clients that go away. */
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readdir, rm } from 'node:fs/promises';
import { request } from 'node:http';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { filesUnder, kernelPid, startWarehouse, temporaryFolder, type Warehouse } from './support/warehouse.ts';

const eventually = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 30_000, interval: 50 });

describe('one server', () => {
  let house: Warehouse;
  const kernelFiles = async (pattern: RegExp) =>
    (await filesUnder(`${house.data}/cache/kernel`)).filter((path) => pattern.test(path));
  const endless = 'SELECT sum(cityHash64(a.x, number)) AS s FROM a, numbers(1e9) AS n';

  beforeAll(async () => {
    house = await startWarehouse({ args: ['--cache-size', '1MB', '--kernel-memory', '900MB'] });
    await house.query('CREATE TABLE sink (x UInt64) ORDER BY x');
    // Each nearly fills the cache, so `b` can be read only once nothing holds `a`, which takes the kernel's stopping.
    for (const name of ['a', 'b']) {
      await house.query(`CREATE TABLE ${name} ORDER BY x AS SELECT cityHash64(number) AS x FROM numbers(90000)`);
    }
  });
  afterAll(() => house.stop());

  async function expectRecovered() {
    expect(await house.query('SELECT uniqExact(x) FROM b', { use_compiled_engine: 0 })).toBe('90000\n');
    expect(await house.query('SELECT count() FROM sink')).toBe('0\n');
    await eventually(async () => expect(await kernelFiles(/staging|scratch/)).toEqual([]));
    expect(await filesUnder(`${house.data}/storage/default/parts`)).toHaveLength(2);
    expect(house.output()).not.toMatch(/Error|Warning/);
  }

  function open(query: string, settings = {}) {
    const client = request(`${house.url}/?${new URLSearchParams({ query, ...settings })}`, { method: 'POST' });
    return client.on('error', () => undefined);
  }

  /** An insert that the kernel has begun, and whose end never comes. */
  async function stalledInsert(settings = {}) {
    const client = open('INSERT INTO sink FORMAT TSV', settings);
    const answered = once(client, 'response');
    answered.catch(() => undefined);
    await new Promise((resolve) => client.write('1234567\n'.repeat(4e6), resolve));
    return { client, answered };
  }

  /** A query that has sent its first megabyte, and from then on only computes. */
  async function busyQuery() {
    const client = open(
      `SELECT repeat('x', 1000) FROM numbers(5000) UNION ALL SELECT toString(s) FROM (${endless})`,
    ).end();
    const [response] = await once(client, 'response');
    return response;
  }

  test('a client that leaves a query that is computing', async () => {
    (await busyQuery()).destroy();
    await expectRecovered();
  });

  test('a client that leaves a result that it has not read', async () => {
    const pipes = new Set();
    for (let round = 0; round < 9; round++) {
      const [response] = await once(open('SELECT x, arrayJoin(range(1000)) FROM a').end(), 'response');
      response.destroy();
      await expectRecovered();
      pipes.add((await kernelFiles(/pipe-/)).length);
    }
    expect(pipes.size).toBe(1);
  });

  test('a client that leaves during its upload', async () => {
    const { client } = await stalledInsert();
    await eventually(async () => expect(await kernelFiles(/staging/)).not.toEqual([]));
    client.destroy();
    await expectRecovered();
  });

  test('a kernel that dies in a query', async () => {
    const response = await busyQuery();
    process.kill(kernelPid(house), 'SIGKILL');
    await expect(response.toArray()).rejects.toThrow('aborted');
    await expectRecovered();
  });

  test('a kernel that dies in an insert', async () => {
    const { client, answered } = await stalledInsert();
    process.kill(kernelPid(house), 'SIGKILL');
    const [response] = await answered;
    expect(response.headers['x-clickhouse-exception-code']).toBe('236');
    client.destroy();
    await expectRecovered();
    expect(await readdir(`${house.data}/cache/kernel`)).toHaveLength(1);
  });

  test.each([
    ['max_memory_usage', 'SELECT uniqExact(number) FROM numbers(1e7)', { max_memory_usage: 1e7 }, 'MEMORY_LIMIT'],
    ['--kernel-memory', 'SELECT length(groupArray(number)) FROM numbers(3e8)', {}, 'MEMORY_LIMIT'],
    [
      '--kernel-memory, whatever it sets',
      'SELECT length(groupArray(number)) FROM numbers(3e8)',
      { max_untracked_memory: 1e12 },
      'MEMORY_LIMIT|ACCESS_DENIED',
    ],
    ['max_execution_time', endless, { max_execution_time: 0.3 }, 'TIMEOUT_EXCEEDED'],
    [
      'max_execution_time, in an insert',
      `INSERT INTO sink ${endless}`,
      { max_execution_time: 0.3 },
      'TIMEOUT_EXCEEDED',
    ],
    ['--cache-size', 'SELECT count() FROM a JOIN b USING x', { use_compiled_engine: 0 }, 'NOT_ENOUGH_SPACE'],
  ])('a statement over %s', async (_, sql, settings, error) => {
    const kernel = kernelPid(house);
    expect((await house.request(sql, settings)).text).toMatch(new RegExp(error));
    await expectRecovered();
    expect(kernelPid(house)).toBe(kernel);
  });

  test('an upload that stalls past max_execution_time', async () => {
    const { client, answered } = await stalledInsert({ max_execution_time: 1 });
    expect((await answered)[0].statusCode).toBe(408);
    await expectRecovered();
    client.destroy();
  });

  test('an error after the first byte never looks complete', async () => {
    const sql = 'SELECT number, throwIf(number = 2e6) FROM numbers(3e6)';
    await expect(house.request(sql)).rejects.toThrow('terminated');
    expect((await house.request(sql, { wait_end_of_query: 1 })).status).toBe(400);
  });

  test('a second process on the folder is refused, and harms nothing', async () => {
    await expect(startWarehouse({ data: house.data })).rejects.toThrow('is in use by another Cubehouse process');
    await expectRecovered();
  });
});

test('after kill -9, every acknowledged insert is there, and none is partial', async () => {
  const data = await temporaryFolder();
  let house = await startWarehouse({ data });
  await house.query('CREATE TABLE t (batch UInt32, n UInt32) PARTITION BY n % 3 ORDER BY n');
  const acknowledged: number[] = [];
  let batches = 0;
  for (const goal of [10, 25, 45]) {
    const { query } = house;
    const writers = Array.from({ length: 4 }, async () => {
      for (;;) {
        const batch = ++batches;
        await query(batch % 9 ? `INSERT INTO t SELECT ${batch}, number FROM numbers(500)` : 'OPTIMIZE TABLE t');
        if (batch % 9) acknowledged.push(batch);
      }
    });
    const ended = Promise.allSettled(writers);
    await eventually(() => expect(acknowledged.length).toBeGreaterThan(goal));
    const kernel = kernelPid(house);
    await house.kill('SIGKILL');
    for (const { reason } of await ended) expect(reason.message).not.toContain('DB::Exception');
    await eventually(() => expect(isRunning(kernel)).toBe(false));

    house = await startWarehouse({ data });
    const counts = JSON.parse(
      await house.query('SELECT batch, count() AS rows FROM t GROUP BY batch FORMAT JSONColumns'),
    );
    expect(counts.batch).toEqual(expect.arrayContaining(acknowledged));
    expect(new Set(counts.rows)).toEqual(new Set([500]));
  }
  await house.stop();
  await rm(data, { recursive: true });
});

test.each(['SIGINT', 'SIGTERM'] as const)('%s ends the server and its kernel', async (signal) => {
  const house = await startWarehouse();
  const kernel = kernelPid(house);
  expect(isRunning(kernel)).toBe(true);
  expect(await house.kill(signal)).toBe(0);
  expect(isRunning(kernel)).toBe(false);
  await house.stop();
});

/** A zombie counts as ended, since an orphan may wait long to be reaped. */
function isRunning(pid: number): boolean {
  return /^\s*[^Z\s]/.test(spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).stdout);
}
