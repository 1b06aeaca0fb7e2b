import { expect, test } from 'vitest';
import { canCluster, eventually, startCluster } from '../support/cluster.ts';
import { tcpAddressIn } from './programs.ts';
import { TcpClient } from './tcp-client.ts';

test.skipIf(!canCluster)(
  "a cluster's TCP door inserts, shares a query out, and passes on its workers' progress",
  async ({ onTestFinished }) => {
    const cluster = await startCluster();
    onTestFinished(cluster.stop);
    const [server] = await Promise.all([
      cluster.start('server', [], { env: { CUBEHOUSE_TCP_PORT: '0' } }),
      ...['write-worker', 'read-worker', 'read-worker'].map((role) => cluster.start(role)),
    ]);
    const client = await TcpClient.connect(tcpAddressIn(server.output()), { codec: { method: 'lz4' } });
    onTestFinished(() => client.close());

    await client.query(
      "CREATE TABLE t (n UInt64, at DateTime('CET'), k LowCardinality(String)) PARTITION BY n % 16 ORDER BY n",
    );
    const source =
      "SELECT number AS n, toDateTime(n % 2, 'CET') AS at, toLowCardinality(toString(n % 3)) AS k FROM numbers(200000)";
    await client.query('INSERT INTO t VALUES', { rows: (await client.query(source)).rows });
    const grouped = 'SELECT at, k, sum(n) FROM t GROUP BY at, k ORDER BY at, k SETTINGS min_rows_to_split = 0';
    await eventually(async () => expect(await server.query(`EXPLAIN ${grouped}`)).toContain('Stages: two'));
    for (const use_compiled_engine of [0, 1]) {
      const { fields, rows } = await client.query(grouped, { settings: { use_compiled_engine } });
      expect(fields.map(({ type }) => type)).toEqual(["DateTime('CET')", 'LowCardinality(String)', 'UInt64']);
      const read = await client.query('SELECT * FROM sent FORMAT Native', { external: { sent: Buffer.concat(rows) } });
      expect(Buffer.concat(read.rows)).toEqual(
        Buffer.concat((await client.query(grouped.replace('FROM t', `FROM (${source})`))).rows),
      );
    }

    const onProgress = ({ progress }) => progress.rows > 0 && client.cancel();
    const { progress } = await client.query('SELECT sum(n + sleep(0.5)) FROM t SETTINGS max_threads = 1', {
      onProgress,
    });
    expect(progress.rows).toBeGreaterThan(0);
    expect(progress.rows).toBeLessThan(200_000);
  },
);
