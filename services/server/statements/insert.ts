import type { NewPart, Table, TableSchema } from '#catalog';
import { type Bytes, peek, QueryError, untilAborted } from '#common';
import { definitionOf, type TableScan, tableScan } from '#parts';
import { findSetting, requireTable } from '#planner';
import { fromByteString, type Identifier, type Matcher, type Query, type Statement } from '#sql';
import { type Context, done, type Outcome } from '../context.ts';
import { type Append, commitAppends } from '../writes/append.ts';
import { Duplicate, sizeOf } from '../writes/commit.ts';
import { smallInsertBytesMax } from '../writes/groups.ts';
import { resendable } from '../writes/resendable.ts';
import { write } from '../writes/write.ts';
import { plan } from './select.ts';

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

export const writeWarehouse = ({ warehouses, settings }: Context) =>
  warehouses.choose('write', findSetting(settings, 'warehouse'));

export async function writeQuery(
  table: TableScan,
  columns: readonly string[],
  query: Query,
  context: Context,
): Promise<NewPart[]> {
  const { database, kernelSettings: settings, client, signal } = context;
  const { fragment } = await plan(query, context);
  return write(context, { warehouse: writeWarehouse(context), table, client, signal }, (worker, to) =>
    worker.insertSelect(to, { database, columns, settings }, fragment, signal),
  );
}

function writeData(
  table: Table,
  columns: readonly string[],
  format: string,
  head: Uint8Array,
  rest: Bytes,
  context: Context,
): Promise<NewPart[]> {
  const { database, kernelSettings: settings, client, signal } = context;
  const data = resendable(head, rest);
  const target = {
    warehouse: writeWarehouse(context),
    table: tableScan(table, []),
    client,
    canRepeat: data.rewind,
    signal,
  };
  return write(context, target, (worker, to) =>
    worker.insertData(to, { database, columns, settings }, format, data.read(), signal),
  );
}

async function store(append: Append, context: Context): Promise<Outcome> {
  const written = sizeOf(append.parts);
  if (context.transaction) {
    context.transaction.add(append);
    return { kind: 'done', written };
  }
  try {
    return { kind: 'done', written, version: await commitAppends(context, [append]) };
  } catch (error) {
    if (error instanceof Duplicate) return done;
    throw error;
  }
}

export async function insert(
  { source, ...statement }: Statement & { kind: 'insert' },
  data: Bytes,
  context: Context,
): Promise<Outcome> {
  const { catalog, transaction, database, kernelSettings: settings, queryId, signal } = context;
  // An insert may read an earlier snapshot, and still writes to the table of today.
  const table = requireTable({ database, snapshot: transaction?.snapshot ?? catalog.latest() }, statement.table);
  const columns = listedColumns(table.schema, statement.columns);
  const token = findSetting(context.settings, 'insert_deduplication_token') || undefined;
  if (token !== undefined && (catalog.hasToken(table.id, token) || transaction?.hasToken(table, token))) return done;
  const tokens = token === undefined ? [] : [token];
  if (source.kind === 'query') {
    return store(
      { table, tokens, parts: await writeQuery(tableScan(table, []), columns, source.query, context) },
      context,
    );
  }

  const { format } = source;
  const { head, rest, ended } = await peek(untilAborted(data, signal), smallInsertBytesMax);
  if (!ended || transaction)
    return store({ table, tokens, parts: await writeData(table, columns, format, head, rest, context) }, context);
  const small = { database, columns, settings, format, data: head };
  return context.groups.add({ table, warehouse: writeWarehouse(context), insert: small, token, queryId }, signal);
}
