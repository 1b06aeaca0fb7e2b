/** CREATE TABLE. */
import { randomUUID } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import type { Change, NewPart, Snapshot, Table, TableSchema } from '#catalog';
import { present, QueryError } from '#common';
import { definitionOf, engineInfo, engineOf, escapedName, holdsParts } from '#parts';
import {
  displayName,
  findSetting,
  isCube,
  isSystemDatabase,
  isTemporaryDatabase,
  requireDatabase,
  requireTable,
  selectAllFrom,
} from '#planner';
import {
  type ColumnDefinition,
  type CubeDefinition,
  fromByteString,
  type IfTaken,
  printType,
  type Query,
  type Statement,
  type TableDefinition,
  type TableName,
  toByteString,
} from '#sql';
import { copyParts } from '../alter/copy.ts';
import { type Context, done, type Outcome } from '../context.ts';
import { tableSchema } from '../schema/table-schema.ts';
import { withProxySpelledOut } from '../views/proxies.ts';
import { commit, type Keep, sizeOf, withUploads } from '../writes/commit.ts';
import { listedColumns, writeQuery } from './insert.ts';
import { describe } from './select.ts';
import { ownTemporaryDatabase } from './temporary.ts';

/** Their rows end and never change, so a copy of them is as good. */
const steadyFunctions = /^(numbers|zeros|values|format|generate_?series|null)(_mt)?$/i;

type CreateTable = Statement & { kind: 'createTable' };

export async function resultColumns(query: Query, context: Context): Promise<ColumnDefinition[]> {
  const outcome = await describe({ kind: 'subquery', query }, { ...context, format: 'JSONColumns' });
  const body = outcome.kind === 'rows' ? outcome.result.body : new Uint8Array();
  const text = (body instanceof Uint8Array ? Buffer.from(body) : await buffer(body)).toString();
  const { name: names, type: types }: { name: string[]; type: string[] } = JSON.parse(text);
  return names.map((name, index) => ({ name: toByteString(name), type: printType(toByteString(types[index] ?? '')) }));
}

/** The kernel makes a folder of a table's name, with three characters for each odd one. */
const escapedNameBytesMax = 150;

export function checkTableName(name: string): void {
  if (escapedName(name).length <= escapedNameBytesMax) return;
  throw new QueryError('ARGUMENT_OUT_OF_BOUND', `The max length of a table name is ${escapedNameBytesMax} bytes`);
}

export interface Built {
  readonly schema: TableSchema;
  readonly parts?: readonly NewPart[];
  /** Committed with it, after it. */
  alongside?(snapshot: Snapshot): readonly Change[];
}

interface Creation {
  readonly table: TableName;
  readonly ifTaken: IfTaken;
  readonly isTemporary?: true;
  readonly cube?: CubeDefinition;
}

/** Commits a table, view, dictionary or cube with its rows, in place of its namesake if asked to. `keep` is for uploads. */
export async function create(
  context: Context,
  { table, ifTaken, isTemporary, cube }: Creation,
  build: (id: string, keep: Keep) => Promise<Built>,
): Promise<Outcome> {
  if (isTemporary ? table.database !== undefined : isTemporaryDatabase(table.database ?? '')) {
    throw new QueryError('BAD_DATABASE_FOR_TEMPORARY_TABLE', 'A temporary table cannot be inside a database');
  }
  checkTableName(table.name);
  const database = isTemporary ? ownTemporaryDatabase(context) : (table.database ?? context.database);
  /** Undefined if there is nothing to do. */
  const makeRoom = (snapshot: Snapshot): { databaseId: string; changes: Change[] } | undefined => {
    if (isTemporary && !snapshot.databases.has(database)) {
      const id = randomUUID();
      return { databaseId: id, changes: [{ kind: 'createDatabase', id, name: database }] };
    }
    const { id: databaseId, tables } = requireDatabase(snapshot, database);
    const taken = tables.get(table.name);
    const name = displayName(context, table);
    if (!taken && ifTaken === 'replaceOnly') throw new QueryError('UNKNOWN_TABLE', `Table ${name} does not exist`);
    if (!taken) return { databaseId, changes: [] };
    if (ifTaken === 'skip') return undefined;
    if (isCube(taken) !== (cube !== undefined)) {
      throw new QueryError('TABLE_ALREADY_EXISTS', `The name ${name} is taken by a ${cube ? 'table' : 'cube'}`);
    }
    if (ifTaken === 'fail' || taken.isDetached) {
      throw new QueryError(
        'TABLE_ALREADY_EXISTS',
        `${cube ? 'Cube' : 'Table'} ${name} already exists${taken.isDetached ? ' (detached)' : ''}`,
      );
    }
    return { databaseId, changes: [{ kind: 'dropTable', id: taken.id, schemaVersion: taken.schemaVersion }] };
  };
  if (!makeRoom(context.catalog.latest())) return done;

  const id = randomUUID();
  return withUploads(context, async (keep) => {
    const { schema, parts = [], alongside } = await build(id, keep);
    const version = await commit(context, (snapshot) => {
      const room = makeRoom(snapshot);
      if (!room) return [];
      const created = {
        kind: 'createTable',
        id,
        databaseId: room.databaseId,
        name: table.name,
        schema,
        parts,
      } as const;
      return [...room.changes, created, ...(alongside?.(snapshot) ?? [])];
    });
    return { kind: 'done', version, written: sizeOf(parts) };
  });
}

