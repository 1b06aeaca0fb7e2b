/** Turns what a worker wrote for one or more inserts into the appends of one commit. */
import type { NewPart, Snapshot, Table } from '#catalog';
import { present } from '#common';
import { definitionOf, localDatabase, storedColumns, tableScan } from '#parts';
import { type Fragment, findTableById, viewOf, viewsFedBy, type Written } from '#planner';
import { identifier, integerLiteral, printTableDefinition } from '#sql';
import { type Context, done, type Outcome } from '../context.ts';
import { type Append, commitAppends } from './append.ts';
import { Duplicate, discard, sizeOf } from './commit.ts';
import { blocksOf, withoutRepeats } from './deduplication.ts';
import { type InsertPlan, outletOf, overInsertedRows } from './insert-plan.ts';
import { write, writeWarehouse } from './write.ts';

export interface PlannedInsert {
  readonly plan: InsertPlan;
  readonly columns: readonly string[];
  readonly token?: string;
  /** The tables that compare it with recent inserts. */
  readonly deduplicating: readonly Table[];
  readonly context: Context;
}

/** With the hash that the worker found for its rows, if any. */
export type HashedInsert = PlannedInsert & { readonly hash: string };

export function hasToken({ plan: { main }, token, context: { catalog, transaction } }: PlannedInsert): boolean {
  return token !== undefined && (catalog.hasToken(main.id, token) || transaction?.hasToken(main, token) === true);
}

/** Set if it repeats an insert of which these partitions have been dropped. The others have its rows still. */
export function reopenedBy({
  plan: { main },
  token,
  context: { catalog },
}: PlannedInsert): readonly string[] | undefined {
  return token === undefined ? undefined : catalog.reopenedPartitions(main.id, token);
}

function inReopened(insert: PlannedInsert, appends: Append[]): Append[] {
  const reopened = reopenedBy(insert);
  const own = reopened && appends.find(({ table }) => table === insert.plan.main);
  const parts = own?.parts.filter(({ partitionId }) => reopened?.includes(partitionId));
  // Its views have had the other rows, and cannot be given only these.
  return own && parts && parts.length < own.parts.length ? [{ ...own, parts }] : appends;
}

const asStored = ['max_threads', 'insert_allow_materialized_columns'].map((name) => ({
  name,
  value: integerLiteral(1),
}));

/** Gives a view that is younger than an insert the rows of that insert, from its parts. */
async function feedLate(view: Table, { table, parts }: Append, snapshot: Snapshot, given: Context): Promise<NewPart[]> {
  // In a transaction or a group, the statement that brought the rows may be over.
  const context = { ...given, signal: new AbortController().signal };
  const { database, client, signal } = context;
  const query = overInsertedRows(present(viewOf(view.schema)).query);
  const views = [{ name: view.name, from: 0, to: 1, query }];
  const names = storedColumns(table.schema).map(({ name }) => name);
  const source: Fragment = {
    query: {
      kind: 'select',
      columns: names.map((name) => identifier(name)),
      from: { source: { kind: 'table', database: localDatabase(table), name: table.name } },
    },
    tables: [
      tableScan(
        table,
        parts.map((part) => ({ ...part, version: table.dataVersion })),
      ),
    ],
    database,
    settings: [],
  };
  // As a Null table, it passes the rows on and does not keep them again.
  const columns = definitionOf(table.schema).columns.map((column) => ({ ...column, ttl: undefined }));
  const engine = { name: 'Null', args: [] };
  const definition = printTableDefinition({ columns, engine, indexes: [], constraints: [], settings: [] });
  const tables = [{ ...table, schema: { ...table.schema, definition } }, view];
  const { table: inlet, flow } = await outletOf({ snapshot, tables, main: table, views }, context, source);
  const insert = { database, columns: names, settings: asStored };
  const written = await write(
    context,
    { warehouse: writeWarehouse(context), table: inlet, client, signal },
    (worker, to) => worker.insertQuery({ ...to, flow }, insert, source, signal),
  );
  return present(written.parts[1]);
}

/** `parts` are those of each table of the plan that the inserts share. */
export function appendsOf(
  { plan, context }: PlannedInsert,
  parts: readonly (readonly NewPart[])[],
  inserts: readonly HashedInsert[],
): Append[] {
  const isEmpty = parts.every((own) => own.length === 0);
  return plan.tables.flatMap((table, index): Append | [] => {
    const own = parts[index] ?? [];
    // The insert's own table keeps its token, also if only views keep rows.
    const tokens = table === plan.main && !isEmpty ? inserts.flatMap(({ token }) => token ?? []) : [];
    if (own.length === 0 && tokens.length === 0) return [];
    return {
      table,
      parts: own,
      tokens,
      blocks: blocksOf(plan, table, own, inserts),
      isOptional: table !== plan.main && table.schema.kind === 'materializedView',
      views: {
        fed: viewsFedBy(plan.snapshot, table).map(({ id }) => id),
        feed: (view, rows, snapshot) => feedLate(view, rows, snapshot, context),
      },
    };
  });
}

/** Commits the rows of one insert that are no repeat, or adds them to its transaction. */
export async function storeAlone(insert: PlannedInsert, { parts, hashes: [hash = ''] }: Written): Promise<Outcome> {
  const { plan, context } = insert;
  const { catalog, transaction } = context;
  const current = (table: Table) => (transaction ? table : (findTableById(catalog.latest(), table) ?? table));
  const appends = inReopened(insert, withoutRepeats(plan, appendsOf(insert, parts, [{ ...insert, hash }]), current));
  const kept = new Set(appends.flatMap((append) => append.parts));
  await discard(
    context,
    parts.flat().filter((part) => !kept.has(part)),
  );
  const written = sizeOf([...kept]);
  if (transaction) {
    for (const append of appends) transaction.add(append);
    return { kind: 'done', written };
  }
  try {
    return { kind: 'done', written, version: await commitAppends(context, appends) };
  } catch (error) {
    if (error instanceof Duplicate) return done;
    throw error;
  }
}
