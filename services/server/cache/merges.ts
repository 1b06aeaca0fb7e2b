/** Whether a query could tell that parts were merged, though every row was kept. In doubt, it could. */
import type { Vocabulary } from '#kernel';
import { type BoundQuery, callsIn, findSetting, meaningfulSettingOf, visitDeep } from '#planner';
import type { Select, Setting } from '#sql';

const unorderedAggregate = /^(count|countDistinct|sum|avg|min|max|uniq|uniqExact)(If)?$/;
/** They pick a row by its place, or show what lies beneath a NULL, or which granules an index kept. */
const physicalFunctions = /^(assumeNotNull|indexHint)$/;

function picksRows({ joins = [], from }: Select): boolean {
  const picks = joins.some((join) => join.kind === 'join' && (join.strictness || join.type === 'PASTE'));
  return picks || from?.final === true || from?.sample !== undefined;
}

export function seesMerges(bound: BoundQuery, settings: readonly Setting[], vocabulary: Vocabulary): boolean {
  const { query } = bound;
  if (query.kind !== 'select' || bound.lookups.length > 0) return true;
  if (meaningfulSettingOf(bound, { settings, vocabulary })) return true;
  if (findSetting([...settings, ...bound.settings], 'max_threads') === '1') return true;
  const infoOf = ({ name }: { readonly name: string }) => vocabulary.findFunction(name);
  let sees = !query.groupBy && !query.columns.flatMap(callsIn).some((it) => infoOf(it)?.aggregate);
  visitDeep(query, {
    expr: (expr) => {
      if (expr.kind === 'identifier') sees ||= expr.path.some((name) => name.startsWith('_'));
      const info = expr.kind === 'call' ? infoOf(expr) : undefined;
      if (expr.kind === 'call' && expr.over !== undefined) sees = true;
      if (info) sees ||= info.aggregate ? !unorderedAggregate.test(info.name) : physicalFunctions.test(info.name);
    },
    table: ({ final }) => {
      sees ||= final === true;
    },
    select: (select) => {
      sees ||= picksRows(select) || (!select.groupBy && Boolean(select.limit || select.limitBy || select.offset));
    },
  });
  return sees;
}
