/** System tables that show the catalog. Their rows travel inside the query, so they join and filter like any other. */
import type { Snapshot, Table } from '#catalog';
import { definitionOf, keyElements, namesIn } from '#parts';
import {
  type Expr,
  identifier,
  parseColumnDefinitions,
  printExpr,
  quoteIdentifier,
  quoteString,
  stringLiteral,
  type TableExpr,
  type TableFunction,
  type TableName,
} from '#sql';
import { kernelSystemTables } from './allow-lists.ts';

type Row = readonly (string | number)[];

interface SystemTable {
  readonly structure: string;
  rows(snapshot: Snapshot): Row[];
}

export const databaseEngine = 'Atomic';

const tablesOf = (snapshot: Snapshot) => [...snapshot.databases.values()].flatMap(({ tables }) => [...tables.values()]);
const sum = (values: readonly number[]) => values.reduce((total, value) => total + value, 0);
/** Clients compare these with the names of columns, so plain names lose their quotes. */
const readable = (expr: Expr) =>
  printExpr(expr).replace(/`([a-z_]\w*)`|(['`])(?:\\.|[^\\])*?\2/gi, (all, name) => name ?? all);
const keyText = (key: Expr | undefined) => keyElements(key).map(readable).join(', ');

export function createStatement(table: Table): string {
  return `CREATE TABLE ${quoteIdentifier(table.database)}.${quoteIdentifier(table.name)} ${table.schema.definition}`;
}

const systemTables: ReadonlyMap<string, SystemTable> = new Map(
  Object.entries<SystemTable>({
    databases: {
      structure: 'name String, engine String',
      rows: (snapshot) => [...snapshot.databases.keys(), 'system'].map((name) => [name, databaseEngine]),
    },
    tables: {
      structure: `database String, name String, engine String, is_temporary UInt8, create_table_query String,
        partition_key String, sorting_key String, primary_key String, total_rows Nullable(UInt64),
        total_bytes Nullable(UInt64), parts Nullable(UInt64), comment String`,
      rows: (snapshot) =>
        tablesOf(snapshot).map((table) => {
          const { engine, partitionBy, orderBy, primaryKey, comment = '' } = definitionOf(table.schema);
          return [
            table.database,
            table.name,
            engine?.name ?? '',
            0,
            createStatement(table),
            keyText(partitionBy),
            keyText(orderBy),
            keyText(primaryKey ?? orderBy),
            sum(table.parts.map((part) => part.rows)),
            sum(table.parts.map((part) => part.objectBytes)),
            table.parts.length,
            comment,
          ];
        }),
    },
    columns: {
      structure: `database String, table String, name String, type String, position UInt64, default_kind String,
        default_expression String, comment String, is_in_partition_key UInt8, is_in_sorting_key UInt8,
        is_in_primary_key UInt8`,
      rows: (snapshot) =>
        tablesOf(snapshot).flatMap((table) => {
          const { columns, partitionBy, orderBy, primaryKey } = definitionOf(table.schema);
          const keys = [partitionBy, orderBy, primaryKey ?? orderBy].map((key) => keyElements(key).flatMap(namesIn));
          return columns.map((column, index) => [
            table.database,
            table.name,
            column.name,
            table.schema.columns[index]?.type ?? '',
            index + 1,
            column.default?.kind ?? '',
            column.default?.expr ? readable(column.default.expr) : '',
            column.comment ?? '',
            ...keys.map((names) => Number(names.includes(column.name))),
          ]);
        }),
    },
    parts: {
      structure: `database String, table String, name String, partition String, partition_id String, active UInt8,
        rows UInt64, bytes_on_disk UInt64, data_version UInt64`,
      rows: (snapshot) =>
        tablesOf(snapshot).flatMap((table) =>
          table.parts.map((part) => [
            table.database,
            table.name,
            part.id,
            part.partition,
            part.partitionId,
            1,
            part.rows,
            part.objectBytes,
            part.version,
          ]),
        ),
    },
  }),
);

export const isSystemTable = (name: string) => systemTables.has(name) || kernelSystemTables.has(name);

export function catalogTable(name: string, snapshot: Snapshot): TableFunction | undefined {
  const table = systemTables.get(name);
  return table && inlineTable(table.structure, table.rows(snapshot));
}

/** A table whose rows are written into the query. */
export function inlineTable(structure: string, rows: readonly Row[]): TableFunction {
  if (rows.length === 0) return { kind: 'tableFunction', name: 'null', args: [stringLiteral(structure)] };
  const field = (value: string | number) => quoteString(String(value)).slice(1, -1);
  // With a header of its own, no row can be mistaken for one.
  const lines = [parseColumnDefinitions(structure).map((column) => column.name), ...rows];
  const data = lines.map((line) => `${line.map(field).join('\t')}\n`).join('');
  return { kind: 'tableFunction', name: 'format', args: ['TSVWithNames', structure, data].map(stringLiteral) };
}

export const systemDatabases = ['system', 'information_schema', 'INFORMATION_SCHEMA'];
export const isSystemDatabase = (name: string) => systemDatabases.includes(name);

/** No function of the kernel has this name, so a query that still holds it fails. */
const placeholder = 'cubehouseSystemTable';

/** Stands for a system table until the server puts its rows there. */
export function systemSource(database: string, name: string): TableName | TableFunction {
  if (database === 'system' && name !== 'settings' && kernelSystemTables.has(name))
    return { kind: 'table', database, name };
  return { kind: 'tableFunction', name: placeholder, args: [identifier(database, name)] };
}

/** The system table that `source` stands for. */
export function awaitedSystemTable(source: TableExpr['source']): { database: string; name: string } | undefined {
  const [path] = source.kind === 'tableFunction' && source.name === placeholder ? source.args : [];
  const [database = '', name = ''] = path?.kind === 'identifier' ? path.path : [];
  return path && { database, name };
}
