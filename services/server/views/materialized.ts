/** CREATE MATERIALIZED VIEW and MODIFY QUERY. The insert path feeds the views. */
import type { Change, NewPart, Snapshot, Table, TableSchema } from '#catalog';
import { present, QueryError } from '#common';
import { definitionOf, holdsParts } from '#parts';
import { displayName, findTable, firstSource, isOn, requireTable, viewOf, visitDeep } from '#planner';
import {
  type ColumnDefinition,
  fromByteString,
  identifier,
  type Query,
  quoteString,
  type ViewDefinition,
  type ViewStatement,
} from '#sql';
import type { Context, Outcome } from '../context.ts';
import { tableSchema } from '../schema/table-schema.ts';
import { writeQuery } from '../statements/insert.ts';
import { create, resultColumns } from '../statements/tables.ts';
import { commit, currentTable, discard, Overtaken, sameTable, untilFirst, withUploads } from '../writes/commit.ts';
import { whileLocked } from '../writes/locks.ts';
import { withTable } from '../writes/transaction.ts';
import { schemaOfColumns, spelledOut, storedQuery, viewSchema } from './view-schema.ts';

type Creation = ViewStatement & { kind: 'createMaterializedView' };

function checkQuery(query: Query): void {
  const refuse = (what: string) => {
    throw new QueryError('QUERY_IS_NOT_SUPPORTED_IN_MATERIALIZED_VIEW', `A materialized view cannot ${what}`);
  };
  if (query.kind === 'setOperation' && query.rest.length > 0) refuse('be a UNION. Make one view for each branch');
  const fed = firstSource(query);
  if (fed?.kind === 'tableFunction') refuse(`be fed by the table function ${fromByteString(fed.name)}`);
  visitDeep(query, {
    table: ({ source, final, sample }) =>
      source === fed && (final || sample) && refuse('read its source with FINAL or SAMPLE'),
  });
}

function sourceOf(query: Query, context: Context): Table | undefined {
  const fed = firstSource(query);
  return fed?.kind === 'table' ? findTable(context, fed) : undefined;
}

function requireColumns(given: readonly ColumnDefinition[], { columns }: TableSchema): void {
  const stray = given.find(
    ({ name }) => !columns.some((column) => column.name === name || column.name.startsWith(`${name}.`)),
  );
  if (!stray) return;
  const message = `SELECT query outputs column with name '${stray.name}', which is not found in the target table. Use 'AS' to assign alias that matches a column name`;
  throw new QueryError('THERE_IS_NO_COLUMN', fromByteString(message));
}

/** A value that cannot become its column's type would otherwise fail every insert into the source. */
async function checkTypes(
  given: readonly ColumnDefinition[],
  { columns }: TableSchema,
  { kernel }: Context,
): Promise<void> {
  const casts = given.flatMap(({ name, type = '' }) => {
    const wanted = columns.find((column) => column.name === name)?.type ?? type;
    const value = `materialize(defaultValueOfTypeName(${quoteString(type)}))`;
    return wanted === type ? [] : `_CAST(${value}, ${quoteString(wanted)})`;
  });
  if (casts.length > 0) await (await kernel.process()).run(`SELECT ${casts.join(', ')} FROM numbers(0)`);
}

const isLenient = ({ settings }: Context) => isOn(settings, 'allow_materialized_view_with_bad_select', false);

/** Of a view that writes into another table. */
async function schemaWithTarget(view: ViewDefinition, isNew: boolean, context: Context): Promise<TableSchema> {
  const { query, to, definition } = view;
  const target = (isLenient(context) ? findTable : requireTable)(context, present(to));
  const listed = definition.columns.length > 0 ? await spelledOut(definition.columns, context) : undefined;
  const given = (isLenient(context) && listed) || (await resultColumns(query, context));
  // MODIFY QUERY may run ahead of the ALTER that gives the target a column.
  if (target && isNew && !isLenient(context)) requireColumns(given, target.schema);
  if (target) await checkTypes(given, target.schema, context);
  return viewSchema('materializedView', view, schemaOfColumns(listed ?? given, definition.comment), context);
}

/** Makes an insert that began earlier commit after this, and so see that there is a view to feed. */
const fence = ({ id, schemaVersion, dataVersion }: Table): Change => ({
  kind: 'alterTable',
  tableId: id,
  schemaVersion,
  dataVersion,
  set: {},
});

/**
 * Runs the query over the source's parts, then holds commits back for a moment and runs it over those that came
 * meanwhile. So the view appears at once, with each row of the source once.
 */
