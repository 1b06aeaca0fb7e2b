/** The tree of statements that define views and dictionaries. */
import type { Query, TableName } from './ast.ts';

export type ViewStatement = { readonly kind: 'modifyQuery'; readonly table: TableName; readonly query: Query };
