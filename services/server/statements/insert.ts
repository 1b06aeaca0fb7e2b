import type { NewPart, Table, TableSchema } from '#catalog';
import { makeRoomForBuffers, type Peeked, peek, present, QueryError, untilAborted } from '#common';
import { definitionOf, type TableScan, tableScan } from '#parts';
import {
  type Destination,
  type Fragment,
  filterByName,
  findSetting,
  isOn,
  requireTable,
  type WriteWorker,
  type Written,
} from '#planner';
import { fromByteString, type Identifier, type Matcher, type Query, type Statement } from '#sql';
import { type Context, done, type Outcome } from '../context.ts';
import type { InsertData } from '../insert-data.ts';
import { momentOf } from '../snapshots.ts';
import { withBoundDefaults } from '../views/lookup-defaults.ts';
import { discard } from '../writes/commit.ts';
import { deduplicatingTables, hashedColumns } from '../writes/deduplication.ts';
import { smallInsertBytesMax } from '../writes/groups.ts';
import { type Outlet, outletOf, planInsert } from '../writes/insert-plan.ts';
import { hasToken, type PlannedInsert, reopenedBy, storeAlone } from '../writes/inserted.ts';
import { functionTable, inputTable } from '../writes/passing-tables.ts';
import { resendable } from '../writes/resendable.ts';
import { withTable } from '../writes/transaction.ts';
import { write, writeWarehouse } from '../writes/write.ts';
import { plan as planQuery } from './plan.ts';

/** The columns that a list names, with `*`, COLUMNS and EXCEPT expanded. Without a list, those that `*` means. */
export function listedColumns(schema: TableSchema, list?: readonly (Identifier | Matcher)[]): string[] {
  const { columns } = definitionOf(schema);
  const ordinary = columns.filter((column) => (column.default?.kind ?? 'DEFAULT') === 'DEFAULT');
  const matching = (pattern = '') => (pattern ? filterByName(ordinary, pattern) : ordinary).map(({ name }) => name);
  if (!list) return matching();
  return list.flatMap((item) => {
    if (item.kind === 'identifier') {
      const name = item.path.join('.');
      if (columns.some((column) => column.name === name)) return [name];
      throw new QueryError('NO_SUCH_COLUMN_IN_TABLE', `No such column ${fromByteString(name)} in the table`);
    }
    const excepted = item.transformers.flatMap((transformer) => {
      if (transformer.kind !== 'except')
        throw new QueryError('NOT_IMPLEMENTED', 'A column list takes no APPLY or REPLACE');
      return typeof transformer.columns === 'string' ? matching(transformer.columns) : transformer.columns;
    });
    const names = typeof item.columns === 'object' ? listedColumns(schema, item.columns) : matching(item.columns);
    return names.filter((name) => !excepted.includes(name));
  });
}

function refuseMaterialized(schema: TableSchema, listed: readonly string[], { settings }: Context): void {
  const column = definitionOf(schema).columns.find(
    (it) => it.default?.kind === 'MATERIALIZED' && listed.includes(it.name),
  );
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
  const { fragment } = await planQuery(query, context);
  const { table, lookups } = withBoundDefaults(given, context);
  const source = { ...fragment, lookups: [...(fragment.lookups ?? []), ...lookups] };
  return write(context, { warehouse: writeWarehouse(context), table, client, signal }, (worker, to) =>
    worker.insertSelect(to, { database, columns, settings }, source, signal),
  );
}

function announce(data: InsertData, columns: readonly string[], tables: readonly Table[]): void {
  const all = tables.flatMap(({ schema }) => schema.columns);
  data.announce?.(
    columns.map((name) => present(all.find((column) => column.name === name))),
    tables[0]?.schema,
  );
}

/** Has one worker write for this statement alone. */
function writeAlone(
  { table, flow }: Pick<Destination, 'table' | 'flow'>,
  context: Context,
  work: (worker: WriteWorker, to: Destination) => Promise<Written>,
  canRepeat?: () => boolean,
): Promise<Written> {
  const { client, signal } = context;
  const target = { warehouse: writeWarehouse(context), table, client, canRepeat, signal };
  return write(context, target, (worker, to) => work(worker, { ...to, flow }));
}

