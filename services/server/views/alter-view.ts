/** ALTER of a view's or a dictionary's definition. */
import type { Table, TableSchema } from '#catalog';
import { present, QueryError } from '#common';
import { definitionOf, engineOf } from '#parts';
import { dictionaryOf, viewOf } from '#planner';
import { fromByteString, printDictionary, printSchemaCommand, type SchemaCommand, type TableDefinition } from '#sql';
import type { Context } from '../context.ts';
import { formatted, schemaOfColumns, viewSchema } from './view-schema.ts';

type AlterTable = (table: Table, commands: readonly SchemaCommand[], context: Context) => Promise<TableSchema>;

function commented(definition: TableDefinition, command: SchemaCommand, isView: boolean): TableDefinition {
  if (command.kind === 'modifyComment') return { ...definition, comment: command.comment || undefined };
  if (command.kind !== 'commentColumn' || !isView)
    throw new QueryError('NOT_IMPLEMENTED', `A view or a dictionary does not support ${printSchemaCommand(command)}`);
  const { name, comment, isOptional } = command;
  if (!isOptional && !definition.columns.some((column) => column.name === name))
    throw new QueryError('NO_SUCH_COLUMN_IN_TABLE', `No such column ${fromByteString(name)} in the view`);
  const columns = definition.columns.map((it) => (it.name === name ? { ...it, comment: comment || undefined } : it));
  return { ...definition, columns };
}

/** A materialized view with a table of its own changes as that table would. The others take only comments. */
export async function alteredView(
  table: Table,
  commands: readonly SchemaCommand[],
  context: Context,
  alterTable: AlterTable,
): Promise<TableSchema> {
  const { kind, statement, ...own } = table.schema;
  const view = viewOf(table.schema);
  if (view && engineOf(own))
    return viewSchema(present(kind), view, await alterTable({ ...table, schema: own }, commands, context), context);
  const { columns, comment } = commands.reduce((it, command) => commented(it, command, !!view), definitionOf(own));
  const schema = { ...schemaOfColumns(columns, comment), columns: own.columns };
  if (view) return viewSchema(present(kind), view, schema, context);
  const text = printDictionary({ ...present(dictionaryOf(table.schema)), comment });
  return { ...schema, kind, statement: await formatted('dictionary', text, context) };
}
