/** What the catalog holds of views and dictionaries, as trees. */
import { LRUCache } from 'lru-cache';
import type { Database, Snapshot, Table, TableSchema } from '#catalog';
import { memoize } from '#common';
import {
  type CubeDefinition,
  type DictionaryDefinition,
  parseStatement,
  type Query,
  type Statement,
  type TableExpr,
  type ViewDefinition,
} from '#sql';

/** The words between CREATE and the name. */
export const relationKeywords = {
  view: 'VIEW',
  materializedView: 'MATERIALIZED VIEW',
  dictionary: 'DICTIONARY',
  cube: 'CUBE',
};

const statements = new LRUCache<string, Statement>({
  maxSize: 16 << 20,
  sizeCalculation: (_, text) => text.length,
});

function statementOf({ kind, statement }: TableSchema): Statement | undefined {
  if (!kind) return undefined;
  const text = `CREATE ${relationKeywords[kind]} x ${statement}`;
  return memoize(statements, text, () => parseStatement(text));
}

/** For a view, materialized or not. Every table name in it has its database. */
export function viewOf(schema: TableSchema): ViewDefinition | undefined {
  const statement = statementOf(schema);
  return statement && 'view' in statement ? statement.view : undefined;
}

export function dictionaryOf(schema: TableSchema): DictionaryDefinition | undefined {
  const statement = statementOf(schema);
  return statement && 'dictionary' in statement ? statement.dictionary : undefined;
}

export function cubeDefinitionOf(schema: TableSchema): CubeDefinition | undefined {
  const statement = statementOf(schema);
  return statement && 'cube' in statement ? statement.cube : undefined;
}

/** The first thing that a query reads, beneath subqueries and WITH tables. Its inserts feed a materialized view. */
export function firstSource(
  query: Query,
  commonTables: ReadonlyMap<string, Query> = new Map(),
): Exclude<TableExpr['source'], { kind: 'subquery' }> | undefined {
  if (query.kind === 'setOperation') return firstSource(query.first, commonTables);
  const visible = new Map(commonTables);
  for (const item of query.with ?? []) if (item.kind === 'commonTable') visible.set(item.name, item.query);
  const source = query.from?.source;
  if (source?.kind === 'subquery') return firstSource(source.query, visible);
  if (source?.kind !== 'table' || source.database !== undefined) return source;
  const common = visible.get(source.name);
  visible.delete(source.name);
  return common ? firstSource(common, visible) : source;
}

const materializedViews = new WeakMap<Database, readonly Table[]>();
const sources = new WeakMap<TableSchema, string>();
const keyOf = ({ database, name }: { database?: string; name: string }) => JSON.stringify([database, name]);

function sourceKey(schema: TableSchema): string {
  const view = viewOf(schema);
  const source = view && firstSource(view.query);
  return source?.kind === 'table' ? keyOf(source) : '';
}

/** The materialized views that an insert into this table feeds directly. They know it by name. */
export function viewsFedBy(snapshot: Snapshot, table: Pick<Table, 'database' | 'name'>): Table[] {
  const key = keyOf(table);
  const viewsIn = (database: Database) =>
    memoize(materializedViews, database, () =>
      [...database.tables.values()].filter(
        ({ schema, isDetached }) => schema.kind === 'materializedView' && !isDetached,
      ),
    );
  return [...snapshot.databases.values()]
    .flatMap(viewsIn)
    .filter(({ schema }) => memoize(sources, schema, () => sourceKey(schema)) === key);
}
