/** What the compiled engine makes of a query. It depends on the schema, and not on the data. */
import { fullTypeName, type Scalar, type ScalarType } from '#kernel';
import type { Comparison, ResultColumn } from '#planner';
import type { Expr, OrderItem } from '#sql';
import type { Aggregate } from './aggregates.ts';
import type { Opening } from './parameters.ts';

export type Arithmetic = 'plus' | 'minus' | 'multiply' | 'divide';
/** These are computed for each entry of a dictionary. `matches` takes a pattern of LIKE, or a parameter. */
export type OfEntries = 'matches' | 'length' | 'position';
export type Operation = Comparison | Arithmetic | OfEntries | 'and' | 'or' | 'not' | 'if' | 'isNull' | 'round';

/** A column, or an expression that the kernel computes for every row and we keep as one. */
export interface InputTerm {
  readonly kind: 'input';
  readonly type: ScalarType;
  readonly sql: string;
}

/** A function of one column that has few values: the kernel computes it for each, and the scan looks it up. */
export interface LookupTerm {
  readonly kind: 'lookup';
  readonly type: ScalarType;
  readonly sql: string;
  readonly column: InputTerm;
  readonly columnName: string;
}

export interface CallTerm {
  readonly kind: 'call';
  readonly type: ScalarType;
  readonly name: Operation;
  readonly args: readonly Term[];
}

/** A value that each query brings. It is only ever the second operand of a comparison in WHERE or HAVING. */
export interface ParameterTerm {
  readonly kind: 'parameter';
  /** Of the first operand. */
  readonly type: ScalarType;
  readonly index: number;
  readonly isFloat: boolean;
}

export type Term =
  | InputTerm
  | LookupTerm
  | CallTerm
  | ParameterTerm
  | { readonly kind: 'constant'; readonly type: ScalarType; readonly value: Scalar }
  /** A column of the scan's result. */
  | { readonly kind: 'field'; readonly type: ScalarType; readonly index: number };

export interface SortKey {
  readonly term: Term;
  readonly descending: boolean;
  readonly nullsFirst: boolean;
}

/** Its fields are the keys, then the aggregates. */
export interface GroupScan {
  readonly kind: 'groups';
  readonly keys: readonly Term[];
  readonly aggregates: readonly Aggregate[];
}

export interface TopRowsScan {
  readonly kind: 'topRows';
  readonly order: readonly SortKey[];
  readonly count: number;
  /** The query wants every row that passes, so it has no answer if there are `count`. */
  readonly isWhole: boolean;
  /** None, if the kernel is to read the columns of the rows that it finds. */
  readonly fields: readonly InputTerm[];
}

/** The rest of the query, over the scan's fields. Each step has terms if we can run it, and SQL for the kernel. */
export interface Finish {
  readonly fieldTypes: readonly ScalarType[];
  readonly sql: { readonly columns: readonly Expr[]; readonly having?: Expr; readonly orderBy: readonly OrderItem[] };
  readonly selection?: { readonly having?: Term; readonly order: readonly SortKey[] };
  readonly columns?: readonly Term[];
  readonly offset: number;
  readonly limit?: number;
}

export interface Plan {
  readonly filter?: Term;
  readonly scan: GroupScan | TopRowsScan;
  readonly finish: Finish;
  readonly header: readonly ResultColumn[];
  /** The inputs and lookups that the scan reads. */
  readonly leaves: readonly (InputTerm | LookupTerm)[];
  /** The constants of the query that it was made from. */
  readonly lifted: readonly Expr[];
  readonly openings: readonly Opening[];
  /** The places of the query's constants that are not left open. */
  readonly fixed: readonly number[];
  /** False if it holds a reading of the clock. */
  readonly reusable: boolean;
}

export const operation = (name: Operation, type: ScalarType, args: readonly Term[]): Term => ({
  kind: 'call',
  name,
  type,
  args,
});

/** The terms that nested conditionals choose among. */
export const outcomesOf = (term: Term): Term[] =>
  term.kind === 'call' && term.name === 'if' ? term.args.slice(1).flatMap(outcomesOf) : [term];

export const fieldName = (index: number) => `__field${index}`;

export function fieldStructure(types: readonly ScalarType[]): string {
  return types.map((type, index) => `${fieldName(index)} ${fullTypeName(type)}`).join(', ');
}

export function leavesOf(filter: Term | undefined, scan: Plan['scan']): (InputTerm | LookupTerm)[] {
  const leaves = new Map<string, InputTerm | LookupTerm>();
  const visit = (term: Term | undefined) => {
    if (term?.kind === 'input' || term?.kind === 'lookup') leaves.set(term.sql, term);
    if (term?.kind === 'call') term.args.forEach(visit);
  };
  visit(filter);
  const terms =
    scan.kind === 'groups'
      ? [...scan.keys, ...scan.aggregates.flatMap(({ operands }) => operands)]
      : [...scan.order.map((key) => key.term), ...scan.fields];
  terms.forEach(visit);
  return [...leaves.values()];
}