function writeData(
  outlet: Pick<Destination, 'table' | 'flow'>,
  columns: readonly string[],
  format: string,
  { head, rest, ended }: Peeked,
  context: Context,
): Promise<Written> {
  const { database, kernelSettings: settings, signal } = context;
  const data = resendable(head, rest);
  const work = (worker: WriteWorker, to: Destination) =>
    worker.insertData(to, { database, columns, settings }, format, data.read(), signal);
  return writeAlone(outlet, context, work, data.rewind).finally(ended ? undefined : makeRoomForBuffers());
}

const peekData = (data: InsertData, { signal }: Context) => peek(untilAborted(data, signal), smallInsertBytesMax);

async function hashingOutlet(
  { plan, columns, deduplicating, context }: PlannedInsert,
  source?: Fragment,
): Promise<Outlet> {
  const { table, flow } = await outletOf(plan, context, source);
  return { table, flow: deduplicating.length > 0 ? { ...flow, hashedColumns: hashedColumns(table, columns) } : flow };
}

/** `reader` is the context that the query reads in. */
async function insertQuery(planned: PlannedInsert, query: Query, reader: Context): Promise<Outcome> {
  const { columns, context } = planned;
  const { database, kernelSettings: settings, signal } = context;
  const { fragment } = await planQuery(query, reader);
  const work = (worker: WriteWorker, to: Destination) =>
    worker.insertQuery(to, { database, columns, settings }, fragment, signal);
  return storeAlone(planned, await writeAlone(await hashingOutlet(planned, fragment), context, work));
}

async function insertData(planned: PlannedInsert, format: string, data: InsertData): Promise<Outcome> {
  const { columns, context } = planned;
  const { database, kernelSettings: settings, transaction, groups } = context;
  const outlet = await hashingOutlet(planned);
  const peeked = await peekData(data, context);
  if (!peeked.ended || transaction || reopenedBy(planned))
    return storeAlone(planned, await writeData(outlet, columns, format, peeked, context));
  return groups.add({ ...planned, ...outlet, insert: { database, columns, settings, format, data: peeked.head } });
}

/** The client's rows become parts that are never committed, and the query reads those. */
async function insertThroughInput(
  planned: PlannedInsert,
  written: Query,
  format: string,
  data: InsertData,
): Promise<Outcome> {
  const { context } = planned;
  const { table, query } = await inputTable(written, planned.plan.main.database, context);
  const columns = listedColumns(table.schema);
  announce(data, columns, [table]);
  if (hasToken(planned)) return done;
  const rows = await writeData(
    { table: tableScan(table, []) },
    columns,
    format,
    await peekData(data, context),
    context,
  );
  const parts = rows.parts.flat().map((part) => ({ ...part, version: context.snapshot.version }));
  const reader = { ...context, snapshot: withTable(context.snapshot, { ...table, parts }) };
  return insertQuery(planned, query, reader).finally(() => discard(context, parts));
}

export async function insert(
  { source, into, ...statement }: Statement & { kind: 'insert' },
  data: InsertData,
  context: Context,
): Promise<Outcome> {
  const { catalog, settings } = context;
  // An insert may read an earlier snapshot, and still writes to the tables of today.
  const snapshot = momentOf(settings) ? catalog.latest() : context.snapshot;
  const named = into ? await functionTable(into, context) : requireTable({ ...context, snapshot }, statement.table);
  const plan = planInsert(named, snapshot, context);
  const inlet = present(plan.tables[0]);
  const columns = listedColumns(named.schema, statement.columns);
  refuseMaterialized(inlet.schema, columns, context);
  const token = findSetting(settings, 'insert_deduplication_token') || undefined;
  const deduplicating = token === undefined ? deduplicatingTables(plan, source.query, settings) : [];
  const planned = { plan, columns, token, deduplicating, context };
  if (source.kind === 'query') return hasToken(planned) ? done : insertQuery(planned, source.query, context);
  if (source.query) return insertThroughInput(planned, source.query, source.format, data);
  announce(data, columns, [inlet, named]);
  return hasToken(planned) ? done : insertData(planned, source.format, data);
}
