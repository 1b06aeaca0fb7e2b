/** What a part that was written under an earlier schema means under today's. */
import type { Column, NewPart, TableSchema } from '#catalog';
import { memoize, present } from '#common';
import { type ColumnDefinition, call, type Expr, parseExpression, printExpr, type Select, stringLiteral } from '#sql';
import { columnsNamed, definitionOf, isStored, namesIn } from './schema.ts';

type Dated = Pick<NewPart, 'lastId' | 'absent'>;

export const predates = (part: Dated, id: number | undefined) => (id ?? 0) > (part.lastId ?? 0);

export const lacksColumn = (part: Dated, column: Column) =>
  (column.backfill !== undefined && predates(part, column.id)) || part.absent?.includes(column.id) === true;

export const lacksIndex = (part: Dated, { indexIds = {} }: TableSchema, name: string) =>
  Object.hasOwn(indexIds, name) && predates(part, indexIds[name]);

export const derivedName = (element: string, name: string) => (element === 'PROJECTION' ? `${name}.proj` : name);

const derivedBySchema = new WeakMap<TableSchema, ReadonlyMap<string, readonly string[]>>();

/** The skip indexes and projections, named as in `indexIds`, each with the columns that it is made from. */
export function derivedOf(schema: TableSchema): ReadonlyMap<string, readonly string[]> {
  return memoize(derivedBySchema, schema, () => {
    const { indexes, projections = [] } = definitionOf(schema);
    const inputs = (exprs: readonly Expr[]) =>
      exprs.some(({ kind }) => kind === 'matcher')
        ? schema.columns.map(({ name }) => name)
        : [...columnsNamed(schema, exprs.flatMap(namesIn))];
    const ofQuery = ({ columns, where, groupBy, orderBy = [] }: Select) => [
      ...columns,
      ...(where ? [where] : []),
      ...(groupBy?.kind === 'keys' && groupBy.keys !== 'ALL' ? groupBy.keys : []),
      ...orderBy.map(({ expr }) => expr),
    ];
    return new Map([
      ...indexes.map(({ name, expr }) => [name, inputs([expr])] as const),
      ...projections.map(({ name, query }) => [derivedName('PROJECTION', name), inputs(ofQuery(query))] as const),
    ]);
  });
}

export function storedColumns(schema: TableSchema): Column[] {
  const { columns } = definitionOf(schema);
  return schema.columns.filter((_, index) => isStored(present(columns[index])));
}

/** The columns, each with the default by which a part that lacks it is read. */
export function backfilledColumns(schema: TableSchema): ColumnDefinition[] {
  return definitionOf(schema).columns.map((column, index) => {
    const { backfill } = present(schema.columns[index]);
    if (typeof backfill !== 'object') return column;
    const kind = column.default?.kind ?? 'DEFAULT';
    // Without a default the kernel gives a member of a Nested the lengths of its siblings.
    if (backfill.constant === undefined && kind === 'DEFAULT') return { ...column, default: undefined };
    return { ...column, default: { kind, expr: parseExpression(backfill.constant ?? typeDefault(column)) } };
  });
}

const typeDefault = ({ type = '' }: ColumnDefinition) => printExpr(call('defaultValueOfTypeName', stringLiteral(type)));

const wrapper = (name: string, type: string) => new RegExp(`^${name}\\((.*)\\)$`, 's').exec(type)?.[1];
const enumItems = (type: string) => (/^Enum(8|16)\(/.test(type) ? type.match(/'(?:[^'\\]|\\.)*' = -?\d+/g) : null);

/** Whether the kernel can convert as it reads, with no failure and no change to a value or to its recorded range. */
export function isLossless(from: string, to: string): boolean {
  if (from === to) return true;
  const [fromPlain, toPlain] = [from, to].map((type) => wrapper('LowCardinality', type) ?? type) as [string, string];
  if (fromPlain !== from || toPlain !== to) return isLossless(fromPlain, toPlain);
  const [fromItem, toItem] = [wrapper('Array', from), wrapper('Array', to)];
  if (fromItem && toItem)
    return enumItems(fromItem) !== null && enumItems(toItem) !== null && isLossless(fromItem, toItem);
  const nullable = wrapper('Nullable', to);
  if (nullable !== undefined) return isLossless(wrapper('Nullable', from) ?? from, nullable);

  const [[, fromSign, fromBits] = [], [, toSign, toBits] = []] = [from, to].map(
    (it) => /^(U?)Int(\d+)$/.exec(it) ?? [],
  );
  if (fromBits && toBits) return Number(toBits) > Number(fromBits) && Number(toBits) <= 64 && (!!fromSign || !toSign);
  const [fromItems, toItems] = [enumItems(from), new Set(enumItems(to))];
  return fromItems?.every((item) => toItems.has(item)) ?? false;
}

/** Spells out what the part shows for a column, so that two schemas can be compared. */
function shownValue(part: Dated, schema: TableSchema, index: number): string {
  const column = present(schema.columns[index]);
  const definition = present(definitionOf(schema).columns[index]);
  if (isStored(definition) && !lacksColumn(part, column)) return `column ${column.id}`;
  if (typeof column.backfill === 'object') return column.backfill.constant ?? '';
  const expr = definition.default?.expr;
  const inputs = expr ? columnsNamed(schema, namesIn(expr)) : new Set();
  const values = schema.columns.flatMap(({ name, type }, at) =>
    inputs.has(name) && at !== index ? `${name} ${type} ${shownValue(part, schema, at)}` : [],
  );
  return `${expr && printExpr(expr)} of (${values.join()})`;
}

/** Whether a part that `before` reads must be written again for `after` to show the same rows. */
export function needsRewrite(part: Dated, before: TableSchema, after: TableSchema): boolean {
  return storedColumns(after).some((column) => {
    if (column.backfill === 'rewritten' && lacksColumn(part, column)) return true;
    const at = before.columns.findIndex(({ id }) => id === column.id);
    if (at < 0) return false;
    if (isBlank(part, column)) return false;
    if (!isLossless(present(before.columns[at]).type, column.type)) return true;
    return shownValue(part, before, at) !== shownValue(part, after, after.columns.indexOf(column));
  });
}

/** No value was ever given, so as in ClickHouse it shows the default of whatever type the column has. */
export const isBlank = (part: Dated, column: Column) =>
  lacksColumn(part, column) && typeof column.backfill === 'object' && column.backfill.constant === undefined;
