/** A part that lacks a column, as after its TTL, shows the default anew at each read. No piece can stand for that. */
import type { Table } from '#catalog';
import { memoize, present } from '#common';
import type { Vocabulary } from '#kernel';
import { columnsNamed, definitionOf, lacksColumn, namesIn } from '#parts';
import { columnParts, decline, isPure } from '#planner';
import { type CubeModel, columnsIn } from '../model.ts';

const varyingByTable = new WeakMap<Table, ReadonlySet<string>>();

function varyingColumns({ schema, parts }: Table, vocabulary: Vocabulary): Set<string> {
  const computed = definitionOf(schema).columns.flatMap(({ name, default: origin }, index) => {
    const column = present(schema.columns[index]);
    const isLacking = () => typeof column.backfill !== 'object' && parts.some((part) => lacksColumn(part, column));
    return origin?.expr && (origin.kind === 'ALIAS' || isLacking()) ? { name, expr: origin.expr } : [];
  });
  const varying = new Set(computed.flatMap(({ name, expr }) => (isPure(expr, vocabulary) ? [] : name)));
  for (const input of varying)
    for (const { name, expr } of computed) if (columnsNamed(schema, namesIn(expr)).has(input)) varying.add(name);
  return varying;
}

export function checkDefaults({ tables, filter, dimensions, aggregates }: CubeModel, vocabulary: Vocabulary): void {
  const varying = tables.map(({ table }) => memoize(varyingByTable, table, () => varyingColumns(table, vocabulary)));
  if (varying.every(({ size }) => size === 0)) return;
  const exprs = [...filter, ...tables.flatMap(({ on }) => on), ...dimensions.map(({ expr }) => expr), ...aggregates];
  for (const { place, name } of exprs.flatMap(columnsIn).map((it) => present(columnParts(it))))
    if (varying[place]?.has(name)) decline(`some rows show the default of ${name}, which can differ at each read`);
}
