/** No piece can stand for a default that is shown anew at each read. */
import { present } from '#common';
import type { Vocabulary } from '#kernel';
import { columnParts, decline, varyingColumns } from '#planner';
import { type CubeModel, columnsIn } from '../model.ts';

export function checkDefaults({ tables, filter, dimensions, aggregates }: CubeModel, vocabulary: Vocabulary): void {
  const varying = tables.map(({ table }) => varyingColumns(table, vocabulary));
  if (varying.every(({ size }) => size === 0)) return;
  const exprs = [...filter, ...tables.flatMap(({ on }) => on), ...dimensions.map(({ expr }) => expr), ...aggregates];
  for (const { place, name } of exprs.flatMap(columnsIn).map((it) => present(columnParts(it))))
    if (varying[place]?.has(name)) decline(`some rows show the default of ${name}, which can differ at each read`);
}
