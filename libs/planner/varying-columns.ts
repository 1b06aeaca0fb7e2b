/** A part that lacks a column, as after its TTL, shows the default anew at each read. An ALIAS always does. */
import type { Table } from '#catalog';
import { memoize } from '#common';
import type { Vocabulary } from '#kernel';
import { columnsNamed, definitionOf, lacksColumn, namesIn } from '#parts';
import { childrenOf, type Expr } from '#sql';
import { mayReadClock } from './clock.ts';
import { isPure } from './resolve.ts';

type Stored = Pick<Table, 'schema' | 'parts'>;

const known = new WeakMap<Stored, ReadonlySet<string>>();

function find({ schema, parts }: Stored, vocabulary: Vocabulary): Set<string> {
  const columnNamed = (name: string) => schema.columns.find((column) => column.name === name);
  const isLacking = (name: string) => {
    const column = columnNamed(name);
    return column && typeof column.backfill !== 'object' && parts.some((part) => lacksColumn(part, column));
  };
  const namesClock = (expr: Expr): boolean =>
    expr.kind === 'identifier'
      ? mayReadClock(expr) && !columnNamed(expr.path.join('.'))
      : childrenOf(expr).some(namesClock);
  const computed = definitionOf(schema).columns.flatMap(({ name, default: origin }) =>
    origin?.expr && (origin.kind === 'ALIAS' || isLacking(name)) ? { name, expr: origin.expr } : [],
  );
  const varying = new Set(
    computed.flatMap(({ name, expr }) => (isPure(expr, vocabulary) && !namesClock(expr) ? [] : name)),
  );
  for (const input of varying)
    for (const { name, expr } of computed) if (columnsNamed(schema, namesIn(expr)).has(input)) varying.add(name);
  return varying;
}

/** The columns whose values in these parts can differ from one read to the next, so that nothing may keep them. */
export const varyingColumns = (table: Stored, vocabulary: Vocabulary) =>
  memoize(known, table, () => find(table, vocabulary));
