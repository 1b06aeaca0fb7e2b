import fc from 'fast-check';
import { expect, test } from 'vitest';
import { childrenOf, type Expr, mapChildren, mapDefinition, mapSelect } from './index.ts';
import * as trees from './testing/trees.ts';

const exprKinds = ['literal', 'identifier', 'call', 'lambda', 'subquery', 'alias', 'matcher', 'parameter'];

/** The outermost expressions, tables and queries under `root`, found without knowing the shape of any node. */
function partsOf(root: object): object[] {
  return Object.entries(root).flatMap(([key, value]) => {
    if (typeof value !== 'object' || key === 'settings' || key === 'codecs') return [];
    if ('kind' in root && root.kind === 'replace') return value.flatMap(partsOf);
    const isPart = exprKinds.includes(value.kind) || 'source' in value || key === 'query';
    return isPart ? [value] : partsOf(value);
  });
}

type Mapper = <Part extends object>(part: Part) => Part;

function checkWalk<T extends object>(arbitrary: fc.Arbitrary<T>, map: (tree: T, fn: Mapper) => T): void {
  const property = fc.property(arbitrary, (generated) => {
    // Through JSON, so that no two parts are the same object.
    const tree: T = JSON.parse(JSON.stringify(generated));
    expect(map(tree, (part) => part)).toBe(tree);
    const copies = new Map<object, object>();
    const mapped = map(tree, (part) => {
      expect(copies.has(part)).toBe(false);
      const copy = { ...part };
      copies.set(part, copy);
      return copy;
    });
    expect(mapped).toStrictEqual(tree);
    const [before, after] = [partsOf(tree), partsOf(mapped)];
    expect(copies.size).toBe(before.length);
    expect(before.every((part, index) => copies.get(part) === after[index])).toBe(true);
  });
  fc.assert(property, { seed: 2, numRuns: 400, endOnFailure: true });
}

const expr = trees.expr.filter(({ kind }) => kind !== 'subquery');

test('mapChildren replaces each sub-expression once', () => checkWalk<Expr>(expr, mapChildren));

test('mapSelect replaces each expression, table and common table once', () =>
  checkWalk(trees.select, (select, fn) => mapSelect(select, { expr: fn, table: fn, query: fn })));

test('mapDefinition replaces each expression once', () => checkWalk(trees.definition, mapDefinition));

test('childrenOf lists each sub-expression, and does not enter a subquery', () => {
  const property = fc.property(trees.expr, (tree) => {
    const sorted = (parts: readonly object[]) => parts.map((part) => JSON.stringify(part)).sort();
    expect(sorted(childrenOf(tree))).toEqual(tree.kind === 'subquery' ? [] : sorted(partsOf(tree)));
  });
  fc.assert(property, { seed: 3, numRuns: 1000, endOnFailure: true });
});
