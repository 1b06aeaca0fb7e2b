/** The tables and subqueries that a SELECT joins, and the conditions between them. */
import type { Vocabulary } from '#kernel';
import type { TableScan } from '#parts';
import { columnOf, decline, type ResultColumn, type Star, starOver, visitDeep } from '#planner';
import type { CommonTable, Expr, Query, Select } from '#sql';

/**
 * How a source meets the rows of the others. `inner` does so by the conditions of the whole SELECT, and the rest by
 * their own. `left` and `test` keep a row that has no match. Of `test`, only whether there is one is read.
 */
export type Role = 'inner' | 'left' | 'test';

export interface Source {
  /** The place of a stored table among those of the fragment, or else a subquery. */
  readonly origin: number | Query;
  readonly name: string;
  readonly columns: readonly ResultColumn[];
  readonly role: Role;
  readonly on: readonly Expr[];
}

export interface JoinScope {
  readonly tables: readonly TableScan[];
  readonly vocabulary: Vocabulary;
  /** `join_use_nulls`. */
  readonly usesNulls: boolean;
  describe(query: Query): Promise<readonly ResultColumn[]>;
}

/** Each joined source has this flag beside its own columns. It is set where the source has no matching row. */
export const missingName = '__missing';
export const missingIn = (place: number) => columnOf(place, missingName);

export function starIn(select: Select, scope: JoinScope, commonTables?: readonly CommonTable[]): Star {
  const options = { usesNulls: scope.usesNulls, joinsSubqueries: true, takesStrictness: true, commonTables };
  return starOver(select, scope.tables, scope.vocabulary, options);
}

/** The names in it that may stand for a common table. */
function namesIn(query: Query, names = new Set<string>()): Set<string> {
  visitDeep(query, {
    table: ({ source }) => source.kind === 'table' && source.database === undefined && names.add(source.name),
    expr: (expr) => expr.kind === 'identifier' && names.add(expr.path.join('.')),
  });
  return names;
}

/** The subquery with the common tables that it names, so that it can run alone. */
export function standalone(query: Query, commonTables: readonly CommonTable[]): Query {
  const names = namesIn(query);
  const needed = commonTables
    .toReversed()
    .filter((table) => names.has(table.name) && table.query !== query && namesIn(table.query, names))
    .reverse();
  if (needed.length === 0) return query;
  if (query.kind !== 'select' || query.recursive) decline('a set operation names a common table');
  const all = [...needed, ...(query.with ?? [])];
  const declared = all.flatMap((item) => (item.kind === 'commonTable' ? item.name : []));
  return new Set(declared).size < declared.length
    ? decline('two common tables have one name')
    : { ...query, with: all };
}
