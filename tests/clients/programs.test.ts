/** Clients that are programs of their own. */
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { findClickhouseClient, findConnectPython, findDriverPython, run, startWithTcp } from './programs.ts';

const password = 'secret';
const [cli, connectPython, driverPython] = [findClickhouseClient(), findConnectPython(), findDriverPython()];
const script = (name: string) => fileURLToPath(new URL(name, import.meta.url));
let server: Awaited<ReturnType<typeof startWithTcp>>;

beforeAll(async () => {
  server = await startWithTcp({ CUBEHOUSE_ADMIN_PASSWORD: password });
});
afterAll(() => server.stop());

test.skipIf(!connectPython)("Python's clickhouse-connect", async () => {
  await expect(run(connectPython, [script('connect.py'), server.url])).resolves.toBe('');
});

test.skipIf(!driverPython)("Python's clickhouse-driver", async () => {
  await expect(run(driverPython, [script('driver.py'), server.tcpPort])).resolves.toBe('');
});

describe.skipIf(!cli)('clickhouse-client', () => {
  const client = (sql: string, args: string[] = [], input = '') =>
    run(cli, ['--host', '127.0.0.1', '--port', server.tcpPort, '--password', password, '--query', sql, ...args], input);
  const http = async (sql: string) => (await server.request(sql, { password })).bytes.toString('latin1');

  test.each([['--compression=0'], ['--compression=1'], ['--compression=1', '--network_compression_method=zstd']])(
    'loads and exports with %s %s',
    async (...args) => {
      const csv = Array.from({ length: 200_000 }, (_, n) => `${n},"s${n % 1000}"\n`).join('');
      await client('DROP TABLE IF EXISTS t; CREATE TABLE t (n UInt32, s String) ENGINE = MergeTree ORDER BY n', [
        '--multiquery',
      ]);
      await client('INSERT INTO t FORMAT CSV', args, csv);
      expect((await client('SELECT * FROM t ORDER BY n FORMAT CSV', args)) === csv).toBe(true);
    },
  );

  test('agrees on the checksum of a block of every size', async () => {
    const sql = 'SELECT arrayStringConcat(arrayMap(x -> char(cityHash64(number, x)), range(number))) FROM numbers(600)';
    expect(await client(sql, ['--compression=1', '--max_block_size=1', '--max_threads=1'])).toBe(await http(sql));
  });

  test('computes the defaults of fields that its input omits', async () => {
    await client(
      "CREATE TABLE d (n UInt8, s String DEFAULT concat('it\\'s\\t', toString(n + 1))) ENGINE = MergeTree ORDER BY n",
    );
    await client('INSERT INTO d FORMAT JSONEachRow', [], '{"n":1}');
    await client("INSERT INTO d VALUES (2, 'given')");
    expect(await http('SELECT * FROM d ORDER BY n')).toBe("1\tit\\'s\\t2\n2\tgiven\n");
  });

  test('prints totals, extremes and aggregate states as the server would', async () => {
    const grouped =
      'SELECT number % 3 AS k, sum(number) FROM numbers(10) GROUP BY k WITH TOTALS ORDER BY k SETTINGS extremes = 1';
    const states =
      "SELECT number % 3 AS k, sumState(number), [maxState(toString(number))], 'after' FROM numbers(10) GROUP BY k ORDER BY k";
    for (const sql of [grouped, states]) expect(await client(sql)).toBe(await http(sql));
  });

  test('sends settings and external tables, and shows errors', async () => {
    const settings = [
      '--max_block_size=77',
      '--totals_auto_threshold=0.25',
      '--network_zstd_compression_level=3',
      '--max_execution_time=9',
    ];
    const sql =
      "SELECT getSetting('max_block_size'), getSetting('totals_auto_threshold'), getSetting('max_execution_time')";
    expect(await client(sql, settings)).toBe('77\t0.25\t9\n');
    expect(
      await client('SELECT sum(x) FROM e', ['--external', '--file=-', '--name=e', '--structure=x UInt8'], '1\n2\n'),
    ).toBe('3\n');
    await expect(client('SELECT * FROM missing')).rejects.toThrow(/Code: 60/);
  });
});
