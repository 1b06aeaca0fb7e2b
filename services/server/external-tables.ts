/** Tables that a client sends along with a query. Each becomes a common table that holds its data as a literal. */
import { QueryError } from '#common';
import { selectAllFrom } from '#planner';
import { type CommonTable, type Query, type Statement, stringLiteral } from '#sql';

/** Byte strings. */
export interface ExternalTable {
  readonly name: string;
  readonly format: string;
  readonly structure: string;
  readonly data: string;
}

/** Of all that comes with one query. */
export const externalBytesMax = 32 << 20;

export const tooMuchExternalData = () =>
  new QueryError('BAD_ARGUMENTS', 'External data is limited to 32 MiB. Insert more into a temporary table');

function commonTable({ name, format, structure, data }: ExternalTable): CommonTable {
  const query = selectAllFrom({
    kind: 'tableFunction',
    name: 'format',
    args: [format, structure, data].map(stringLiteral),
  });
  return { kind: 'commonTable', name, query };
}

/** The WITH of a union's first member holds for the others too. */
function prefixed(query: Query, tables: readonly CommonTable[]): Query {
  if (query.kind === 'select') return { ...query, with: [...tables, ...(query.with ?? [])] };
  if (query.first.kind === 'select') return { ...query, first: prefixed(query.first, tables) };
  return prefixed(selectAllFrom({ kind: 'subquery', query }), tables);
}

export function withExternalTables(statement: Statement, external: readonly ExternalTable[]): Statement {
  if (external.length === 0) return statement;
  const tables = external.map(commonTable);
  if (statement.kind === 'query' || statement.kind === 'explain') {
    return { ...statement, query: prefixed(statement.query, tables) };
  }
  if (statement.kind === 'insert' && statement.source.kind === 'query') {
    return { ...statement, source: { ...statement.source, query: prefixed(statement.source.query, tables) } };
  }
  throw new QueryError('NOT_IMPLEMENTED', 'External data serves only SELECT, EXPLAIN and INSERT ... SELECT');
}
