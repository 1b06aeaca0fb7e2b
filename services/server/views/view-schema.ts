/** Turns what CREATE VIEW says into a schema. */
import type { TableSchema } from '#catalog';
import { present, QueryError } from '#common';
import { definitionOf } from '#parts';
import { qualifyNames, relationKeywords, viewOf } from '#planner';
import {
  asOperators,
  type ColumnDefinition,
  fromByteString,
  mapDefinition,
  printTableDefinition,
  printView,
  type Query,
  queryAsOperators,
  quoteString,
  type TableDefinition,
  type ViewDefinition,
} from '#sql';
import type { Context } from '../context.ts';
import { tableSchema } from '../schema/table-schema.ts';

type Kind = NonNullable<TableSchema['kind']>;

export const bareDefinition = (columns: readonly ColumnDefinition[], comment?: string): TableDefinition => ({
  columns,
  indexes: [],
  constraints: [],
  settings: [],
  comment,
});

/** What follows the name, as ClickHouse formats it. The kernel only parses it. */
export async function formatted(kind: Kind, text: string, { kernel }: Context): Promise<string> {
  const head = `CREATE ${relationKeywords[kind]} x `;
  const [[statement = ''] = []] = await (await kernel.process()).rows(
    `SELECT formatQuerySingleLine(${quoteString(head + text)})`,
  );
  return statement.slice(head.length);
}

/** The query as it will be read back. Formatting can change the name of a column, so this is what gets described. */
export async function storedQuery(written: Query, context: Context): Promise<Query> {
  const query = queryAsOperators(qualifyNames(written, context));
  const statement = await formatted('view', printView({ query, definition: bareDefinition([]) }), context);
  return present(viewOf({ kind: 'view', statement, columns: [], definition: '' })).query;
}

/** Of a relation that has no table. The types are spelled out already. */
export function schemaOfColumns(columns: readonly ColumnDefinition[], comment: string | undefined): TableSchema {
  const repeated = columns.find(({ name }, index) => columns.findIndex((other) => other.name === name) < index);
  if (repeated) throw new QueryError('DUPLICATE_COLUMN', `Column ${fromByteString(repeated.name)} is there twice`);
  return {
    columns: columns.map(({ name, type }, index) => ({ id: index + 1, name, type: present(type) })),
    definition: printTableDefinition(bareDefinition(columns, comment)),
    createdMs: Date.now(),
  };
}

/** Columns as their author wrote them, checked and with their types spelled out. */
export async function spelledOut(columns: readonly ColumnDefinition[], context: Context): Promise<ColumnDefinition[]> {
  const schema = await tableSchema('x', { ...bareDefinition(columns), engine: { name: 'Null', args: [] } }, context);
  return definitionOf(schema).columns.map((column, index) => ({
    ...column,
    type: present(schema.columns[index]).type,
  }));
}

/** Makes `schema`, which has the columns and any table, that of the view. */
export async function viewSchema(
  kind: Kind,
  view: ViewDefinition,
  schema: TableSchema,
  context: Context,
): Promise<TableSchema> {
  const definition = mapDefinition(definitionOf(schema), asOperators);
  const text = printView({ ...view, definition, query: queryAsOperators(view.query) });
  return { ...schema, kind, statement: await formatted(kind, text, context) };
}
