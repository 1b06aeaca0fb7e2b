/**
 * The kernel can skip the granules of one side of a join by the keys that it found on the other, which makes a star
 * join that is narrowed by its dates several times as fast. ClickHouse calls that experimental, so we ask for it only
 * where a test compares it with the usual way: plain inner joins over whole parts, pruned by the primary key.
 */
import { integerLiteral, type Join, type Setting } from '#sql';
import type { QueryUses } from './query-uses.ts';
import { definitionOf, keyElements, type TableScan } from './schema.ts';

export function joinPruningSettings(scans: readonly TableScan[], uses: QueryUses): Setting[] {
  const isInner = ({ type, strictness = 'ALL' }: Join) =>
    ['INNER', 'COMMA', 'CROSS'].includes(type) && strictness === 'ALL';
  const isPlain = (scan: TableScan) => {
    const { indexes, projections, primaryKey, orderBy } = definitionOf(scan.schema);
    const isKeyedByColumns = keyElements(primaryKey ?? orderBy).every(({ kind }) => kind === 'identifier');
    const isFinal = uses.occurrencesOf(scan).some(({ table }) => table.final);
    return isKeyedByColumns && indexes.length === 0 && !projections && !scan.slices && !isFinal;
  };
  const applies = uses.joins.length > 0 && uses.joins.every(isInner) && scans.every(isPlain);
  return applies ? [{ name: 'enable_join_runtime_filters_index_analysis', value: integerLiteral(1) }] : [];
}