/** Each clause that the statement leaves out is the model's, as far as the new engine has such a clause. */
function modelledOn(model: Table, definition: TableDefinition): TableDefinition {
  const own = definitionOf(model.schema);
  const engine = definition.engine ?? own.engine;
  if (!engine) throw new QueryError('INCORRECT_QUERY', 'CREATE TABLE AS a view or a dictionary needs an ENGINE');
  const { columns, indexes, constraints, projections } = own;
  if (engineInfo(engine)?.family === 'mergeTree' ? engineOf(model.schema)?.family !== 'mergeTree' : definition.engine) {
    return { ...definition, columns: columns.map((column) => ({ ...column, ttl: undefined })), constraints };
  }
  // With an ENGINE, as for an archive, it takes the model's keys and not its TTL or settings.
  const inherited = definition.engine ? { ...own, ttl: undefined, settings: [] } : own;
  const settings = definition.settings.length > 0 ? definition.settings : inherited.settings;
  return { ...inherited, ...definition, columns, indexes, constraints, projections, settings };
}

/** With the model's ids the two tables can share parts. */
function withIdsOf({ schema: model }: Table, schema: TableSchema): TableSchema {
  if (model.columns.length !== schema.columns.length) return schema;
  const columns = schema.columns.map((column, index) => ({ ...column, id: present(model.columns[index]).id }));
  return { ...schema, columns, lastId: model.lastId };
}

export function createTable(written: CreateTable, context: Context): Promise<Outcome> {
  const statement = withProxySpelledOut(written, context.database);
  const { table, as, isTemporary } = statement;
  const { name } = table;
  const ofTemporary = findSetting(context.settings, 'default_temporary_table_engine') ?? 'Memory';
  const given = { ...(isTemporary && { engine: { name: ofTemporary, args: [] } }), ...statement.definition };
  return create(context, statement, async (id, keep) => {
    if (as?.kind === 'table' && isSystemDatabase(as.database ?? context.database)) {
      if (!given.engine) throw new QueryError('INCORRECT_QUERY', 'CREATE TABLE AS a system table needs an ENGINE');
      return {
        schema: await tableSchema(
          name,
          { ...given, columns: await resultColumns(selectAllFrom(as), context) },
          context,
        ),
      };
    }
    if (as?.kind === 'tableFunction' && !statement.empty && !(steadyFunctions.test(as.name) && as.args.length > 0)) {
      throw new QueryError(
        'NOT_IMPLEMENTED',
        `CREATE TABLE ... AS ${fromByteString(as.name)}() is not supported. Create a view`,
      );
    }
    if (as?.kind === 'table') {
      const model = requireTable(context, as);
      const schema = withIdsOf(
        model,
        await tableSchema(name, given.columns[0] ? given : modelledOn(model, given), context),
      );
      if (!statement.clone) return { schema };
      const target = { id, name, schema, schemaVersion: 0, parts: [] };
      const copies = await copyParts({ from: model, parts: model.parts, target }, keep, context);
      return { schema, alongside: () => copies.map((change) => ({ ...change, schemaVersion: undefined })) };
    }
    const query = as?.kind === 'tableFunction' ? selectAllFrom(as) : as;
    const columns = query && given.columns.length === 0 ? await resultColumns(query, context) : given.columns;
    const engine = given.engine ?? (as?.kind === 'tableFunction' ? { name: 'Memory', args: [] } : undefined);
    const schema = await tableSchema(name, { ...given, engine, columns }, context);
    if (!query || statement.empty || engineOf(schema)?.family === 'null') return { schema };
    if (!holdsParts(schema))
      throw new QueryError('NOT_IMPLEMENTED', `A table of engine ${engine?.name} cannot be filled as it is created`);
    const scan = { id, name, schema, schemaVersion: 0, parts: [] };
    return { schema, parts: keep(await writeQuery(scan, listedColumns(schema), query, context)) };
  });
}
