/** The tree of statements that define views and dictionaries. */
import type { Expr, Query, Setting, TableName } from './ast.ts';
import type { IfTaken } from './ast-statements.ts';
import type { TableDefinition } from './ast-tables.ts';

/** What CREATE VIEW says after the name. */
export interface ViewDefinition {
  readonly query: Query;
  /** The columns and the comment. For a materialized view without `to`, its table too. */
  readonly definition: TableDefinition;
  readonly to?: TableName;
  readonly definer?: string;
  readonly security?: 'DEFINER' | 'INVOKER' | 'NONE';
}

export interface DictionaryAttribute {
  readonly name: string;
  readonly type: string;
  readonly default?: Expr;
  /** Computes it from the source's columns. */
  readonly expression?: Expr;
  readonly flags: readonly ('HIERARCHICAL' | 'BIDIRECTIONAL' | 'INJECTIVE' | 'IS_OBJECT_ID')[];
}

/** `NAME(KEY value ...)`, with the name and the keys in upper case. */
export interface DictionaryClause {
  readonly name: string;
  readonly options: readonly (readonly [key: string, value: Expr])[];
}

/** What CREATE DICTIONARY says after the name. */
export interface DictionaryDefinition {
  readonly attributes: readonly DictionaryAttribute[];
  readonly keys: readonly string[];
  readonly source: DictionaryClause;
  readonly layout: DictionaryClause;
  readonly lifetime?: { readonly min: number; readonly max: number };
  readonly range?: { readonly min: string; readonly max: string };
  readonly settings: readonly Setting[];
  readonly comment?: string;
}

interface Creation {
  readonly table: TableName;
  readonly ifTaken: IfTaken;
}

export type ViewStatement =
  | (Creation & { readonly kind: 'createView'; readonly view: ViewDefinition })
  | (Creation & { readonly kind: 'createMaterializedView'; readonly view: ViewDefinition; readonly populate: boolean })
  | (Creation & { readonly kind: 'createDictionary'; readonly dictionary: DictionaryDefinition })
  | { readonly kind: 'modifyQuery'; readonly table: TableName; readonly query: Query };
