/** Finds system tables by name. */
import { memoizeAsync } from '#common';
import type { Kernel } from '#kernel';
import { findTable, isSystemDatabase, kernelSystemTables } from '#planner';
import type { TableName } from '#sql';
import type { Context } from '../context.ts';
import { clusterTables } from './cluster-tables.ts';
import { cubeAdvice } from './cube-advice.ts';
import { cubeTables } from './cube-tables.ts';
import { dialectTables } from './dialect-tables.ts';
import { dictionaries } from './dictionaries.ts';
import { informationSchema } from './information-schema.ts';
import { partTables } from './part-tables.ts';
import { type Relation, relationOf } from './relations.ts';
import { schemaTables } from './schema-tables.ts';
import { statementTables } from './statement-tables.ts';
import type { SystemTable } from './table.ts';

const system = new Map(
  Object.entries({
    ...schemaTables,
    dictionaries,
    ...partTables,
    ...clusterTables,
    ...cubeTables,
    cube_advice: cubeAdvice,
    ...statementTables,
    ...dialectTables,
  }),
);
const standard = new Map(
  Object.entries(informationSchema).flatMap(([name, table]) =>
    [name, name.toUpperCase()].map((it) => [it, table] as const),
  ),
);
const databases = new Map<string, ReadonlyMap<string, SystemTable>>([
  ['INFORMATION_SCHEMA', standard],
  ['information_schema', standard],
  ['system', system],
]);

/** Not those that the kernel answers for by itself. */
export const findSystemTable = (database: string, name: string) => databases.get(database)?.get(name);

const relationsByKernel = new WeakMap<Kernel, Promise<Relation[]>>();

/** Every table of the system databases. */
export function systemRelations(kernel: Kernel): Promise<Relation[]> {
  return memoizeAsync(relationsByKernel, kernel, async () => {
    const rows = await (await kernel.process()).rows(
      "SELECT table, name, type FROM system.columns WHERE database = 'system' ORDER BY table, position",
    );
    const ofKernel = (table: string) =>
      rows.flatMap(([owner, name = '', type = '']) => (owner === table ? [{ name, type }] : []));
    return [...databases].flatMap(([database, tables]) =>
      [...new Set([...tables.keys(), ...(database === 'system' ? kernelSystemTables : [])])]
        .sort()
        .map((name) => ({ database, name, columns: tables.get(name)?.columns ?? ofKernel(name) })),
    );
  });
}

/** A stored table, a view, a dictionary or a system table. */
export async function findRelation(name: TableName, context: Context): Promise<Relation | undefined> {
  const table = findTable(context, name);
  if (table) return relationOf(table);
  const { database = context.database } = name;
  if (!isSystemDatabase(database)) return undefined;
  return (await systemRelations(context.kernel)).find((it) => it.database === database && it.name === name.name);
}
