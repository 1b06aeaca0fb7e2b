import type { NewPart, Snapshot, Table, TableSchema } from '#catalog';
import { type Bytes, QueryError } from '#common';
import { definitionOf, type TableScan, tableScan } from '#parts';
import { displayName, findTable, requireTable } from '#planner';
import { fromByteString, type Identifier, type Matcher, type Query, type Statement, type TableName } from '#sql';
import { type Context, commit, type Outcome } from '../context.ts';
import { planFragment } from './select.ts';

/** The columns that a list names, with `*` and its EXCEPT expanded. Without a list, those that `*` means. */
export function listedColumns(schema: TableSchema, list?: readonly (Identifier | Matcher)[]): string[] {
  const { columns } = definitionOf(schema);
  const ordinary = columns
    .filter((column) => (column.default?.kind ?? 'DEFAULT') === 'DEFAULT')
    .map(({ name }) => name);
  return (list ?? [undefined]).flatMap((item) => {
    if (item?.kind === 'identifier') {
      const name = item.path.join('.');
      if (columns.some((column) => column.name === name)) return [name];
      throw new QueryError('NO_SUCH_COLUMN_IN_TABLE', `No such column ${fromByteString(name)} in the table`);
    }
    const excepted = (item?.transformers ?? []).map(
      (transformer) => transformer.kind === 'except' && transformer.columns,
    );
    if (item?.columns || !excepted.every(Array.isArray)) {
      throw new QueryError('NOT_IMPLEMENTED', 'A column list takes names, * and * EXCEPT (names)');
    }
    return ordinary.filter((name) => !excepted.flat().includes(name));
  });
}

export async function writeQuery(
  table: TableScan,
  columns: readonly string[],
  query: Query,
  context: Context,
): Promise<NewPart[]> {
  const { writeWorker, database, kernelSettings: settings, signal } = context;
  return writeWorker.insertSelect({ table, database, columns, settings }, await planFragment(query, context), signal);
}

/** The table as `snapshot` has it, provided that it is still the one that the statement began with. */
export function sameTable(table: Table, name: TableName, snapshot: Snapshot, context: Context): Table {
  const current = findTable({ ...context, snapshot }, name);
  if (current?.id === table.id && current.schemaVersion === table.schemaVersion) return current;
  throw new QueryError('UNKNOWN_TABLE', `Table ${displayName(context, name)} was dropped while the statement ran`);
}

export async function insert(
  statement: Statement & { kind: 'insert' },
  data: Bytes,
  context: Context,
): Promise<Outcome> {
  const { writeWorker, database, kernelSettings: settings, signal } = context;
  const { source } = statement;
  const stored = requireTable(context, statement.table);
  const table = tableScan(stored, []);
  const columns = listedColumns(table.schema, statement.columns);
  const add =
    source.kind === 'query'
      ? await writeQuery(table, columns, source.query, context)
      : await writeWorker.insertData({ table, database, columns, settings }, source.format, data, signal);
  const decide = (snapshot: Snapshot) => {
    const { id: tableId, schemaVersion } = sameTable(stored, statement.table, snapshot, context);
    return add.length > 0 ? [{ kind: 'changeParts', tableId, schemaVersion, add, remove: [] } as const] : [];
  };
  await commit(context, decide, add);
  return { kind: 'done', written: add };
}
