import { expect, test } from 'vitest';
import { chooseMerge } from './merge-policy.ts';

const partOf = (rows: number) => ({ rows, objectBytes: 1000 + 8 * rows });

test.for([1, 1000, 100_000])('inserts of %i rows leave few parts, and each row is rewritten a few times', (rows) => {
  let parts = [];
  let [rewritten, partsMax] = [0, 0];
  for (let insert = 0; insert < 3000; insert++) {
    parts.push(partOf(rows));
    for (let run = chooseMerge(parts, () => false); run; run = chooseMerge(parts, () => false)) {
      const merged = partOf(run.reduce((sum, part) => sum + part.rows, 0));
      parts = parts.toSpliced(parts.indexOf(run[0]), run.length, merged);
      rewritten += merged.objectBytes - 1000;
    }
    partsMax = Math.max(partsMax, parts.length);
  }
  expect(partsMax).toBeLessThan(80);
  // Tiny parts are rewritten often, but each time costs no more than opening them.
  expect(rewritten / 3000).toBeLessThan(5 * 8 * rows + 8192);
});

test('the parts of a bulk load are left alone, and busy parts are never chosen', () => {
  expect(
    chooseMerge(
      Array.from({ length: 15 }, () => partOf(1e6)),
      () => false,
    ),
  ).toBeUndefined();
  const parts = Array.from({ length: 20 }, () => partOf(10));
  expect(chooseMerge(parts, (part) => part === parts[5])).toEqual(parts.slice(6));
});
