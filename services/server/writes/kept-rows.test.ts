import { expect, test } from 'vitest';
import type { Column, NewPart } from '#catalog';
import { keptEveryRow } from './kept-rows.ts';

function keeps(definition: string, { rows = 2, appliesTtl = true, backfill = undefined as Column['backfill'] } = {}) {
  const columns = [
    { id: 1, name: 'd', type: 'Date' },
    { id: 2, name: 'v', type: 'Int8', backfill },
  ];
  const part = (count: number, lastId: number) => ({ rows: count, lastId }) as NewPart;
  return keptEveryRow({ columns, definition }, [part(1, 1), part(1, 2)], [part(rows, 2)], appliesTtl);
}

const table = (engine: string, rest = '', ofColumn = '') =>
  `(d Date, v Int8 ${ofColumn}) ENGINE = ${engine} ORDER BY d ${rest}`;

test('a merge keeps every row if it can only drop rows, and dropped none', () => {
  for (const engine of ['MergeTree', 'ReplacingMergeTree', 'ReplicatedCollapsingMergeTree(v)']) {
    expect(keeps(table(engine))).toBe(true);
    expect(keeps(table(engine), { rows: 1 })).toBe(false);
  }
  expect(keeps(table('MergeTree', 'TTL d'))).toBe(true);
  expect(keeps(table('MergeTree', '', 'TTL d'), { appliesTtl: false })).toBe(true);
  expect(keeps(table('MergeTree', '', 'DEFAULT 1'), { backfill: { constant: '1' } })).toBe(true);
});

test('as many rows are no proof where a merge computes values', () => {
  for (const engine of ['Summing', 'Aggregating', 'Coalescing']) expect(keeps(table(`${engine}MergeTree`))).toBe(false);
  expect(keeps(table('MergeTree', '', 'TTL d'))).toBe(false);
  expect(keeps(table('MergeTree', 'TTL d GROUP BY d SET v = 0 * max(v)'))).toBe(false);
  expect(keeps(table('MergeTree', '', 'DEFAULT toDayOfMonth(d)'), { backfill: 'default' })).toBe(false);
});
