/** Makes one cube of several needs. */
import { present } from '#common';
import { columnParts, distinct } from '#planner';
import { allOf, type CubeDefinition, call, type Expr, identifier, integerLiteral, type Join, mapChildren } from '#sql';
import { fewRows } from '../choice/candidates.ts';
import { contains, type Mask } from '../choice/lattice.ts';
import type { Need } from './needs.ts';
import { isCoarser } from './time-uses.ts';

/** How many times more rows a query may read, so that its cuboid can be shared with others. */
const sharingCostMax = 3;

/** Merges cuboids for as long as two are nearly as small together as each is alone. */
export function sharedCuboids(wanted: readonly Mask[], rowsOf: (mask: Mask) => number): Mask[] {
  const shared: { mask: Mask; rowsMax: number }[] = [];
  for (const mask of [...new Set(wanted)].sort((a, b) => rowsOf(b) - rowsOf(a))) {
    const rowsMax = Math.max(fewRows, sharingCostMax * rowsOf(mask));
    const host = shared.find((it) => rowsOf(it.mask | mask) <= Math.min(it.rowsMax, rowsMax));
    if (host) Object.assign(host, { mask: host.mask | mask, rowsMax: Math.min(host.rowsMax, rowsMax) });
    else shared.push({ mask, rowsMax });
  }
  return shared.map(({ mask }) => mask);
}

/** The rows that a query reads, of the smallest cuboid that has its dimensions. */
export const rowsRead = (wanted: Mask, cuboids: readonly Mask[], rowsOf: (mask: Mask) => number) =>
  Math.min(...cuboids.filter((it) => contains(it, wanted)).map(rowsOf));

export const withoutCoarser = (dimensions: readonly Expr[]) =>
  dimensions.filter((it) => !dimensions.some((other) => isCoarser(it, other)));

/** The needs have one star key. The cube's dimensions are those of the cuboids, in order. */
export function definitionFor(needs: readonly Need[], cuboids: readonly (readonly Expr[])[]): CubeDefinition {
  const { tables, usesNulls } = present(needs[0]);
  const names = tables.flatMap(({ table }) => [table.name, ...table.schema.columns.map(({ name }) => name)]);
  const aliases = tables.map(({ table: { name } }, place) =>
    tables.length > 1 && names.indexOf(name) !== names.lastIndexOf(name) ? `${name}_${place + 1}` : undefined,
  );
  const written = (expr: Expr): Expr => {
    const { place, name } = columnParts(expr) ?? {};
    if (place === undefined || name === undefined) return mapChildren(expr, written);
    return tables.length > 1 ? identifier(aliases[place] ?? present(tables[place]).table.name, name) : identifier(name);
  };
  const [from, ...joined] = tables.map(({ table: { database, name }, isFinal }, place) => ({
    source: { kind: 'table', database, name } as const,
    alias: aliases[place],
    ...(isFinal && { final: true as const }),
  }));
  const joins = joined.map((table, index): Join => {
    const { isLeft, on } = present(tables[index + 1]);
    return { kind: 'join', type: isLeft ? 'LEFT' : 'INNER', table, on: allOf(on.map(written)) };
  });
  const keys = distinct(cuboids.flat()).map(written);
  const measures = distinct([call('count'), ...needs.flatMap(({ aggregates }) => aggregates)]).map(written);
  return {
    ...{ derived: [], groups: [], orderBy: [], settings: [] },
    cuboids: cuboids.map((dimensions) => dimensions.map(written)),
    query: {
      kind: 'select',
      columns: [...keys, ...measures],
      from,
      ...(joins.length > 0 && { joins }),
      ...(keys.length > 0 && { groupBy: { kind: 'keys', keys } }),
      ...(usesNulls && { settings: [{ name: 'join_use_nulls', value: integerLiteral(1) }] }),
    },
  };
}
