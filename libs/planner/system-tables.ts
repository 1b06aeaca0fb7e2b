/** System tables that show the catalog. Their rows travel inside the query, so they join and filter like any other. */
import type { Snapshot, Table } from '#catalog';
import { definitionOf, keyElements } from '#parts';
import {
  type Expr,
  parseColumnDefinitions,
  printExpr,
  quoteIdentifier,
  quoteString,
  stringLiteral,
  type TableFunction,
} from '#sql';

type Row = readonly (string | number)[];

interface SystemTable {
  readonly structure: string;
  rows(snapshot: Snapshot): Row[];
}

export const databaseEngine = 'Atomic';

const tablesOf = (snapshot: Snapshot) => [...snapshot.databases.values()].flatMap(({ tables }) => [...tables.values()]);
const sum = (values: readonly number[]) => values.reduce((total, value) => total + value, 0);
const keyText = (key: Expr | undefined) => keyElements(key).map(printExpr).join(', ');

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
        partition_key String, sorting_key String, primary_key String, total_rows UInt64, total_bytes UInt64,
        parts UInt64, comment String`,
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
        default_expression String, comment String`,
      rows: (snapshot) =>
        tablesOf(snapshot).flatMap((table) =>
          definitionOf(table.schema).columns.map((column, index) => [
            table.database,
            table.name,
            column.name,
            table.schema.columns[index]?.type ?? '',
            index + 1,
            column.default?.kind ?? '',
            column.default?.expr ? printExpr(column.default.expr) : '',
            column.comment ?? '',
          ]),
        ),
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
