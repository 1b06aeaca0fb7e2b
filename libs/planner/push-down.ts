/**
 * Repeats a SELECT's filters inside the view or Merge table that it reads, where they prune parts. The SELECT keeps
 * them too, so one that cannot be repeated is only left out.
 */
import type { TableSchema } from '#catalog';
import { call, conjunctsOf, type Expr, identifier, mapChildren, type Query, type Select } from '#sql';
import { isClockCall } from './clock.ts';
import { changesNames, type FlattenScope, unlessDeclinedNow } from './flatten.ts';
import { findTable } from './names.ts';
import { callsIn } from './outline.ts';
import { columnsOf, isPureCall, Resolver } from './resolve.ts';

/** With none of the others, a filter on a plain column of the result keeps the same rows before as after. */
const harmlessClauses = ['kind', 'distinct', 'columns', 'from', 'where', 'groupBy', 'having'];

/** `query` gives the columns of `schema`, and `reader` reads it alone. */
export function withFiltersOf(reader: Select, schema: TableSchema, query: Query, scope: FlattenScope): Query {
  const { namespace, vocabulary } = scope;
  if (!reader.where || reader.joins?.length || changesNames(scope.settings)) return query;
  const isSteady = (expr: Expr, allowsAggregates: boolean) =>
    callsIn(expr).every(
      (it) =>
        (allowsAggregates && vocabulary.findFunction(it.name)?.aggregate) ||
        isPureCall(it, vocabulary) ||
        isClockCall(it),
    );
  const filters = conjunctsOf(reader.where)
    .flatMap((it) => unlessDeclinedNow(() => new Resolver(reader, schema, vocabulary).resolve(it)) ?? [])
    .filter((it) => isSteady(it, false) && !callsIn(it).some(({ args }) => args.some(({ kind }) => kind === 'lambda')));
  const branches = query.kind === 'select' ? [query] : [query.first, ...query.rest.map((branch) => branch.query)];
  const isUnionAll = query.kind === 'select' || query.rest.every((it) => it.operator === 'UNION' && it.mode === 'ALL');
  // A WITH or SETTINGS of one branch would reach the others.
  const isPlain = (branch: Query): branch is Select => branch.kind === 'select' && !branch.with && !branch.settings;
  if (filters.length === 0 || !isUnionAll || !branches.every(isPlain)) return query;

  const resolved = branches.map((branch) =>
    unlessDeclinedNow(() => {
      const source = branch.from?.source;
      const base = source?.kind === 'table' ? findTable(namespace, source) : undefined;
      const resolver = base && new Resolver(branch, base.schema, vocabulary);
      const columns = branch.columns.flatMap((written) =>
        (resolver?.resolveColumns([written]) ?? []).map((expr) => ({
          expr,
          written: written.kind === 'matcher' ? expr : written,
        })),
      );
      const conditions = [branch.where, branch.having].flatMap((it) => (it && resolver ? resolver.resolve(it) : []));
      return base && resolver && { base, resolver, columns, conditions };
    }),
  );
  const names = (resolved[0]?.columns ?? []).map(({ written }) =>
    written.kind === 'alias' ? written.name : written.kind === 'identifier' ? written.path.join('.') : undefined,
  );

  const [first = query, ...others] = branches.map((branch, index): Select => {
    const { base, resolver, columns = [], conditions = [] } = resolved[index] ?? {};
    const isHarmless =
      Object.keys(branch).every((it) => harmlessClauses.includes(it)) && (branch.groupBy?.kind ?? 'keys') === 'keys';
    const alias = branch.from?.alias ?? base?.name ?? '';
    if (!base || !isHarmless || ![...columns.map(({ expr }) => expr), ...conditions].every((it) => isSteady(it, true)))
      return branch;
    if (resolver?.isAlias(alias) || base.schema.columns.some(({ name }) => name.split('.')[0] === alias)) return branch;
    /** The table's column that has the same values and type as one of the result's. */
    const origin = (name: string) => {
      const expr = columns[names.indexOf(name)]?.expr;
      const type = schema.columns.find((column) => column.name === name)?.type;
      return base.schema.columns.find(
        (it) => expr?.kind === 'identifier' && it.name === expr.path[0] && it.type === type,
      );
    };
    const overTable = (expr: Expr): Expr =>
      expr.kind === 'identifier'
        ? identifier(alias, origin(expr.path.join('.'))?.name ?? '')
        : mapChildren(expr, overTable);
    const pushed = filters.filter((it) => columnsOf(it).size > 0 && [...columnsOf(it)].every(origin)).map(overTable);
    const [only, ...more] = [...conjunctsOf(branch.where), ...pushed];
    return only && pushed.length > 0
      ? { ...branch, where: more.length > 0 ? call('and', only, ...more) : only }
      : branch;
  });
  if (query.kind === 'select') return first;
  return {
    ...query,
    first,
    rest: query.rest.map((branch, index) => ({ ...branch, query: others[index] ?? branch.query })),
  };
}
