/** A subquery that names columns outside itself is run once for all their values, and joined by them. */
import { present, rowsIn } from '#common';
import {
  type Comparison,
  columnsOf,
  decline,
  isComparison,
  isPureCall,
  mirrored,
  Resolver,
  type Star,
  tablesOfStar,
  unlessDeclinedNow,
  visitDeep,
} from '#planner';
import { allOf, call, conjunctsOf, type Expr, type Identifier, identifier, integerLiteral, type Select } from '#sql';
import { isColumnEquality } from './conditions.ts';
import { type JoinScope, starIn } from './sources.ts';

export interface Decorrelated {
  /** Without the conditions below. */
  readonly select: Select;
  /** Each of these equals its probe, which is a column outside. */
  readonly keys: readonly Expr[];
  readonly probes: readonly Expr[];
  readonly inequality?: { readonly name: Comparison; readonly own: Expr; readonly outer: Expr };
  /** Of its largest table. */
  readonly rows: number;
}

/** A table of fewer rows gives all its keys sooner than a scan finds the wanted ones. */
const restrictedRowsMin = 50_000;

export function decorrelated(select: Select, around: Star, scope: JoinScope): Decorrelated {
  const bare = { ...select, columns: [integerLiteral(1)], where: undefined };
  const { resolver, tables } = starIn(bare, scope, around.commonTables);
  // Otherwise a name that it cannot resolve could still be its own.
  if (select.from?.source.kind !== 'table' || tables.some(({ isLeft, subquery }) => isLeft || subquery))
    decline('a correlated subquery reads more than stored tables');
  const outside = around.resolvers.find(({ subqueries }) => subqueries.has(select));
  // An alias outside is expanded within the subquery, and one within hides a column outside.
  const within = new Resolver(
    select,
    { has: () => false, all: () => [], column: (path) => identifier(...path) },
    scope.vocabulary,
    true,
  );
  const isAlias = ({ path: [name = ''] }: Identifier) => within.isAlias(name) || outside?.isAlias(name);
  const outerColumn = (expr: Expr) =>
    expr.kind === 'identifier' && !isAlias(expr) && !unlessDeclinedNow(() => resolver.resolve(expr))
      ? unlessDeclinedNow(() => outside?.resolve(expr))
      : undefined;
  const correlation = (condition: Expr) => {
    if (condition.kind !== 'call' || !isComparison(condition.name)) return undefined;
    const at = condition.args.findIndex(outerColumn);
    const [own, outer] = [condition.args[1 - at], condition.args[at]];
    const name = at === 0 ? mirrored[condition.name] : condition.name;
    return own && outer && columnsOf(own).size > 0 ? { name, own, outer: present(outerColumn(outer)) } : undefined;
  };
  const conditions = conjunctsOf(select.where);
  const found = conditions.flatMap((condition) => correlation(condition) ?? []);
  const equalities = found.filter(({ name }) => name === 'equals');
  const [inequality, another] = found.filter(({ name }) => name !== 'equals');
  if (equalities.length === 0 || another) decline('a subquery is tied to the columns outside it by more than keys');
  return {
    select: { ...select, where: allOf(conditions.filter((condition) => !correlation(condition))) },
    keys: equalities.map(({ own }) => own),
    probes: equalities.map(({ outer }) => outer),
    inequality,
    rows: Math.max(...tables.map(({ table }) => rowsIn(table.parts))),
  };
}

/** Whether a condition gives the same rows when it is run again, and names nothing outside its subqueries. */
function canRunTwice(condition: Expr, { vocabulary }: JoinScope): boolean {
  let isSteady = true;
  const isSet = (expr: Expr) => expr.kind === 'call' && /^(not)?in$/i.test(expr.name);
  visitDeep(
    { kind: 'select', columns: [condition] },
    {
      select: ({ limit, offset, limitBy }) => (isSteady &&= !limit && !offset && !limitBy),
      expr(expr) {
        if (expr.kind !== 'call') return;
        isSteady &&=
          isSet(expr) || (isPureCall(expr, vocabulary) && expr.args.every(({ kind }) => kind !== 'subquery'));
      },
    },
  );
  return isSteady && condition.kind !== 'subquery';
}

/**
 * Has the subquery skip the values of its first key that no row outside has, once the plain conditions there have
 * dropped theirs. Undefined where that is unlikely to pay.
 */
export function toWantedKeys(subquery: Decorrelated, around: Star, scope: JoinScope): Decorrelated | undefined {
  const { select, keys, probes, rows } = subquery;
  const conditions = around.conditions.filter((condition) => canRunTwice(condition, scope));
  const isPlain = around.tables.every(({ isLeft, subquery }) => !isLeft && !subquery);
  const keepsJoins =
    around.tables.length === 1 || conditions.filter(isColumnEquality).length >= around.tables.length - 1;
  if (rows < restrictedRowsMin || !isPlain || !keepsJoins || conditions.every(isColumnEquality)) return undefined;
  const query: Select = {
    kind: 'select',
    columns: probes.slice(0, 1),
    ...tablesOfStar(around),
    where: allOf(conditions),
  };
  const isWanted = call('in', present(keys[0]), { kind: 'subquery', query });
  return { ...subquery, select: { ...select, where: allOf([...conjunctsOf(select.where), isWanted]) } };
}
