/** The tree of statements that show things, or change a session. */
import type { Expr, Setting, TableExpr, TableName } from './ast.ts';

export interface ShowFilter {
  readonly like?: { readonly pattern: string; readonly negated: boolean; readonly caseInsensitive: boolean };
  readonly where?: Expr;
  readonly limit?: Expr;
}

export type ShownList =
  | 'DATABASES'
  | 'SETTINGS'
  | 'CHANGED SETTINGS'
  | 'FUNCTIONS'
  | 'ENGINES'
  | 'CLUSTERS'
  | 'PROCESSLIST'
  | 'WAREHOUSES'
  | 'USERS'
  | 'GRANTS'
  | 'ROLES'
  | 'CURRENT ROLES'
  | 'ENABLED ROLES';

export type ShowStatement =
  | ({
      readonly kind: 'showTables';
      readonly database?: string;
      readonly full: boolean;
      readonly only?: 'TEMPORARY' | 'DICTIONARIES' | 'CUBES';
    } & ShowFilter)
  | ({ readonly kind: 'showList'; readonly list: ShownList } & ShowFilter)
  | ({ readonly kind: 'showIndexes'; readonly table: TableName } & ShowFilter)
  | { readonly kind: 'showSetting' | 'showCluster'; readonly name: string }
  | ({ readonly kind: 'showColumns'; readonly table: TableName; readonly full?: true } & ShowFilter)
  | {
      readonly kind: 'showCreateTable' | 'existsTable';
      readonly table: TableName;
      readonly only?: 'TEMPORARY' | 'VIEW' | 'DICTIONARY';
    }
  | { readonly kind: 'showCreateDatabase' | 'existsDatabase'; readonly name: string }
  | { readonly kind: 'describe'; readonly source: TableExpr['source'] };

export type SessionStatement =
  | { readonly kind: 'begin' | 'commit' | 'rollback' }
  | { readonly kind: 'set'; readonly changes: readonly Setting[] }
  | { readonly kind: 'use'; readonly database: string };
