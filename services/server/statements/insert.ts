import type { NewPart, TableSchema } from '#catalog';
import { peek, present, QueryError, untilAborted } from '#common';
import { definitionOf, type TableScan } from '#parts';
import { type Destination, findSetting, isOn, requireTable, type WriteWorker, type Written } from '#planner';
import { fromByteString, type Identifier, type Matcher, type Query, type Statement } from '#sql';
import { type Context, done, type Outcome } from '../context.ts';
import type { InsertData } from '../insert-data.ts';
import { momentOf } from '../snapshots.ts';
import { withBoundDefaults } from '../views/lookup-defaults.ts';
import { deduplicatingTables, hashedColumns } from '../writes/deduplication.ts';
import { smallInsertBytesMax } from '../writes/groups.ts';
import { outletOf, planInsert } from '../writes/insert-plan.ts';
import { hasToken, type PlannedInsert, storeAlone } from '../writes/inserted.ts';
import { resendable } from '../writes/resendable.ts';
import { write, writeWarehouse } from '../writes/write.ts';
import { plan } from './select.ts';

export { writeWarehouse };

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

function refuseMaterialized(schema: TableSchema, listed: readonly string[], { settings }: Context): void {
  const column = definitionOf(schema).columns.find((it) => it.default?.kind === 'MATERIALIZED' && listed.includes(it.name));
  if (!column || isOn(settings, 'insert_allow_materialized_columns', false)) return;
  const message = `Cannot insert column ${fromByteString(column.name)}, because it is MATERIALIZED column`;
  throw new QueryError('ILLEGAL_COLUMN', message);
}

export async function writeQuery(
  given: TableScan,
  columns: readonly string[],
  query: Query,
  context: Context,
): Promise<NewPart[]> {
  const { database, kernelSettings: settings, client, signal } = context;
  const { fragment } = await plan(query, context);
  const { table, lookups } = withBoundDefaults(given, context);
  const source = { ...fragment, lookups: [...(fragment.lookups ?? []), ...lookups] };
  return write(context, { warehouse: writeWarehouse(context), table, client, signal }, (worker, to) =>
    worker.insertSelect(to, { database, columns, settings }, source, signal),
  );
}

export async function insert(
  { source, ...statement }: Statement & { kind: 'insert' },
  data: InsertData,
  context: Context,
): Promise<Outcome> {
  const { catalog, transaction, database, kernelSettings: settings, client, signal } = context;
  // An insert may read an earlier snapshot, and still writes to the tables of today.
  const snapshot = momentOf(context.settings) ? catalog.latest() : context.snapshot;
  const named = requireTable({ ...context, snapshot }, statement.table);
  const insertPlan = planInsert(named, snapshot, context);
  const inlet = present(insertPlan.tables[0]);
  const columns = listedColumns(named.schema, statement.columns);
  refuseMaterialized(inlet.schema, columns, context);
  if (source.kind === 'data') {
    const typed = (name: string) =>
      [inlet, named].flatMap(({ schema }) => schema.columns).find((it) => it.name === name);
    data.announce?.(
      columns.map((name) => present(typed(name))),
      inlet.schema,
    );
  }
  const token = findSetting(context.settings, 'insert_deduplication_token') || undefined;
  const deduplicating = token === undefined ? deduplicatingTables(insertPlan, source, context.settings) : [];
  const planned: PlannedInsert = { plan: insertPlan, columns, token, deduplicating, context };
  if (hasToken(planned)) return done;

  const fragment = source.kind === 'query' ? (await plan(source.query, context)).fragment : undefined;
  const { table, flow: bound } = await outletOf(insertPlan, context, fragment);
  const flow = { ...bound, hashedColumns: deduplicating.length > 0 ? hashedColumns(inlet, columns) : undefined };
  const request = { database, columns, settings };
  const alone = async (work: (worker: WriteWorker, to: Destination) => Promise<Written>, canRepeat?: () => boolean) => {
    const target = { warehouse: writeWarehouse(context), table, client, canRepeat, signal };
    return storeAlone(planned, await write(context, target, (worker, to) => work(worker, { ...to, flow })));
  };
  if (source.kind === 'query') return alone((worker, to) => worker.insertQuery(to, request, present(fragment), signal));

  const { format } = source;
  const { head, rest, ended } = await peek(untilAborted(data, signal), smallInsertBytesMax);
  if (ended && !transaction)
    return context.groups.add({ ...planned, table, flow, insert: { ...request, format, data: head } });
  const stream = resendable(head, rest);
  return alone((worker, to) => worker.insertData(to, request, format, stream.read(), signal), stream.rewind);
}
