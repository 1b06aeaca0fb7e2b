/** The tree of what CREATE TABLE and ALTER TABLE say. */
import type { Expr, Select, Setting, TableName } from './ast.ts';

export interface ColumnDefinition {
  readonly name: string;
  /** Printed from a parsed type, so it is safe to write into SQL. Absent when the default gives the type. */
  readonly type?: string;
  /** `NULL` or `NOT NULL` after the type. */
  readonly nullable?: boolean;
  readonly default?: { readonly kind: 'DEFAULT' | 'MATERIALIZED' | 'ALIAS' | 'EPHEMERAL'; readonly expr?: Expr };
  readonly comment?: string;
  /** Each is an identifier or a call on literals. */
  readonly codecs?: readonly Expr[];
  readonly statistics?: readonly string[];
  readonly ttl?: Expr;
}

export interface SkipIndex {
  readonly name: string;
  readonly expr: Expr;
  /** Printed from a parsed index type: `minmax`, `set(100)`. */
  readonly type: string;
  readonly granularity?: number;
}

export interface Constraint {
  readonly name: string;
  readonly check: Expr;
  /** ASSUME: a promise to the optimizer, which nothing checks. */
  readonly isAssumed?: true;
}

export interface Projection {
  readonly name: string;
  readonly query: Select;
}

export interface Assignment {
  readonly column: string;
  readonly expr: Expr;
}

/** What happens to a row at the time `expr`. */
export type TtlRule = { readonly expr: Expr } & (
  | { readonly kind: 'delete'; readonly where?: Expr }
  | { readonly kind: 'groupBy'; readonly keys: readonly Expr[]; readonly set: readonly Assignment[] }
  | { readonly kind: 'recompress'; readonly codecs: readonly Expr[] }
  | { readonly kind: 'move'; readonly to: 'DISK' | 'VOLUME'; readonly name: string }
);

export interface Engine {
  readonly name: string;
  readonly args: readonly Expr[];
}

/** What CREATE TABLE says of a table, apart from its name. */
export interface TableDefinition {
  readonly columns: readonly ColumnDefinition[];
  readonly indexes: readonly SkipIndex[];
  readonly constraints: readonly Constraint[];
  readonly projections?: readonly Projection[];
  readonly engine?: Engine;
  readonly partitionBy?: Expr;
  /** From the clause, the column list or a column's own PRIMARY KEY. */
  readonly primaryKey?: Expr;
  readonly orderBy?: Expr;
  readonly sampleBy?: Expr;
  readonly ttl?: readonly TtlRule[];
  readonly settings: readonly Setting[];
  readonly comment?: string;
}

export type PartitionName = 'ALL' | { readonly id: string } | { readonly value: Expr } | { readonly part: string };

export type Place = 'FIRST' | { readonly after: string };

export type ElementKind = 'COLUMN' | 'INDEX' | 'PROJECTION' | 'CONSTRAINT';

export type ColumnProperty = 'DEFAULT' | 'MATERIALIZED' | 'ALIAS' | 'CODEC' | 'COMMENT' | 'TTL';

/** Changes a table's definition. `isOptional` stands for IF EXISTS or IF NOT EXISTS. */
export type SchemaCommand = { readonly isOptional?: boolean } & (
  | { readonly kind: 'addColumn' | 'modifyColumn'; readonly column: ColumnDefinition; readonly place?: Place }
  | { readonly kind: 'removeProperty'; readonly name: string; readonly property: ColumnProperty }
  | { readonly kind: 'renameColumn'; readonly name: string; readonly to: string }
  | { readonly kind: 'commentColumn'; readonly name: string; readonly comment: string }
  | { readonly kind: 'addIndex'; readonly index: SkipIndex; readonly place?: Place }
  | { readonly kind: 'addProjection'; readonly projection: Projection; readonly place?: Place }
  | { readonly kind: 'addConstraint'; readonly constraint: Constraint }
  | { readonly kind: 'drop'; readonly element: ElementKind; readonly name: string }
  | { readonly kind: 'modifyKey'; readonly key: 'ORDER BY' | 'SAMPLE BY'; readonly expr: Expr }
  | { readonly kind: 'modifyTtl'; readonly ttl: readonly TtlRule[] }
  | { readonly kind: 'remove'; readonly clause: 'TTL' | 'SAMPLE BY' }
  | { readonly kind: 'modifySettings'; readonly settings: readonly Setting[] }
  | { readonly kind: 'resetSettings'; readonly names: readonly string[] }
  | { readonly kind: 'modifyComment'; readonly comment: string }
);

/** Rewrites rows. */
export type MutationCommand = { readonly partition?: PartitionName } & (
  | { readonly kind: 'update'; readonly assignments: readonly Assignment[]; readonly where: Expr }
  | { readonly kind: 'delete'; readonly where: Expr }
  | {
      readonly kind: 'clear' | 'materialize';
      readonly element: Exclude<ElementKind, 'CONSTRAINT'>;
      readonly name: string;
      readonly isOptional?: boolean;
    }
  | { readonly kind: 'materializeTtl' }
);

/** Moves whole parts. */
export type PartitionCommand = { readonly partition: PartitionName } & (
  | { readonly kind: 'dropPartition' | 'detachPartition' | 'attachPartition' | 'dropDetached' }
  | { readonly kind: 'attachFrom' | 'replaceFrom' | 'moveTo'; readonly table: TableName }
);

export type AlterCommand = SchemaCommand | MutationCommand | PartitionCommand;
