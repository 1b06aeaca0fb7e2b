import { randomUUID } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import type { Snapshot } from '#catalog';
import { QueryError } from '#common';
import { definitionOf } from '#parts';
import { displayName, findTable, requireDatabase, requireTable, selectAllFrom } from '#planner';
import {
  type ColumnDefinition,
  printType,
  type Query,
  type Statement,
  type TableDefinition,
  type TableFunction,
  toByteString,
} from '#sql';
import { type Context, done, type Outcome } from '../context.ts';
import { commit, sizeOf } from '../writes/commit.ts';
import { listedColumns, writeQuery } from './insert.ts';
import { describe } from './select.ts';
import { tableSchema } from './table-schema.ts';

type CreateTable = Statement & { kind: 'createTable' };

async function resultColumns(query: Query, context: Context): Promise<ColumnDefinition[]> {
  const outcome = await describe({ kind: 'subquery', query }, { ...context, format: 'JSONColumns' });
  const body = outcome.kind === 'rows' ? outcome.result.body : new Uint8Array();
  const text = (body instanceof Uint8Array ? Buffer.from(body) : await buffer(body)).toString();
  const { name: names, type: types }: { name: string[]; type: string[] } = JSON.parse(text);
  return names.map((name, index) => ({ name: toByteString(name), type: printType(toByteString(types[index] ?? '')) }));
}

const queryOf = (source: Query | TableFunction) => (source.kind === 'tableFunction' ? selectAllFrom(source) : source);

async function fullDefinition({ definition, as }: CreateTable, context: Context): Promise<TableDefinition> {
  if (!as || definition.columns.length > 0) return definition;
  if (as.kind !== 'table') return { ...definition, columns: await resultColumns(queryOf(as), context) };
  const model = definitionOf(requireTable(context, as).schema);
  const { columns, indexes, constraints } = model;
  // Each clause that the statement leaves out is the model's.
  const settings = definition.settings.length > 0 ? definition.settings : model.settings;
  return { ...model, ...definition, columns, indexes, constraints, settings };
}

export async function createTable(statement: CreateTable, context: Context): Promise<Outcome> {
  const { table, as, ifTaken } = statement;
  const exists = (snapshot: Snapshot) => {
    const found = findTable({ ...context, snapshot }, table) !== undefined;
    if (found && ifTaken !== 'skip')
      throw new QueryError('TABLE_ALREADY_EXISTS', `Table ${displayName(context, table)} already exists`);
    return found;
  };
  const databaseId = (snapshot: Snapshot) => requireDatabase(snapshot, table.database ?? context.database).id;
  databaseId(context.catalog.latest());
  if (exists(context.catalog.latest())) return done;

  const [id, { name }] = [randomUUID(), table];
  const schema = await tableSchema(name, await fullDefinition(statement, context), context);
  const isFilled = as && as.kind !== 'table' && !statement.empty;
  const parts = isFilled
    ? await writeQuery({ id, name, schema, schemaVersion: 0, parts: [] }, listedColumns(schema), queryOf(as), context)
    : [];
  const decide = (snapshot: Snapshot) =>
    exists(snapshot)
      ? []
      : [{ kind: 'createTable', id, databaseId: databaseId(snapshot), name, schema, parts } as const];
  return { kind: 'done', version: await commit(context, decide, parts), written: sizeOf(parts) };
}

export async function dropTables(
  { tables, ifExists }: Statement & { kind: 'dropTable' | 'detachTable' | 'truncate' },
  context: Context,
): Promise<Outcome> {
  const version = await commit(context, (snapshot) => {
    const found = tables.flatMap((name) => (ifExists ? findTable : requireTable)({ ...context, snapshot }, name) ?? []);
    return [...new Set(found)].map(({ id }) => ({ kind: 'dropTable', id }));
  });
  return { kind: 'done', version };
}

/** Brings back the table of that name that was dropped last. */
export async function undropTable({ table }: Statement & { kind: 'undropTable' }, context: Context): Promise<Outcome> {
  const name = displayName(context, table);
  const version = await commit(context, (snapshot) => {
    const database = requireDatabase(snapshot, table.database ?? context.database);
    if (database.tables.has(table.name)) throw new QueryError('TABLE_ALREADY_EXISTS', `Table ${name} already exists`);
    const dropped = context.catalog
      .droppedTables()
      .findLast((entry) => entry.databaseId === database.id && entry.table.name === table.name);
    if (!dropped) throw new QueryError('UNKNOWN_TABLE', `No table ${name} was dropped within the retention period`);
    return [{ kind: 'undropTable', id: dropped.table.id }];
  });
  return { kind: 'done', version };
}
