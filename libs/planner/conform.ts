/** Reads other tables, or a query, under the columns that a relation declares. */
import type { Table, TableSchema } from '#catalog';
import { columnsNamed, definitionOf } from '#parts';
import {
  type ColumnDefinition,
  call,
  type Expr,
  identifier,
  integerLiteral,
  printExpr,
  type Query,
  type Select,
  stringLiteral,
  type TableExpr,
} from '#sql';
import type { Mentions } from './mentions.ts';

export const named = (expr: Expr, name: string): Expr => ({ kind: 'alias', expr, name });
export const castTo = (expr: Expr, type: string): Expr => call('_CAST', expr, stringLiteral(type));
export const virtualText = (text: string): Expr => call('toLowCardinality', stringLiteral(text));

const isHidden = (column: ColumnDefinition) => (column.default?.kind ?? 'DEFAULT') !== 'DEFAULT';

export interface TypedColumn extends ColumnDefinition {
  readonly type: string;
}

/** With the kernel's own spelling of each type. */
export function readableColumns(schema: TableSchema): TypedColumn[] {
  return definitionOf(schema)
    .columns.map((column, index) => ({ ...column, type: schema.columns[index]?.type ?? '' }))
    .filter((column) => column.default?.kind !== 'EPHEMERAL');
}

/** Whether a query could not tell the two apart. */
export function readAlike(one: TableSchema, other: TableSchema): boolean {
  const signature = (schema: TableSchema) =>
    JSON.stringify(
      readableColumns(schema).map((column) => {
        const expr = column.default?.kind === 'ALIAS' ? column.default.expr : undefined;
        return [column.name, column.type, isHidden(column), expr && printExpr(expr)];
      }),
    );
  return signature(one) === signature(other);
}

/** The columns that a SELECT may read. Listing others would have them fetched. */
export function wantedColumns(schema: TableSchema, { names, isWholesale }: Mentions): TypedColumn[] {
  const mentioned = columnsNamed(schema, names);
  return readableColumns(schema).filter((column) => mentioned.has(column.name) || (isWholesale && !isHidden(column)));
}

const selectFrom = (columns: readonly Expr[], from?: TableExpr): Select => ({
  kind: 'select',
  columns: columns.length > 0 ? columns : [named(integerLiteral(0), '_no_column')],
  ...(from && { from }),
});

/** The tables beneath a view can change their types, and the view keeps its own. */
export function conformQuery(source: TableExpr['source'], columns: readonly TypedColumn[]): Select {
  return selectFrom(
    columns.map(({ name, type }) => named(castTo(identifier(name), type), name)),
    { source },
  );
}

export interface Member {
  readonly table: Table;
  readonly from: TableExpr;
}

export interface Conformed {
  readonly query: Query;
  /** Its columns that `*` must leave out. */
  readonly hidden: readonly string[];
}

const partVirtuals = /^_(part|partition|sample_factor|block)(_\w+)?$/;

/** `hasFixedTypes` is off for `merge()`, whose types are those that its tables have in common. */
export function conformTables(
  columns: readonly TypedColumn[],
  members: readonly Member[],
  { names }: Mentions,
  hasFixedTypes = true,
): Conformed {
  const virtuals = [...new Set([...names].map((name) => name.split('.').at(-1) ?? ''))].filter(
    (name) => (/^_(table|database)$/.test(name) || partVirtuals.test(name)) && !columns.some((it) => it.name === name),
  );
  const read = (member?: Member): Select => {
    const types = new Map((member ? readableColumns(member.table.schema) : []).map(({ name, type }) => [name, type]));
    const value = ({ name, type, default: origin }: TypedColumn) => {
      if (types.get(name) === type || (types.has(name) && !hasFixedTypes)) return identifier(name);
      const otherwise = origin?.expr ?? call('defaultValueOfTypeName', stringLiteral(type));
      return named(castTo(types.has(name) ? identifier(name) : otherwise, type), name);
    };
    const virtual = (name: string) => {
      if (member && partVirtuals.test(name)) return identifier(name);
      return named(virtualText(member?.table[name === '_table' ? 'name' : 'database'] ?? ''), name);
    };
    return selectFrom([...columns.map(value), ...virtuals.map(virtual)], member?.from);
  };
  const [first = { ...read(), where: integerLiteral(0) }, ...others] = members.map(read);
  const rest = others.map((query) => ({ operator: 'UNION', mode: 'ALL', query }) as const);
  return {
    query: rest.length > 0 ? { kind: 'setOperation', first, rest } : first,
    hidden: [...columns.filter(isHidden).map(({ name }) => name), ...virtuals],
  };
}
