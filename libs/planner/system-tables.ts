/** The rows of system tables travel inside the query, so they join and filter like any other. */
import type { QueryError } from '#common';
import { identifier, quoteString, stringLiteral, type TableExpr, type TableFunction, type TableName } from '#sql';
import { kernelSystemTables } from './allow-lists.ts';

export const databaseEngine = 'Atomic';

export const systemDatabases = ['system', 'information_schema', 'INFORMATION_SCHEMA'];
export const isSystemDatabase = (name: string) => systemDatabases.includes(name);

/** No function of the kernel has this name, so a query that still holds it fails. */
const placeholder = 'cubehouseSystemTable';

/** The kernel's own table, or something that stands for the table until the server puts its rows there. */
export function systemSource(database: string, name: string): TableName | TableFunction {
  if (database === 'system' && name !== 'settings' && kernelSystemTables.has(name))
    return { kind: 'table', database, name };
  return { kind: 'tableFunction', name: placeholder, args: [identifier(database, name)] };
}

/** The system table that `source` stands for. */
export function awaitedSystemTable(source: TableExpr['source']): { database: string; name: string } | undefined {
  const [path] = source.kind === 'tableFunction' && source.name === placeholder ? source.args : [];
  const [database = '', name = ''] = path?.kind === 'identifier' ? path.path : [];
  return path && { database, name };
}

/** A time is its Unix seconds, and `undefined` is NULL. */
export type InlineValue =
  | string
  | number
  | boolean
  | undefined
  | readonly InlineValue[]
  | ReadonlyMap<string, string>
  | { readonly tuple: readonly InlineValue[] };

const printRow = (row: readonly InlineValue[]) => `(${row.map(printValue).join(',')})`;

function printValue(value: InlineValue): string {
  if (typeof value === 'string') return quoteString(value);
  if (typeof value !== 'object') return value === undefined ? 'NULL' : String(Number(value));
  if ('tuple' in value) return printRow(value.tuple);
  if ('size' in value) return `{${[...value].map((entry) => entry.map(quoteString).join(':')).join(',')}}`;
  return `[${value.map(printValue).join(',')}]`;
}

/** A table whose rows are written into the query, in the one text format that no setting of a client can redefine. */
export function inlineTable(structure: string, rows: readonly (readonly InlineValue[])[]): TableFunction {
  if (rows.length === 0) return { kind: 'tableFunction', name: 'null', args: [stringLiteral(structure)] };
  const args = ['Values', structure, rows.map(printRow).join(',')].map(stringLiteral);
  return { kind: 'tableFunction', name: 'format', args };
}

const literal = String.raw`'[^'\\]*(?:\\.[^'\\]*)*(?:'|\\?$)`;
const inlineRows = new RegExp(String.raw`format\('Values', '\`${literal.slice(1)}(?:, ${literal})?\)?(?: AS )?`, 'gs');

/** The kernel quotes a query in its errors, and so would quote a whole system table. */
export function withoutInlineRows(error: QueryError): QueryError {
  const message = error.message.replace(inlineRows, '');
  return message === error.message ? error : error.reworded(message);
}
