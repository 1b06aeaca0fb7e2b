import { expect, test } from 'vitest';
import { slicesOf } from '#parts';
import { place } from './placement.ts';

const partsOf = (count: number, rows: (index: number) => number) =>
  Array.from({ length: count }, (_, index) => ({ id: `part-${index}`, rows: rows(index) }));
const names = (count: number) => Array.from({ length: count }, (_, index) => `worker-${index}`);
const owners = (parts, workers) =>
  new Map(place(parts, workers).flatMap((share, index) => share.parts.map((part) => [part.id, workers[index]])));
const slicesIn = ({ parts, slices }) =>
  parts.flatMap((part) => slicesOf(part).filter(({ index }) => slices[part.id]?.includes(index) ?? true));

test.for([1, 2, 3, 7, 20])('adding a worker to %i moves about its own share of the parts', (count) => {
  const parts = partsOf(4000, (index) => 1000 + ((index * 7919) % 50_000));
  const [before, after] = [owners(parts, names(count)), owners(parts, names(count + 1))];
  const moved = parts.filter(({ id }) => before.get(id) !== after.get(id)).length / parts.length;
  expect(moved).toBeGreaterThan(0.8 / (count + 1));
  expect(moved).toBeLessThan(1 / (count + 1) + 0.06);
});

test('every row goes to one worker, and no worker gets much more than its share', () => {
  for (const parts of [
    partsOf(1, () => 60_000_000),
    partsOf(200, (index) => (index === 7 ? 40_000_000 : 1 + index * 3000)),
  ]) {
    const shares = place(parts, names(3)).map(slicesIn);
    expect(
      shares
        .flat()
        .map(({ key }) => key)
        .sort(),
    ).toEqual(
      parts
        .flatMap(slicesOf)
        .map(({ key }) => key)
        .sort(),
    );
    const loads = shares.map((slices) => slices.reduce((sum, { rows }) => sum + rows, 0));
    expect(Math.max(...loads) * 3).toBeLessThan(loads.reduce((a, b) => a + b) * 1.06);
  }
});
