/** ROLLUP, CUBE, GROUPING SETS and totals, as a query over a plain grouping by all their keys, which the engine may take. */
import { present, QueryError, rowsIn } from '#common';
import type { Vocabulary } from '#kernel';
import { localDatabase, type Mounts } from '#parts';
import {
  clausesOf,
  type Describer,
  decline,
  type Fragment,
  intoPlainAggregates,
  meaningfulSetting,
  named,
  outlineOf,
  Resolver,
  stagePrefix,
  stagesOf,
  structureOf,
} from '#planner';
import { type Expr, type GroupBy, printExpr, type Query, type Select } from '#sql';

/** Below this, the kernel needs no longer for the whole query than for its last step. */
const rowsMin = 100_000;

export const hasGroupingSets = (query: Query): query is Select =>
  query.kind === 'select' &&
  query.groupBy !== undefined &&
  (query.groupBy.kind !== 'keys' || query.withTotals === true);

function listsOf(groupBy: GroupBy): readonly (readonly Expr[])[] {
  if (groupBy.kind === 'sets') return groupBy.sets;
  return groupBy.keys === 'ALL' ? decline('it has grouping sets or totals') : [groupBy.keys];
}

const coarseningFunction = /^to(StartOf\w+|Date|Monday|Year|Quarter|Month|YYYYMM(DD)?|DayOf\w+|Hour|Minute)$/;

/**
 * The kernel drops an injective function from a key, and a key that follows from others. Where such a key is rolled up,
 * it then shows the function of a default, and not a default.
 */
function isKeptAsKey(key: Expr, keys: readonly Expr[]): boolean {
  if (key.kind !== 'call') return true;
  const [column] = key.args;
  if (column?.kind !== 'identifier' || !coarseningFunction.test(key.name)) return false;
  return !keys.some((other) => printExpr(other) === printExpr(column));
}

/** `grouping` is syntax, so the kernel does not list it among its functions. */
const withGrouping = (vocabulary: Vocabulary): Vocabulary => ({
  ...vocabulary,
  findFunction: (name) =>
    /^grouping$/i.test(name)
      ? { name: 'grouping', aggregate: false, deterministic: false, higherOrder: false }
      : vocabulary.findFunction(name),
});

function inTwoSteps(select: Select, resolver: Resolver, vocabulary: Vocabulary): { inner: Select; outer: Select } {
  const written = present(select.groupBy);
  const lists = listsOf(written);
  const plain: Select = { ...select, groupBy: { kind: 'keys', keys: lists.flat() }, withTotals: undefined };
  const outline = outlineOf(plain, resolver, vocabulary);
  const { keys, aggregates } = present(outline.groups);
  if (keys.length === 0 || aggregates.length === 0) decline('it has grouping sets or totals');
  if (!keys.every((key) => isKeptAsKey(key, keys))) decline('it rolls up an expression');
  const { partial, final } = stagesOf(outline, intoPlainAggregates);
  const fields = listsOf(present(final.groupBy)).flat();
  const fieldOf = new Map(keys.map((key, at) => [printExpr(key), present(fields[at])]));
  const { key } = clausesOf(plain, resolver, vocabulary);
  const sets = lists.map((list) => list.map((expr) => present(fieldOf.get(printExpr(key(expr))))));
  const groupBy: GroupBy = written.kind === 'sets' ? { kind: 'sets', sets } : { kind: written.kind, keys: sets.flat() };
  const { from, withTotals, settings } = select;
  return { inner: { ...partial, from }, outer: { ...final, groupBy, withTotals, settings } };
}

/** The same query, in the form of one over a subquery. */
export async function overPlainGroups(
  fragment: Fragment,
  select: Select,
  { mounts, describer, vocabulary }: { mounts: Mounts; describer: Describer; vocabulary: Vocabulary },
): Promise<Fragment> {
  const source = select.from?.source;
  const [table, other] = fragment.tables;
  if (!table || other || select.joins?.length || source?.kind !== 'table' || source.database !== localDatabase(table)) {
    decline('it does not read one stored table');
  }
  if (rowsIn(table.parts) < rowsMin) decline('it has grouping sets or totals');
  const meaningful = meaningfulSetting([...fragment.settings, ...(select.settings ?? [])], fragment, vocabulary);
  if (meaningful) decline(`it sets ${meaningful}`);
  const { inner, outer } = inTwoSteps(select, new Resolver(select, table.schema, withGrouping(vocabulary)), vocabulary);
  const process = await mounts.define(table);
  const describe = (query: Select) =>
    describer.header(process, query).catch((error) => {
      if (error instanceof QueryError) decline(error.message);
      throw error;
    });
  const header = await describe(select);
  const isReserved = [...header, ...table.schema.columns].some(({ name }) => name.startsWith(stagePrefix));
  if (isReserved || header.length !== outer.columns.length) decline('its columns cannot be named again');
  const columns = outer.columns.map((expr, at) => named(expr, present(header[at]).name));
  const over = (query: Select): Select => ({ ...outer, columns, from: { source: { kind: 'subquery', query } } });
  // No condition changes a type, and without them one answer serves every value in them.
  const trial = await describe(over({ ...inner, where: undefined }));
  if (structureOf(trial) !== structureOf(header)) decline('two steps would change a type');
  return { ...fragment, query: over(inner) };
}
