import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { openStore } from '#vfs';
import type { Storage } from './context.ts';
import { type LoggedStatement, pruneQueryLog, QueryLog } from './query-log.ts';

const { signal } = new AbortController();

async function openLog() {
  const folder = await mkdtemp(join(tmpdir(), 'cubehouse-test-'));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  const storage = { catalog: { tenant: 'default' }, store: await openStore(folder) } as Storage;
  return { storage, log: new QueryLog(storage, undefined) };
}

const statement = (queryId: string, sql: string) =>
  ({ queryId, sql, settings: [], comment: '', tables: [] }) as unknown as LoggedStatement;

test('keeps the latest 32 MiB, in the store too', async () => {
  const { storage, log } = await openLog();
  for (let index = 0; index < 500; index++) {
    log.add(statement(String(index), 'x'.repeat(200_000)));
    if (index % 21 === 20) await log.flush();
  }
  const ids = (await log.list(signal)).map(({ queryId }) => Number(queryId));
  expect(ids.length).toBeGreaterThan(300);
  expect(ids).toEqual(Array.from(ids, (_, index) => 500 - ids.length + index));
  let objects = 0;
  for await (const _ of storage.store.list('default/query-log/')) objects++;
  expect(objects).toBeLessThanOrEqual(16);
});

test('forgets what is past the retention', async () => {
  const { storage, log } = await openLog();
  log.add(statement('old', 'SELECT 1'));
  await log.flush();
  await pruneQueryLog(storage, 60_000);
  expect(await log.list(signal)).toHaveLength(1);
  await pruneQueryLog(storage, -1);
  expect(await log.list(signal)).toEqual([]);
});
