import type { Vocabulary } from '#kernel';
import type { TableScan } from '#parts';
import { columnsOf, decline, varyingColumns } from '#planner';
import { parseExpression } from '#sql';

/** Declines terms whose values must not be kept. */
export function checkSteady(
  terms: readonly { readonly sql: string }[],
  table: TableScan,
  vocabulary: Vocabulary,
): void {
  for (const name of varyingColumns(table, vocabulary)) {
    if (terms.some(({ sql }) => columnsOf(parseExpression(sql)).has(name)))
      decline(`some rows show the default of ${name}, which can differ at each read`);
  }
}
