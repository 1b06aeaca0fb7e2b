/**
 * Folds a view that only filters and computes columns of one table into the SELECT that reads it. That SELECT then
 * reads the table itself, so it is pruned, compiled and shared out like any other.
 */
import type { Table } from '#catalog';
import type { Vocabulary } from '#kernel';
import { call, type Expr, identifier, mapChildren, mapSelect, type Query, type Select, type Setting } from '#sql';
import { isClockCall } from './clock.ts';
import { castTo, named } from './conform.ts';
import { findTable, type Namespace } from './names.ts';
import { callsIn } from './outline.ts';
import { columnsOf, Declined, decline, isPureCall, Resolver } from './resolve.ts';

export interface FlattenScope {
  readonly namespace: Namespace;
  readonly vocabulary: Vocabulary;
  readonly settings: readonly Setting[];
}

/** They change what a name or `*` stands for, or apply to the view's own SELECT. */
export const changesNames = (settings: readonly Setting[]) =>
  settings.some(({ name }) => /^(prefer_column_name_to_alias|asterisk_include_|additional_table_filters)/.test(name));

export function unlessDeclinedNow<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (error instanceof Declined) return undefined;
    throw error;
  }
}

const simpleClauses = ['kind', 'columns', 'from', 'where'];

/** Undefined unless it is certain to give the same result. The names in `select` must mean what they seem to. */
export function flattenView(select: Select, view: Table, body: Query, scope: FlattenScope): Select | undefined {
  if (body.kind !== 'select' || Object.keys(body).some((clause) => !simpleClauses.includes(clause))) return undefined;
  if (select.prewhere || changesNames(scope.settings)) return undefined;
  const base = body.from?.source.kind === 'table' ? findTable(scope.namespace, body.from.source) : undefined;
  return base && unlessDeclinedNow(() => flatten(select, view, body, base, scope.vocabulary));
}

/** By name, each column of a SELECT as an expression over its table. */
function definitionsOf({ columns }: Select, resolver: Resolver): Map<string | undefined, Expr> {
  const nameOf = (expr: Expr) => (expr.kind === 'identifier' ? expr.path.join('.') : undefined);
  return new Map(
    columns.flatMap((column) =>
      resolver.resolveColumns([column]).map((expr) => {
        const name = column.kind === 'alias' ? column.name : nameOf(column.kind === 'matcher' ? expr : column);
        return [name ?? decline('a column has no plain name'), expr] as const;
      }),
    ),
  );
}

function flatten(select: Select, view: Table, body: Select, base: Table, vocabulary: Vocabulary): Select {
  const inner = new Resolver(body, base.schema, vocabulary);
  const outer = new Resolver(select, view.schema, vocabulary);
  const definitions = definitionsOf(body, inner);
  const filter = body.where && inner.resolve(body.where);
  const calls = [...definitions.values(), ...(filter ? [filter] : [])].flatMap(callsIn);
  if (!calls.every((it) => isPureCall(it, vocabulary) || isClockCall(it))) decline('a row depends on others');

  // The view's expressions are qualified, so that no alias of the reader can capture a name in them.
  const alias = select.from?.alias ?? view.name;
  const columnNames = [...base.schema.columns, ...view.schema.columns].map(({ name }) => name.split('.')[0]);
  if (outer.isAlias(alias) || columnNames.includes(alias)) decline('the name of the view is taken');
  const qualify = (expr: Expr): Expr =>
    expr.kind === 'identifier' && columnNames.includes(expr.path[0]?.split('.')[0])
      ? identifier(alias, ...expr.path)
      : mapChildren(expr, qualify);
  if (calls.some(({ args }) => args.some(({ kind }) => kind === 'lambda'))) decline('it has a lambda');

  const hasMatcher = select.columns.some(({ kind }) => kind === 'matcher');
  if (hasMatcher && view.schema.columns.some(({ name }) => outer.isAlias(name))) decline('an alias hides a column');
  const columns = select.columns.flatMap((it) => (it.kind === 'matcher' ? outer.resolveColumns([it]) : it));
  const used = new Set<string>();
  mapSelect({ ...select, columns }, { expr: (expr) => columnsOf(outer.resolve(expr), used) && expr });

  const computed = new Map<string, Expr>();
  for (const { name, type } of view.schema.columns.filter((column) => used.has(column.name))) {
    const expr = definitions.get(name) ?? decline('the view lacks a column');
    const source = expr.kind === 'identifier' ? base.schema.columns.find((it) => it.name === expr.path[0]) : undefined;
    if (source?.type === type && source.name === name) continue;
    if (outer.isAlias(name) || name.includes('.')) decline('an alias would have two meanings');
    computed.set(name, source?.type === type ? qualify(expr) : castTo(qualify(expr), type));
  }
  if (computed.size > 0 && ((select.groupBy?.kind ?? 'keys') !== 'keys' || select.interpolate))
    decline('a clause tells a column from its expression');
  // A qualified name would find the table's column, and not the alias.
  const unqualify = (expr: Expr): Expr => {
    const [first, name = ''] = expr.kind === 'identifier' ? expr.path : [];
    return first === alias && computed.has(name) ? identifier(name) : mapChildren(expr, unqualify);
  };
  const reader = mapSelect({ ...select, columns }, { expr: unqualify });

  const [only, other] = [filter && qualify(filter), reader.where].flatMap((it) => it ?? []);
  const aliases = [...computed].map(([name, expr]) => named(expr, name));
  return {
    ...reader,
    ...(aliases.length > 0 && { with: [...aliases, ...(reader.with ?? [])] }),
    from: body.from && { ...body.from, alias },
    ...(only && { where: other ? call('and', only, other) : only }),
  };
}
