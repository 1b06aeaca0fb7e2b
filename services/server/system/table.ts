/** How a system table is defined. */
import type { InlineValue, ResultColumn } from '#planner';
import { inlineTable } from '#planner';
import { call, type Expr, identifier, quoteIdentifier, type TableExpr } from '#sql';
import type { Context } from '../context.ts';
import type { Relation } from './relations.ts';

export type TextTest = (text: string) => boolean;

/** What one query needs of a system table. */
export interface Reading {
  readonly context: Context;
  /** Whether the query may read a column. An alias of another column is not part of `*`. */
  needs(column: string, isAlias: boolean): boolean;
  /** The query drops every row whose value in this column fails the test. */
  keeps(column: string): TextTest | undefined;
  /** The tables of the system databases. */
  systemRelations(): Promise<readonly Relation[]>;
}

export interface SystemTable {
  /** Absent if they are those of the kernel's table of the same name. */
  readonly columns?: readonly (ResultColumn & { readonly isAlias: boolean })[];
  read(reading: Reading): Promise<TableExpr['source']>;
}

type Getter<Row> = (row: Row) => InlineValue;

/** The kernel makes the column by calling `via` on values of the type `from`. */
interface Computed<Row> {
  readonly from: string;
  readonly via: string;
  readonly get: Getter<Row>;
}

/** By name and type, as in `'rows UInt64'`. A string makes the column an alias of the one that it names. */
export type Columns<Row> = Readonly<Record<string, Getter<Row> | Computed<Row> | string>>;

/** For a figure that ClickHouse measures and we do not. */
export const unknown = () => undefined;
export const seconds = (timeMs: number | undefined) => (timeMs === undefined ? undefined : Math.floor(timeMs / 1000));

export function systemTable<Row>(
  rowsOf: (reading: Reading) => readonly Row[] | Promise<readonly Row[]>,
  definitions: Columns<Row>,
): SystemTable {
  const entries = Object.entries(definitions);
  const columns = entries.map(([heading, given]) => {
    const [name = '', type = ''] = heading.split(/ (.*)/s);
    const source = typeof given === 'string' ? entries.find(([other]) => other.startsWith(`${given} `))?.[1] : given;
    const made = typeof source === 'object' ? source : { from: type, via: undefined, get: source as Getter<Row> };
    return { name, type, isAlias: typeof given === 'string', ...made };
  });

  async function read(reading: Reading): Promise<TableExpr['source']> {
    let rows = await rowsOf(reading);
    for (const { name, type, via, get } of columns) {
      const kept = type === 'String' && !via && reading.keeps(name);
      if (kept) rows = rows.filter((row) => kept(get(row) as string));
    }
    const needed = columns.filter(({ name, isAlias }) => reading.needs(name, isAlias));
    const built = needed.length > 0 ? needed : columns.slice(0, 1);
    const source = inlineTable(
      built.map(({ name, from }) => `${quoteIdentifier(name)} ${from}`).join(', '),
      rows.map((row) => built.map(({ get }) => get(row))),
    );
    if (!built.some(({ via }) => via)) return source;
    const list = built.map(({ name, via }): Expr => {
      return via ? { kind: 'alias', name, expr: call(via, identifier(name)) } : identifier(name);
    });
    return { kind: 'subquery', query: { kind: 'select', columns: list, from: { source } } };
  }

  return { columns, read };
}

/** For something that Cubehouse never has any of. */
export function emptyTable(structure: string): SystemTable {
  const headings = structure.trim().split(/,\s+(?![^(]*\))/);
  return systemTable(() => [], Object.fromEntries(headings.map((heading) => [heading, unknown])));
}
