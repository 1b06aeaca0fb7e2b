/** The columns of all sources, seen as those of one table. A column's name there starts with its source's place. */
import { present } from '#common';
import { fullTypeName, scalarType } from '#kernel';
import { columnParts, columnsOf, decline, type ResultColumn } from '#planner';
import { type Expr, identifier, mapChildren } from '#sql';
import { emptySource } from '../columns/given.ts';
import { type JoinScope, missingName, type Source } from './sources.ts';

const partsOf = (name: string) => {
  const [, place, own] = /^_t(\d+)\.(.*)$/s.exec(name) ?? decline(`${name} is no column of a joined table`);
  return { place: Number(place), name: present(own) };
};

/** From the names of a star to those of the flat table. */
export function flattened(expr: Expr): Expr {
  return expr.kind === 'identifier' && columnParts(expr)
    ? identifier(expr.path.join('.'))
    : mapChildren(expr, flattened);
}

/** The places of the sources that an expression reads, with the names of a star or of the flat table. */
export const placesIn = (expr: Expr) => [...new Set([...columnsOf(expr)].map((name) => partsOf(name).place))];

/** Maps each column of an expression, but no parameter of a lambda. */
export function mapColumns(expr: Expr, map: (column: { place: number; name: string }) => Expr): Expr {
  const names = columnsOf(expr);
  const within = (node: Expr): Expr =>
    node.kind === 'identifier' && names.has(node.path.join('.'))
      ? map(partsOf(node.path.join('.')))
      : mapChildren(node, within);
  return within(expr);
}

/** An expression over one source, with that source's own names. */
export const local = (expr: Expr) => mapColumns(expr, ({ name }) => identifier(name));

/** Those that the expressions read, with the types that the join gives them. */
export function flatColumns(exprs: readonly Expr[], sources: readonly Source[], usesNulls: boolean): ResultColumn[] {
  const names = new Set<string>();
  for (const expr of exprs) columnsOf(expr, names);
  return [...names].sort().map((name) => {
    const { place, name: own } = partsOf(name);
    if (own === missingName) return { name, type: 'UInt8' };
    const { columns, role } = present(sources[place]);
    const [column, namesake] = columns.filter((it) => it.name === own);
    if (!column || namesake) decline(`${own} is not one column of its table`);
    const type = scalarType(column.type) ?? decline(`${own} has the type ${column.type}`);
    return { name, type: usesNulls && role === 'left' ? fullTypeName({ ...type, nullable: true }) : column.type };
  });
}

/** The type of an expression after the join, or with `usesNulls` off, in its own source. */
export async function typeIn(
  expr: Expr,
  sources: readonly Source[],
  { describe, usesNulls }: Pick<JoinScope, 'describe' | 'usesNulls'>,
): Promise<string> {
  const columns = flatColumns([expr], sources, usesNulls);
  if (columns.length === 0) decline('it joins on a constant');
  if (expr.kind === 'identifier') return present(columns[0]).type;
  const header = await describe({ kind: 'select', columns: [flattened(expr)], from: { source: emptySource(columns) } });
  return present(header[0]).type;
}
