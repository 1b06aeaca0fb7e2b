/** Rewrites a SELECT with joins or subqueries as one over a flat table, which has a row for each row of its root. */
import { present, settleAll } from '#common';
import type { ScalarType } from '#kernel';
import { localDatabase, type TableScan } from '#parts';
import { callsIn, checkClauses, decline, type Star, withoutLiterals } from '#planner';
import {
  allOf,
  call,
  type Expr,
  expressionsOf,
  hasSubquery,
  integerLiteral,
  mapSelect,
  printExpr,
  type Query,
  type Select,
  stringLiteral,
} from '#sql';
import { givenTable } from '../columns/given.ts';
import type { InputTerm } from '../plan/plan.ts';
import { requireScalar } from '../plan/terms.ts';
import { withCommonEqualities } from './conditions.ts';
import { flatColumns, flattened, placesIn, typeIn } from './flat-columns.ts';
import { repeatedKey } from './key-table.ts';
import { joinOrders, type Step } from './order.ts';
import { type JoinScope, missingIn, type Source, standalone, starIn } from './sources.ts';
import { checkSubqueriesStandAlone, type ScalarSubquery, Subqueries } from './subqueries.ts';

/** How a row finds its match in one source. Its terms have the names of the flat table. */
export interface Link {
  readonly place: number;
  readonly keys: readonly { readonly own: InputTerm; readonly probe: InputTerm }[];
  readonly only?: InputTerm;
}

export interface FlatJoin {
  readonly select: Select;
  /** Empty, with the columns that `select` reads. */
  readonly table: TableScan;
  readonly sources: readonly Source[];
  readonly root: number;
  /** Each after those of the sources that it probes with. */
  readonly links: readonly Link[];
  readonly scalars: readonly ScalarSubquery[];
  readonly isRestricted: boolean;
}

export const subqueriesOf = ({ sources, scalars }: FlatJoin): Query[] => [
  ...sources.flatMap(({ origin }) => (typeof origin === 'number' ? [] : origin)),
  ...scalars.map(({ query }) => query),
];

/** The choices that only the data can prove wrong. */
export interface Attempt {
  /** Among the orders of the tables, with the likeliest first. */
  readonly order: number;
  /** Whether correlated subqueries may skip the keys that no row wants. */
  readonly restricts: boolean;
  /** The places of the sources that are joined by the text of their keys, which a dictionary makes a small number. */
  readonly byText: readonly number[];
}

export const firstAttempt: Attempt = { order: 0, restricts: true, byText: [] };

/** Pairs whose stored numbers, or strings, are equal exactly where ClickHouse finds the values equal. */
function areComparable(a: ScalarType, b: ScalarType): boolean {
  const isNumber = ({ family, name }: ScalarType) => family === 'integer' && name !== 'Bool';
  return (isNumber(a) && isNumber(b)) || (a.name === b.name && a.family !== 'float');
}

async function linkOf({ place, keys, only }: Step, sources: readonly Source[], scope: JoinScope): Promise<Link> {
  const term = async (expr: Expr, usesNulls: boolean): Promise<InputTerm> => {
    const type = requireScalar(await typeIn(expr, sources, { ...scope, usesNulls }), expr);
    return { kind: 'input', sql: printExpr(flattened(expr)), type };
  };
  const pair = async (key: Step['keys'][number]) => {
    const [own, probe] = await Promise.all([term(key.own, false), term(key.probe, scope.usesNulls)]);
    if (!areComparable(own.type, probe.type)) decline(`it joins ${own.type.name} with ${probe.type.name}`);
    return { own, probe };
  };
  const passes = only && call('if', only, integerLiteral(1), integerLiteral(0));
  return { place, keys: await settleAll(keys.map(pair)), only: passes && (await term(passes, false)) };
}

/** One key in place of all, which is NULL if any is. */
function byText({ keys }: Link, step: Step): Step {
  const textOf = (side: 'own' | 'probe') => {
    const texts = step.keys.map((key, at) => {
      const { family } = present(keys[at])[side].type;
      // A time can read as another does, where clocks are put back.
      if (family === 'dateTime') decline('many rows meet a subquery by a time');
      return call(family === 'string' ? 'hex' : 'toString', key[side]);
    });
    return texts.reduce((all, text) => call('concat', all, stringLiteral(','), text));
  };
  return { ...step, keys: [{ ...present(step.keys[0]), own: textOf('own'), probe: textOf('probe') }] };
}

