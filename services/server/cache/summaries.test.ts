import { expect, test } from 'vitest';
import type { Part } from '#catalog';
import { rowsIn } from '#common';
import { randomOf, rounds, seed } from '../../../tests/support/random.ts';
import { combined, inBatches, type Summary, stillValid, summariesWanted } from './summaries.ts';

test('few summaries hold each row once, under inserts, merges and deletes', () => {
  const { below, chance } = randomOf(seed);
  /** Each part has the numbers of its inserts, and a chunk lists those that it sums up. */
  const inserts = new Map<Part, number[]>();
  const partOf = (numbers: number[], rows: number, mergedFrom?: string[]) => {
    const part = { id: `p${inserts.size}`, rows, mergedFrom } as Part;
    inserts.set(part, numbers);
    return part;
  };
  const numbersIn = (some: readonly Part[]) => some.flatMap((part) => inserts.get(part));
  const summaryOf = (some: Part[]): Summary => ({
    sources: some.map(({ id }) => id),
    rows: rowsIn(some),
    route: 'compiled',
    chunks: [numbersIn(some) as unknown as Uint8Array],
  });
  const parts: Part[] = [];
  let summaries: Summary[] = [];
  for (let round = 0; round < rounds(400); round++) {
    const at = below(parts.length + 1);
    const isDelete = chance(5);
    if (isDelete) parts.splice(at, 1);
    else if (chance(20) && at < parts.length - 1) {
      const inputs = parts.slice(at, at + 2 + below(3));
      const ids = inputs.map(({ id }) => id);
      parts.splice(at, inputs.length, partOf(numbersIn(inputs), rowsIn(inputs), ids));
    }
    const added = partOf([round], 1 + below(10 ** (1 + below(6))));
    parts.push(added);
    const { valid, uncovered } = stillValid(parts, summaries, new Set());
    if (!isDelete) expect(uncovered).toEqual([added]);
    const rowsMin = rowsIn(parts) / summariesWanted;
    summaries = inBatches([...valid, ...inBatches(uncovered, rowsMin).map(summaryOf)], rowsMin).map(combined);
    const held = summaries.flatMap(({ chunks }) => chunks.flatMap((chunk) => [...chunk]));
    expect(held.sort()).toEqual(numbersIn(parts).sort());
    expect(summaries.length).toBeLessThanOrEqual(2 * summariesWanted);
  }
});
