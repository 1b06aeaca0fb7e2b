/** The tree of whole statements. */
import type { Expr, Identifier, Matcher, Query, Setting, TableFunction, TableName } from './ast.ts';
import type { CubeBuildStatement, CubeStatement } from './ast-cubes.ts';
import type { SessionStatement, ShowStatement } from './ast-session.ts';
import type { AlterCommand, PartitionName, TableDefinition } from './ast-tables.ts';
import type { ViewStatement } from './ast-views.ts';

export type InsertSource =
  | { readonly kind: 'query'; readonly query: Query }
  /** `VALUES` is the format `Values`. The data starts at `offset` in the parsed text, and is not read. */
  | {
      readonly kind: 'data';
      readonly format: string;
      readonly offset: number;
      /** Reads the data through `input()`. */
      readonly query?: Query;
    };

/** What CREATE does if the name is taken. REPLACE TABLE also requires that it is. */
export type IfTaken = 'fail' | 'skip' | 'replace' | 'replaceOnly';

export type ObjectKind = 'TABLE' | 'VIEW' | 'DICTIONARY';

export type StatementBody =
  | { readonly kind: 'query'; readonly query: Query }
  | {
      readonly kind: 'insert';
      readonly table: TableName;
      /** INTO FUNCTION. `table` then has its name. */
      readonly into?: TableFunction;
      readonly columns?: readonly (Identifier | Matcher)[];
      readonly source: InsertSource;
    }
  | {
      readonly kind: 'createDatabase';
      readonly name: string;
      readonly ifNotExists: boolean;
      readonly engine?: string;
      readonly comment?: string;
    }
  | { readonly kind: 'dropDatabase'; readonly name: string; readonly ifExists: boolean }
  | { readonly kind: 'renameDatabase'; readonly name: string; readonly to: string }
  | {
      readonly kind: 'createTable';
      readonly table: TableName;
      readonly ifTaken: IfTaken;
      readonly isTemporary?: true;
      readonly definition: TableDefinition;
      /** `[CLONE] AS other`, `AS numbers(10)` or `[EMPTY] AS SELECT ...`. */
      readonly as?: TableName | TableFunction | Query;
      readonly empty?: true;
      readonly clone?: true;
    }
  | {
      readonly kind: 'dropTable' | 'detachTable' | 'truncate';
      readonly object: ObjectKind;
      readonly tables: readonly TableName[];
      readonly ifExists: boolean;
      readonly isTemporary?: true;
      readonly ifEmpty?: true;
    }
  | { readonly kind: 'truncateDatabase'; readonly name: string; readonly ifExists: boolean }
  | { readonly kind: 'attachTable'; readonly table: TableName; readonly ifNotExists: boolean }
  | { readonly kind: 'undropTable'; readonly table: TableName }
  | {
      readonly kind: 'rename' | 'exchange';
      readonly ofCubes?: true;
      readonly pairs: readonly { readonly from: TableName; readonly to: TableName; readonly ifExists: boolean }[];
    }
  /** `DELETE FROM` and `UPDATE` too. `text` is the commands as written. */
  | {
      readonly kind: 'alter';
      readonly table: TableName;
      readonly commands: readonly AlterCommand[];
      readonly text: string;
    }
  | {
      readonly kind: 'optimize';
      readonly table: TableName;
      readonly partition?: PartitionName;
      readonly final: boolean;
      readonly deduplicate?: readonly (Identifier | Matcher)[] | 'ALL';
      readonly cleanup?: true;
    }
  | { readonly kind: 'checkTable'; readonly table: TableName; readonly partition?: PartitionName }
  | { readonly kind: 'switchMerges'; readonly only?: 'TTL'; readonly stopped: boolean; readonly table?: TableName }
  /** It waits for something, or resets something, that is always current here. The table must exist. */
  | { readonly kind: 'dropResults' }
  | { readonly kind: 'sync'; readonly table?: TableName }
  | {
      readonly kind: 'createWarehouse';
      readonly name: string;
      readonly ifNotExists: boolean;
      readonly options: readonly Setting[];
    }
  /** SUSPEND and RESUME too. */
  | {
      readonly kind: 'alterWarehouse';
      readonly name: string;
      readonly suspended?: boolean;
      readonly changes: readonly Setting[];
    }
  | { readonly kind: 'dropWarehouse'; readonly name: string; readonly ifExists: boolean }
  | { readonly kind: 'killQuery'; readonly where: Expr; readonly mode: 'SYNC' | 'ASYNC' | 'TEST' }
  | { readonly kind: 'killJob'; readonly where: Expr; readonly mode: 'SYNC' | 'ASYNC' | 'TEST' }
  | {
      readonly kind: 'explain';
      readonly mode?: 'AST' | 'SYNTAX' | 'QUERY TREE' | 'PLAN' | 'PIPELINE' | 'ESTIMATE';
      readonly options: readonly Setting[];
      readonly query: Query;
    }
  | ShowStatement
  | SessionStatement
  | ViewStatement
  | CubeStatement
  | CubeBuildStatement;

export type Statement = StatementBody & {
  /** The output format. An INSERT's input format is in its source. */
  readonly format?: string;
  /** It names a file. Only a client that reads or writes the file itself may send that. */
  readonly clientFile?: 'INTO OUTFILE' | 'FROM INFILE';
  /** Settings of the whole statement: after FORMAT, or before an INSERT's data. A SELECT's own stay in it. */
  readonly settings?: readonly Setting[];
};
