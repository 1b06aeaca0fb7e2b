/** Tables that last as long as one INSERT: those of `INTO FUNCTION null(...)` and `FROM input(...)`. */
import { randomUUID } from 'node:crypto';
import type { Table } from '#catalog';
import { QueryError } from '#common';
import { mapDeep, refusal, visitDeep } from '#planner';
import { fromByteString, parseColumnDefinitions, type Query, type TableExpr, type TableFunction } from '#sql';
import type { Context } from '../context.ts';
import { tableSchema } from '../schema/table-schema.ts';
import { bareDefinition } from '../views/view-schema.ts';

async function tableOf(
  { name, args }: TableFunction,
  engine: string,
  database: string,
  context: Context,
): Promise<Table> {
  const [structure, other] = args;
  if (structure?.kind !== 'literal' || structure.type !== 'string' || structure.value === 'auto' || other)
    throw new QueryError(
      'BAD_ARGUMENTS',
      `In an INSERT, ${name} takes one structure, such as 'id UInt64, name String'`,
    );
  const definition = { ...bareDefinition(parseColumnDefinitions(structure.value)), engine: { name: engine, args: [] } };
  const id = randomUUID();
  const schema = await tableSchema(name, definition, context);
  return { id, database, name: `${name}_${id}`, schema, schemaVersion: 0, dataVersion: 0, parts: [] };
}

export function functionTable(into: TableFunction, context: Context): Promise<Table> {
  if (into.name.toLowerCase() !== 'null') throw refusal(`INSERT INTO FUNCTION ${fromByteString(into.name)}`);
  return tableOf(into, 'Null', context.database, context);
}

const isInput = (source: TableExpr['source']): source is TableFunction =>
  source.kind === 'tableFunction' && source.name.toLowerCase() === 'input';

/** A table in `database` for the client's rows, and the query that reads them from it. */
export async function inputTable(
  query: Query,
  database: string,
  context: Context,
): Promise<{ table: Table; query: Query }> {
  const inputs: TableFunction[] = [];
  visitDeep(query, { table: ({ source }) => isInput(source) && inputs.push(source) });
  const [input, other] = inputs;
  if (!input || other) throw new QueryError('BAD_ARGUMENTS', 'An INSERT SELECT with data must read input() once');
  const table = await tableOf(input, 'Memory', database, context);
  const source = { kind: 'table', database, name: table.name } as const;
  return {
    table,
    query: mapDeep(query, { table: (it) => (isInput(it.source) ? { alias: 'input', ...it, source } : it) }),
  };
}
