/**
 * Windows, QUALIFY, LIMIT BY, WITH FILL and the like work on finished groups. A SELECT that has them becomes one over a
 * subquery that only groups, which the engine may take.
 */
import { rowsIn } from '#common';
import type { Vocabulary } from '#kernel';
import {
  callsIn,
  decline,
  distinct,
  type Fragment,
  fragmentFor,
  named,
  type Star,
  stagePrefix,
  starOver,
  substitution,
  tablesOfStar,
  unlessDeclined,
  unlessDeclinedNow,
  withoutLiterals,
} from '#planner';
import { allOf, type Expr, identifier, mapSelect, type Query, type Select } from '#sql';
import { replaceSelects } from './results.ts';
import { ownNodesOf, seesOutside, surroundingsOf } from './surroundings.ts';
import { joined, type RewriteContext, rowsMin, type TwoSteps } from './two-steps.ts';

export function worksOnGroups(query: Query): query is Select {
  if (query.kind !== 'select' || query.groupBy?.kind !== 'keys' || query.withTotals || query.with) return false;
  const { qualify, limitBy, withTies, orderBy = [] } = query;
  return (
    Boolean(query.distinct || qualify || limitBy || withTies) ||
    orderBy.some(({ collate, fill }) => collate !== undefined || fill) ||
    ownNodesOf(query).some((node) => node.kind === 'call' && node.over !== undefined)
  );
}

function inTwoSteps(select: Select, star: Star, vocabulary: Vocabulary): TwoSteps {
  const { clauses, resolver, conditions } = star;
  const { groupBy, limitBy, windows, qualify } = select;
  const isPlain = star.tables.every(({ isFinal, subquery }) => !isFinal && !subquery);
  // Such a subquery could name the tables, which get other aliases here.
  const mayBeCorrelated = conditions
    .flatMap(callsIn)
    .some(({ name, args }) => !/^(not)?in$/i.test(name) && args.some(({ kind }) => kind === 'subquery'));
  if (groupBy?.kind !== 'keys' || !isPlain || mayBeCorrelated || select.interpolate || limitBy?.by === 'ALL')
    decline('its groups cannot be made apart');

  const outer: Select = {
    ...mapSelect({ kind: 'select', columns: [], windows, qualify }, { expr: (expr) => resolver.resolve(expr) }),
    columns: clauses.columns,
    where: clauses.having,
    orderBy: clauses.orderBy.length > 0 ? clauses.orderBy : undefined,
    limitBy: limitBy && { ...limitBy, by: (limitBy.by as readonly Expr[]).map(clauses.key) },
  };
  const keys = withoutLiterals(distinct(groupBy.keys === 'ALL' ? clauses.plainColumns : groupBy.keys.map(clauses.key)));
  const aggregates = distinct(
    ownNodesOf(outer).filter(
      (it) => it.kind === 'call' && it.over === undefined && vocabulary.findFunction(it.name)?.aggregate,
    ),
  );
  if (keys.length === 0) decline('it has no key');
  const fields = [...keys, ...aggregates].map((expr, at) => [expr, `${stagePrefix}${at}`] as const);
  const rewrite = substitution(fields.map(([expr, name]) => [expr, identifier(name)]));
  const { distinct: isDistinct, limit, offset, withTies, settings } = select;
  return {
    inner: {
      kind: 'select',
      columns: fields.map(([expr, name]) => named(expr, name)),
      ...tablesOfStar(star),
      where: allOf(conditions),
      groupBy: { kind: 'keys', keys },
    },
    outer: { ...mapSelect(outer, { expr: rewrite }), distinct: isDistinct, limit, offset, withTies, settings },
  };
}

/** The same query, with each such SELECT in two steps if it can be. */
export async function withGroupsApart(fragment: Fragment, context: RewriteContext): Promise<Fragment> {
  const { query } = fragment;
  const { vocabulary } = context;
  const found: Select[] = [];
  replaceSelects(query, (select) => void (worksOnGroups(select) && found.push(select)));
  if (found.length === 0) return fragment;

  const around = surroundingsOf(query, vocabulary);
  const replacements = new Map<Select, Select | undefined>();
  for (const select of found) {
    const own = fragmentFor(select, fragment, [...fragment.settings, ...around.settings]);
    if (rowsIn(own.tables.flatMap(({ parts }) => parts)) < rowsMin || seesOutside(select, around)) continue;
    const steps = unlessDeclinedNow(() => inTwoSteps(select, starOver(select, own.tables, vocabulary), vocabulary));
    replacements.set(select, steps && (await unlessDeclined(joined(select, steps, own, context))));
  }
  return { ...fragment, query: replaceSelects(query, (select) => replacements.get(select)) };
}
