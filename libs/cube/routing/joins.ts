/** Pairs a query's tables with a cube's, and writes joins out again. */
import { decline, renumbered, type Star, type StarTable, tablesIn } from '#planner';
import { allOf, type Expr, type Join, type Select, type TableExpr } from '#sql';
import { starJoin } from '../cuboid.ts';
import type { CubeModel } from '../model.ts';
import { textOf } from './text.ts';

/** The same for `a = b` and `b = a`. */
export function conditionText(condition: Expr): string {
  const isEquality = condition.kind === 'call' && condition.name === 'equals';
  return isEquality ? JSON.stringify(condition.args.map(textOf).sort()) : textOf(condition);
}

/** For each of the cube's tables, the place of the query's table that is joined in the same way, if there is one. */
export type Pairing = readonly (number | undefined)[];

export function pairTables(
  star: Star,
  { tables, usesNulls }: CubeModel,
  factPlace: number,
  queryUsesNulls: boolean,
): Pairing {
  const pairing: (number | undefined)[] = [factPlace];
  const pooled = new Set(star.conditions.map(conditionText));
  for (const [place, joined] of [...tables.entries()].slice(1)) {
    const hasParents = joined.on.every((it) =>
      [...tablesIn(it)].every((other) => other === place || pairing[other] !== undefined),
    );
    const isSame = ({ table, isFinal, isLeft, on }: StarTable, candidate: number) => {
      if (table.id !== joined.table.id || isFinal !== joined.isFinal || pairing.includes(candidate)) return false;
      const needed = joined.on.map((it) => conditionText(renumbered(it, (other) => pairing[other] ?? candidate)));
      if (!isLeft) return !joined.isLeft && needed.every((text) => pooled.has(text));
      const given = on.map(conditionText);
      // An inner join stands in for a left one if it loses no row, and if the types of its columns are the same.
      const hasSameTypes = queryUsesNulls === (joined.isLeft && usesNulls);
      return (
        hasSameTypes && needed.every((text) => given.includes(text)) && given.every((text) => needed.includes(text))
      );
    };
    const found = hasParents ? star.tables.findIndex(isSame) : -1;
    pairing.push(found < 0 ? undefined : found);
  }
  return pairing;
}

/** Takes a table out of a pairing, with all that are joined to it. */
export function unpaired(pairing: Pairing, { tables }: CubeModel, dropped: number): Pairing {
  const kept = [...pairing];
  for (const [place, { on }] of tables.entries()) {
    const isLost = on.some((it) => [...tablesIn(it)].some((other) => other !== place && kept[other] === undefined));
    if (place === dropped || isLost) kept[place] = undefined;
  }
  return kept;
}

export type Rows = Pick<Select, 'from' | 'joins' | 'where'>;

function isKeyOf(condition: Expr, place: number, before: ReadonlySet<number>): boolean {
  if (condition.kind !== 'call' || condition.name !== 'equals') return false;
  const sides = condition.args.map((side) => [...tablesIn(side)]);
  const isOwn = (side: number[]) => side.length === 1 && side[0] === place;
  return sides.some(isOwn) && sides.some((side) => side.length > 0 && side.every((it) => before.has(it)));
}

/** Joins tables, by their places, to a first one at `start`. Each inner join takes its keys from `conditions`. */
export function joinedRows(
  from: TableExpr,
  start: number,
  others: ReadonlyMap<number, StarTable>,
  conditions: readonly Expr[],
): Rows {
  const before = new Set([start]);
  const joins: Join[] = [];
  let left = conditions;
  const keysOf = (place: number) => left.filter((it) => isKeyOf(it, place, before));
  const isReady = ([place, { isLeft, on }]: [number, StarTable]) =>
    !before.has(place) &&
    (isLeft
      ? on.every((it) => [...tablesIn(it)].every((other) => other === place || before.has(other)))
      : keysOf(place).length > 0);
  while (joins.length < others.size) {
    const [place, table] =
      [...others].find(isReady) ?? decline('no equality joins one of its tables to the fact table');
    const on = table.isLeft ? table.on : keysOf(place);
    left = left.filter((it) => table.isLeft || !on.includes(it));
    joins.push(starJoin({ ...table, on }, place));
    before.add(place);
  }
  return { from, ...(joins.length > 0 && { joins }), where: allOf(left) };
}

/** The star's own rows, starting from the table at `start`. */
export function starRows(
  { tables }: Pick<Star, 'tables'>,
  start: number,
  from: TableExpr,
  conditions: readonly Expr[],
): Rows {
  return joinedRows(from, start, new Map([...tables.entries()].filter(([place]) => place !== start)), conditions);
}
