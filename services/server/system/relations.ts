/** Tables, views and dictionaries as a session sees them. */
import { LRUCache } from 'lru-cache';
import type { Table } from '#catalog';
import { memoize } from '#common';
import { definitionOf } from '#parts';
import {
  isCube,
  isTemporaryDatabase,
  type Namespace,
  type ResultColumn,
  relationKeywords,
  systemDatabases,
} from '#planner';
import { type Expr, parseWrittenDefinition, printExpr, showName, type TableDefinition } from '#sql';
import type { Reading } from './table.ts';

export interface Relation {
  /** Empty for a temporary table. */
  readonly database: string;
  readonly name: string;
  readonly columns: readonly (ResultColumn & { readonly isAlias?: boolean })[];
  /** Absent for a system table. */
  readonly table?: Table;
}

export type StoredRelation = Relation & { readonly table: Table };

export function relationOf(table: Table): StoredRelation {
  const database = isTemporaryDatabase(table.database) ? '' : table.database;
  return { database, name: table.name, columns: table.schema.columns, table };
}

const byName = (a: { name: string }, b: { name: string }) => (a.name < b.name ? -1 : 1);

/** With the session's own temporary database, and no other session's. */
export function visibleDatabases({ snapshot, temporaryDatabase }: Namespace) {
  return [...snapshot.databases.values()]
    .filter(({ name }) => !isTemporaryDatabase(name) || name === temporaryDatabase)
    .sort(byName);
}

/** The names of the columns that hold a row's database and table. */
export type Keys = readonly [database: string, table: string];

export function storedRelations(
  { context, keeps }: Reading,
  keys: Keys = ['database', 'table'],
  areDetached = false,
): StoredRelation[] {
  const [databases, names] = keys.map(keeps);
  return visibleDatabases(context)
    .filter(({ name }) => databases?.(isTemporaryDatabase(name) ? '' : name) ?? true)
    .flatMap(({ tables }) => [...tables.values()].filter(({ name }) => names?.(name) ?? true).sort(byName))
    .filter((table) => (table.isDetached ?? false) === areDetached && !isCube(table))
    .map(relationOf);
}

export async function allRelations(reading: Reading, keys: Keys): Promise<Relation[]> {
  const databases = reading.keeps(keys[0]);
  const hasSystem = !databases || systemDatabases.some((name) => databases(name));
  return [...storedRelations(reading, keys), ...(hasSystem ? await reading.systemRelations() : [])];
}

const kindEngines = { view: 'View', materializedView: 'MaterializedView', dictionary: 'Dictionary', cube: 'Cube' };

export function engineName({ database, name, table }: Relation): string {
  if (table?.schema.kind) return kindEngines[table.schema.kind];
  if (table) return definitionOf(table.schema).engine?.name ?? '';
  return database === 'system' ? `System${name.replace(/(?:^|_)(.)/g, (_, first) => first.toUpperCase())}` : 'View';
}

export function createStatement({ database, name, table: { schema } }: StoredRelation): string {
  const object = schema.kind ? relationKeywords[schema.kind] : 'TABLE';
  const head = database === '' ? `TEMPORARY ${object} ` : `${object} ${showName(database)}.`;
  return `CREATE ${head}${showName(name)} ${schema.statement ?? schema.definition}`;
}

export interface Written {
  readonly definition: TableDefinition;
  /** Empty if the expression is absent. */
  text(expr: Expr | undefined): string;
}

const writtenByText = new LRUCache<string, Written>({ max: 10_000 });

export function writtenOf({ table }: Relation): Written {
  const source = table?.schema.definition ?? '';
  return memoize(writtenByText, source, () => {
    const { definition, texts } = parseWrittenDefinition(source);
    return { definition, text: (expr) => (expr ? (texts.get(expr) ?? printExpr(expr)) : '') };
  });
}
