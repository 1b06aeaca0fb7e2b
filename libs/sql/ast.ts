/**
 * The syntax tree. Nodes are immutable data, so they can be cached and sent between roles as JSON.
 *
 * All text in the tree, and all SQL text in and out of this library, is a byte string: one character per byte, as
 * `Buffer.toString('latin1')` gives. ClickHouse's strings are bytes, so this keeps invalid UTF-8 whole.
 */

export type Expr = Literal | Identifier | Call | Lambda | Subquery | Aliased | Matcher | Parameter;

export type Literal =
  | { readonly kind: 'literal'; readonly type: 'null' }
  | { readonly kind: 'literal'; readonly type: 'bool'; readonly value: boolean }
  | { readonly kind: 'literal'; readonly type: 'string'; readonly value: string }
  /** Decimal digits, with a minus sign if negative. Whole numbers past 64 bits are floats, as in ClickHouse. */
  | { readonly kind: 'literal'; readonly type: 'integer'; readonly value: string }
  /** Text that reads back as the same Float64, and never as an integer: `1.`, `-2.5e-7`, `inf`, `nan`. */
  | { readonly kind: 'literal'; readonly type: 'float'; readonly value: string };

export interface Identifier {
  readonly kind: 'identifier';
  readonly path: readonly string[];
}

/**
 * A function call. Operators and special forms are the calls that ClickHouse makes of them: `a + b` is `plus`,
 * `CASE` is `multiIf`, `x::T` is `CAST(x, 'T')`, `count(DISTINCT x)` is `countDistinct`, `(1, 2)` is `tuple`.
 */
export interface Call {
  readonly kind: 'call';
  readonly name: string;
  readonly args: readonly Expr[];
  /** The first list of `quantile(0.9)(x)`. */
  readonly parameters?: readonly Expr[];
  /** Set on `array` and `tuple` written as `[..]` and `(..)`, whose result columns ClickHouse names differently. */
  readonly bracketed?: true;
  /** Set by `asOperators`, for the printer alone. */
  readonly operator?: true;
  readonly nulls?: 'RESPECT' | 'IGNORE';
  readonly over?: string | WindowSpec;
}

export interface Lambda {
  readonly kind: 'lambda';
  readonly parameters: readonly string[];
  readonly body: Expr;
}

export interface Subquery {
  readonly kind: 'subquery';
  readonly query: Query;
}

export interface Aliased {
  readonly kind: 'alias';
  readonly expr: Expr;
  readonly name: string;
}

/** `*`, `t.*`, `COLUMNS('regexp')` or `COLUMNS(a, b)`. */
export interface Matcher {
  readonly kind: 'matcher';
  readonly qualifier: readonly string[];
  readonly columns?: string | readonly Identifier[];
  readonly transformers: readonly Transformer[];
}

export type Transformer =
  | { readonly kind: 'except'; readonly strict: boolean; readonly columns: string | readonly string[] }
  | { readonly kind: 'replace'; readonly strict: boolean; readonly items: readonly Aliased[] }
  /** `APPLY f` and `APPLY f(1)` hold a call with no `args`, so that checks on calls see it. */
  | { readonly kind: 'apply'; readonly fn: Call | Lambda; readonly prefix?: string };

/** `{name:Type}`. */
export interface Parameter {
  readonly kind: 'parameter';
  readonly name: string;
  readonly type: string;
}

export interface WindowSpec {
  readonly base?: string;
  readonly partitionBy: readonly Expr[];
  readonly orderBy: readonly OrderItem[];
  readonly frame?: { readonly unit: 'ROWS' | 'RANGE' | 'GROUPS'; readonly start: FrameBound; readonly end: FrameBound };
}

export type FrameBound =
  | { readonly kind: 'current' }
  /** No offset means UNBOUNDED. */
  | { readonly kind: 'preceding' | 'following'; readonly offset?: Expr };

