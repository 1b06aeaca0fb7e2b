import fc from 'fast-check';
import { expect, test } from 'vitest';
import { scalarType } from '#kernel';
import { compareRanges } from './outcomes.ts';
import { selectParts } from './part-tree.ts';

const term = { id: 'c1', sql: 'x', type: scalarType('Int32') };

test('through appends, merges and earlier versions, the tree selects what a test of each part would', () => {
  const edit = fc.record({
    added: fc.nat(700),
    at: fc.nat(),
    merged: fc.nat(40),
    goesBack: fc.boolean(),
    from: fc.nat(9000),
  });
  const property = fc.property(fc.array(edit, { maxLength: 12, size: 'max' }), (edits) => {
    let made = 0;
    const partOf = (low: number, high: number) => ({
      id: `${(made++ * 7919) % 10_007}`,
      low,
      high,
      ranges: { c1: { bounds: [`${low}`, `${high}`] } },
    });
    const versions = [[]];
    for (const { added, at, merged, goesBack, from } of edits) {
      let parts = [...versions.at(-1), ...Array.from({ length: added }, () => partOf(made, made + 3))];
      const start = at % (parts.length + 1);
      const inputs = parts.slice(start, start + merged);
      if (inputs.length > 1)
        parts = parts.toSpliced(start, merged, partOf(inputs[0].low, Math.max(...inputs.map(({ high }) => high))));
      versions.push(parts);
      const read = goesBack ? [...versions[at % versions.length]] : parts;
      for (const [low, high] of [
        [from % (made + 1), (from % (made + 1)) + 50],
        [0, 1e9],
      ]) {
        const selected = selectParts(read, (ranges) => {
          const { bounds } = ranges(term);
          return bounds ? compareRanges('equals', bounds[0], bounds[1], low, high) : 0;
        });
        expect(selected.map(({ id }) => id).join()).toBe(
          read
            .filter((part) => part.low <= high && part.high >= low)
            .map(({ id }) => id)
            .join(),
        );
      }
    }
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});
