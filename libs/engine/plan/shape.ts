/** Recognises the queries that the engine takes, and splits each into a scan and a finish. Needs no kernel. */
import type { TableSchema } from '#catalog';
import type { Vocabulary } from '#kernel';
import {
  callsIn,
  columnsOf,
  decline,
  distinct,
  isClockCall,
  isPureCall,
  outlineOf,
  Resolver,
  substitution,
} from '#planner';
import { type Expr, identifier, type OrderItem, printExpr, type Select } from '#sql';
import { type TakenAggregate, takeAggregates } from './aggregates.ts';
import { type Finish, fieldName } from './plan.ts';

/** Expressions in `scan` are over the table; those in `finish` are over the scan's fields. */
export interface Shape {
  readonly filter?: Expr;
  readonly scan:
    | { readonly kind: 'groups'; readonly keys: readonly Expr[]; readonly aggregates: readonly TakenAggregate[] }
    | {
        readonly kind: 'topRows';
        readonly order: readonly OrderItem[];
        readonly count: number;
        readonly isWhole: boolean;
        readonly fields: readonly Expr[];
      };
  readonly finish: Pick<Finish, 'sql' | 'offset' | 'limit'>;
}

const topRowsMax = 50_000;
/** A query with no LIMIT is first run with room for this many rows. */
const fewRowsMax = 1024;

const fieldAt = (index: number) => identifier(fieldName(index));
const overFields = (fields: readonly Expr[], others: readonly (readonly [Expr, Expr])[] = []) =>
  substitution([...fields.map((field, index) => [field, fieldAt(index)] as const), ...others]);

export function shapeOf(select: Select, schema: TableSchema, vocabulary: Vocabulary): Shape {
  if (select.joins?.length) decline('it has a join');
  if (select.with?.some((item) => item.kind === 'commonTable')) decline('it has a common table expression');
  if (schema.columns.some(({ name }) => name.startsWith('__'))) decline('a column has a reserved name');
  const outline = outlineOf(select, new Resolver(select, schema, vocabulary), vocabulary);
  const { columns, filter, groups, having, orderBy, offset, limit } = outline;
  // The finish sees the scan's values, but not the names, blocks and storage that they had.
  for (const call of [...columns, ...(having ? [having] : []), ...orderBy.map(({ expr }) => expr)].flatMap(callsIn)) {
    const isTaken = isPureCall(call, vocabulary) || vocabulary.findFunction(call.name)?.aggregate || isClockCall(call);
    if (!isTaken) decline(`${printExpr(call)} is not a function of its row alone`);
  }

  if (groups) {
    const { aggregates, standIns } = takeAggregates(groups.aggregates, (index) => fieldAt(groups.keys.length + index));
    const rewrite = overFields(groups.keys, standIns);
    const sql = {
      columns: columns.map(rewrite),
      having: having && rewrite(having),
      orderBy: orderBy.map((item) => ({ ...item, expr: rewrite(item.expr) })),
    };
    return { filter, scan: { kind: 'groups', keys: groups.keys, aggregates }, finish: { sql, offset, limit } };
  }

  // The kernel sorts and writes many rows faster, so without an order a long LIMIT counts as none.
  const isWhole = limit === undefined || limit + offset > (orderBy.length > 0 ? topRowsMax : fewRowsMax);
  if (!filter && (isWhole || orderBy.length === 0)) decline('it neither aggregates nor chooses among its rows');
  if (limit === 0) decline('it takes no rows');
  const fields = distinct(columns.flatMap((column) => [...columnsOf(column)].map((name) => identifier(name))));
  if (fields.length === 0) decline('it selects no column');
  const sql = { columns: columns.map(overFields(fields)), orderBy: [] };
  return {
    filter,
    scan: { kind: 'topRows', order: orderBy, count: isWhole ? fewRowsMax : limit + offset, isWhole, fields },
    finish: { sql, offset, limit },
  };
}