export interface OrderItem {
  readonly expr: Expr;
  readonly descending: boolean;
  /** Set when a query's only sort key is a column named `ALL`, and not the keyword. */
  readonly quoted?: true;
  readonly nulls?: 'FIRST' | 'LAST';
  readonly collate?: string;
  readonly fill?: { readonly from?: Expr; readonly to?: Expr; readonly step?: Expr; readonly staleness?: Expr };
}

export interface Setting {
  readonly name: string;
  /** A call here is a map, array or tuple of literals. `undefined` stands for DEFAULT. */
  readonly value: Literal | Call | undefined;
}

export type Query = Select | SetOperation;

/**
 * A chain as written; a nested chain was in parentheses. Precedence is left to the kernel. A member in parentheses
 * that has its own WITH or SETTINGS is a nested chain with no `rest`, which keeps them from the other members.
 */
export interface SetOperation {
  readonly kind: 'setOperation';
  readonly first: Query;
  readonly rest: readonly {
    readonly operator: 'UNION' | 'INTERSECT' | 'EXCEPT';
    readonly mode?: 'ALL' | 'DISTINCT';
    readonly query: Query;
  }[];
}

export interface CommonTable {
  readonly kind: 'commonTable';
  readonly name: string;
  readonly columns?: readonly string[];
  readonly materialized?: true;
  readonly query: Query;
}

/** Absent clauses are absent properties. `TOP`, `FETCH` and `DISTINCT ON` arrive as `limit` and `limitBy`. */
export interface Select {
  readonly kind: 'select';
  readonly with?: readonly (CommonTable | Expr)[];
  readonly recursive?: true;
  readonly distinct?: true;
  readonly columns: readonly Expr[];
  readonly from?: TableExpr;
  readonly joins?: readonly (Join | ArrayJoin)[];
  readonly prewhere?: Expr;
  readonly where?: Expr;
  readonly groupBy?: GroupBy;
  readonly withTotals?: true;
  readonly having?: Expr;
  readonly windows?: readonly { readonly name: string; readonly spec: WindowSpec }[];
  readonly qualify?: Expr;
  /** `ORDER BY ALL` is one item, the identifier `ALL`. */
  readonly orderBy?: readonly OrderItem[];
  readonly interpolate?: readonly { readonly column: string; readonly expr?: Expr }[];
  readonly limitBy?: { readonly count: Expr; readonly offset?: Expr; readonly by: readonly Expr[] | 'ALL' };
  readonly limit?: Expr;
  readonly offset?: Expr;
  readonly withTies?: true;
  readonly settings?: readonly Setting[];
}

export type GroupBy =
  | { readonly kind: 'keys' | 'rollup' | 'cube'; readonly keys: readonly Expr[] | 'ALL' }
  | { readonly kind: 'sets'; readonly sets: readonly (readonly Expr[])[] };

export interface TableName {
  readonly kind: 'table';
  readonly database?: string;
  readonly name: string;
}

export interface TableFunction {
  readonly kind: 'tableFunction';
  readonly name: string;
  /** `view(SELECT ...)` holds a subquery. */
  readonly args: readonly Expr[];
}

export interface TableExpr {
  readonly source: TableName | TableFunction | Subquery;
  readonly alias?: string;
  readonly columnAliases?: readonly string[];
  readonly final?: true;
  /** Ratios as written: `0.1`, `1/10`, `10000`. */
  readonly sample?: { readonly size: string; readonly offset?: string };
}

export interface Join {
  readonly kind: 'join';
  readonly type: 'INNER' | 'LEFT' | 'RIGHT' | 'FULL' | 'CROSS' | 'COMMA' | 'PASTE';
  readonly strictness?: 'ALL' | 'ANY' | 'ASOF' | 'SEMI' | 'ANTI';
  readonly locality?: 'GLOBAL' | 'LOCAL';
  readonly natural?: true;
  readonly table: TableExpr;
  readonly on?: Expr;
  readonly using?: readonly Expr[];
}

export interface ArrayJoin {
  readonly kind: 'arrayJoin';
  readonly left: boolean;
  readonly items: readonly Expr[];
}