function sourcesOf({ tables, commonTables }: Star, read: ReadonlySet<number>, scope: JoinScope): Promise<Source[]> {
  const sourceOf = async (
    { table, subquery, isFinal, isLeft, strictness, on }: Star['tables'][number],
    place: number,
  ) => {
    if (isFinal) decline('it has FINAL');
    const isTest = strictness !== undefined && !read.has(place);
    if (strictness === 'ANTI' && !isTest) decline('it reads the right side of an anti join');
    const role = isTest ? 'test' : isLeft ? 'left' : 'inner';
    const origin = subquery
      ? standalone(subquery, commonTables)
      : scope.tables.findIndex((scan) => localDatabase(scan) === localDatabase(table));
    const columns = typeof origin === 'number' ? table.schema.columns : await scope.describe(origin);
    if (columns.some(({ name }) => name.startsWith('__'))) decline('a column has a reserved name');
    return { origin, name: table.name, columns, role, on } as const;
  };
  return settleAll(tables.map(sourceOf));
}

/** All of a SELECT but its tables and conditions, in terms of its star. */
function resolved(select: Select, { clauses }: Star): Select {
  checkClauses(select);
  const { columns, having, orderBy, key } = clauses;
  if (columns.flatMap(callsIn).some(({ over }) => over !== undefined)) decline('it has a window function');
  const { groupBy, distinct, limit, offset } = select;
  const keys = groupBy?.kind === 'keys' && groupBy.keys !== 'ALL' && withoutLiterals(groupBy.keys.map(key));
  const groups = keys ? ({ kind: 'keys', keys } as const) : groupBy;
  return { kind: 'select', distinct, columns, groupBy: groups, having, orderBy, limit, offset };
}

export async function flatJoin(written: Select, scope: JoinScope, attempt: Attempt): Promise<FlatJoin> {
  checkSubqueriesStandAlone(written);
  const star = starIn(written, scope);
  const select = resolved(written, star);
  const conditions = star.conditions.flatMap(withCommonEqualities);
  const exprs = [...expressionsOf(select), ...conditions];
  const probed = star.tables.flatMap(({ on }, place) => on.flatMap(placesIn).filter((other) => other !== place));
  const joined = await sourcesOf(star, new Set([...exprs.flatMap(placesIn), ...probed]), scope);

  const subqueries = new Subqueries(star, joined, scope, attempt.restricts);
  const replaced = new Map<Expr, Expr>();
  for (const expr of exprs) replaced.set(expr, await subqueries.replace(expr));
  const replace = (expr: Expr) => present(replaced.get(expr));
  const { sources, scalars, isRestricted } = subqueries;
  const hasScalar = (expr: Expr) => callsIn(expr).some((it) => scalars.some(({ placeholder }) => placeholder === it));
  if (sources.some(({ on }) => on.some((it) => hasScalar(it) || hasSubquery(it))))
    decline('a key or a condition of a join holds a subquery');
  const filters = conditions.map(replace);

  const matches = star.tables.flatMap(({ strictness }, place) =>
    strictness === 'SEMI' ? call('not', missingIn(place)) : strictness === 'ANTI' ? missingIn(place) : [],
  );
  const settled = filters.filter((filter) => !hasScalar(filter));
  const { root, steps, rest } = joinOrders(sources, settled, scope)[attempt.order] ?? decline(repeatedKey);
  const found = steps.flatMap(({ place }) => (sources[place]?.role === 'inner' ? call('not', missingIn(place)) : []));
  const where = allOf([...found, ...matches, ...rest, ...filters.filter(hasScalar)]);
  const whole = { ...mapSelect(select, { expr: replace }), where };
  // A table needs a column, even if the query reads none.
  const columns = flatColumns([...expressionsOf(whole), missingIn(root)], sources, scope.usesNulls);
  const table = givenTable(columns) ?? decline('a column has no type');
  const from = { source: { kind: 'table', database: localDatabase(table), name: table.name } } as const;
  const links = await settleAll(
    steps.map(async (step) => {
      const link = await linkOf(step, sources, scope);
      return attempt.byText.includes(step.place) ? linkOf(byText(link, step), sources, scope) : link;
    }),
  );
  const flat = { ...mapSelect(whole, { expr: flattened }), from };
  return { select: flat, table, sources, root, links, scalars, isRestricted };
}
