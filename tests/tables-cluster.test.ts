/** FINAL, ALTER and mutations where servers and workers are several. */
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { canCluster, startCluster } from './support/cluster.ts';

describe.skipIf(!canCluster)('two servers and two read workers', () => {
  let cluster;
  let first;
  let second;
  beforeAll(async () => {
    cluster = await startCluster();
    [first, second] = await Promise.all(
      ['server', 'server', 'write-worker', 'read-worker', 'read-worker'].map((role) => cluster.start(role)),
    );
  }, 120_000);
  afterAll(() => cluster?.stop());
  const shared = { min_rows_to_split: 0 };

  test('FINAL lets the last commit win, after workers have read the parts in shares', async () => {
    await first.query('CREATE TABLE latest (k UInt8, v UInt8) ENGINE = ReplacingMergeTree ORDER BY k');
    await first.query('SYSTEM STOP MERGES latest');
    for (let v = 1; v <= 8; v++) {
      await (v % 2 ? first : second).query(`INSERT INTO latest SELECT number, ${v} FROM numbers(${10 - v})`);
      await second.query('SELECT uniq(v) FROM latest', shared);
    }
    await second.query('ALTER TABLE latest UPDATE v = 20 WHERE v = 1');
    for (const server of [first, second]) {
      expect(await server.query('SELECT count(), sum(v) FROM latest FINAL', shared)).toBe(
        `9\t${8 + 8 + 7 + 6 + 5 + 4 + 3 + 2 + 20}\n`,
      );
    }
  });

  test('one server changes a table while the other inserts into it, deletes from it and reads it', async () => {
    await first.query('CREATE TABLE busy (k UInt32, v UInt32) ORDER BY k');
    await first.query(
      'CREATE MATERIALIZED VIEW counted ENGINE = SummingMergeTree ORDER BY () AS SELECT count() AS n FROM busy',
    );
    let [sent, isDone] = [0, false];
    async function insert() {
      while (!isDone) {
        const k = ++sent;
        await second.query(`INSERT INTO busy (k, v) VALUES (${k}, ${k}), (0, 0)`);
        expect(await second.query(`SELECT count() FROM busy WHERE k = ${k} AND toString(v) = '${k}'`, shared)).toBe(
          '1\n',
        );
      }
    }
    async function change() {
      for (const command of [
        'MODIFY COLUMN v String',
        'ADD COLUMN w UInt8 DEFAULT 1',
        'RENAME COLUMN w TO x',
        'MODIFY COLUMN v UInt32',
      ]) {
        await Promise.all([first.query(`ALTER TABLE busy ${command}`), second.query('DELETE FROM busy WHERE k = 0')]);
      }
    }
    await Promise.all([insert(), insert(), change().finally(() => (isDone = true))]);
    expect(
      await first.query('SELECT count(), sum(v), sum(x), (SELECT sum(n) FROM counted) FROM busy WHERE k > 0', shared),
    ).toBe(`${sent}\t${(sent * (sent + 1)) / 2}\t${sent}\t${2 * sent}\n`);
    expect(cluster.maintain('check').status).toBe(0);
  });
});