function createPopulated(
  statement: Creation,
  schema: TableSchema,
  source: Table,
  fill: (snapshot: Snapshot) => Promise<NewPart[]>,
  context: Context,
): Promise<Outcome> {
  let seen: ReadonlySet<string> | undefined;
  let parts: NewPart[] = [];
  const catchUp = async (keep: (parts: NewPart[]) => NewPart[]): Promise<Table> => {
    const snapshot = await context.catalog.snapshot();
    const table = currentTable(source, snapshot);
    let fresh = table.parts.filter(({ id }) => !seen?.has(id));
    if (seen && table.parts.length - fresh.length < seen.size) {
      // A merge or a deletion has replaced some of what was read.
      await discard(context, parts);
      [seen, parts, fresh] = [undefined, [], [...table.parts]];
    }
    if (!seen || fresh.length > 0) parts.push(...keep(await fill(withTable(snapshot, { ...table, parts: fresh }))));
    seen = new Set(table.parts.map(({ id }) => id));
    return table;
  };
  const finish = (table: Table) => {
    const alongside = (snapshot: Snapshot) => {
      if (sameTable(table, snapshot).dataVersion !== table.dataVersion) throw new Overtaken();
      return [fence(table)];
    };
    return create(context, statement, async () => ({ schema, parts, alongside }));
  };
  return withUploads(context, (keep) =>
    whileLocked(context, 'altering', source, async () => {
      await catchUp(keep);
      return whileLocked(context, 'committing', source, () => untilFirst(async () => finish(await catchUp(keep))));
    }),
  );
}

export async function createMaterializedView(statement: Creation, context: Context): Promise<Outcome> {
  const { table, ifTaken, populate } = statement;
  // This only skips the statement, or words its error.
  if (ifTaken !== 'replace' && findTable({ ...context, temporaryDatabase: undefined }, table))
    return create(context, statement, () => Promise.reject(new Overtaken()));
  const query = await storedQuery(statement.view.query, context);
  checkQuery(query);
  const { to, definition } = statement.view;
  const view = { ...statement.view, query, ...(to && { to: { database: context.database, ...to } }) };
  if (to) return create(context, statement, async () => ({ schema: await schemaWithTarget(view, true, context) }));

  const hasColumns = definition.columns.length > 0;
  const given = hasColumns && isLenient(context) && !populate ? [] : await resultColumns(query, context);
  const own = await tableSchema(
    table.name,
    { ...definition, columns: hasColumns ? definition.columns : given },
    context,
  );
  if (!isLenient(context)) requireColumns(given, own);
  await checkTypes(given, own, context);
  const schema = await viewSchema('materializedView', view, own, context);
  const source = sourceOf(query, context);
  const fill = (snapshot: Snapshot) => {
    const names = given.map(({ name }) => name).filter((name) => schema.columns.some((it) => it.name === name));
    const from = { source: { kind: 'subquery', query } } as const;
    const scan = { id: table.name, name: table.name, schema, schemaVersion: 0, parts: [] };
    const byName = { kind: 'select', columns: names.map((name) => identifier(name)), from } as const;
    return writeQuery(scan, names, byName, { ...context, snapshot });
  };
  const isFilled = populate && holdsParts(schema);
  if (isFilled && source && holdsParts(source.schema)) return createPopulated(statement, schema, source, fill, context);
  return create(context, statement, async (_, keep) => ({
    schema,
    parts: isFilled ? keep(await fill(context.snapshot)) : [],
  }));
}

export async function modifyQuery(
  statement: ViewStatement & { kind: 'modifyQuery' },
  context: Context,
): Promise<Outcome> {
  const table = requireTable(context, statement.table);
  const earlier = table.schema.kind === 'materializedView' ? viewOf(table.schema) : undefined;
  if (!earlier) {
    const message = `MODIFY QUERY needs a materialized view, and ${displayName(context, statement.table)} is none`;
    throw new QueryError('NOT_IMPLEMENTED', message);
  }
  const query = await storedQuery(statement.query, context);
  checkQuery(query);
  const view = { ...earlier, query, definition: { ...definitionOf(table.schema), columns: [] } };
  if (!view.to) requireColumns(await resultColumns(query, context), table.schema);
  const schema = await (view.to
    ? schemaWithTarget(view, false, context)
    : viewSchema('materializedView', view, table.schema, context));
  const version = await commit(context, (snapshot) => [
    { kind: 'alterTable', tableId: table.id, schemaVersion: sameTable(table, snapshot).schemaVersion, set: { schema } },
  ]);
  return { kind: 'done', version };
}
