/** Turns the cuboids that were chosen for a query into the plan that reads them. */
import type { Table } from '#catalog';
import { memoize, present, rowsIn } from '#common';
import { type Choice, factOf } from '#cube';
import { localDatabase, type TableScan } from '#parts';
import {
  atTimeThroughout,
  type BoundQuery,
  findTableById,
  guardedQuery,
  mapDeep,
  visitDeep,
  withConstants,
} from '#planner';
import { type Expr, mapChildren, mapSelect, type Query, type Select, update } from '#sql';
import type { Context } from '../context.ts';
import { type Planned, planBound } from '../statements/plan.ts';

export interface Routed {
  readonly bound: BoundQuery;
  /** By the SELECT that each replaces, outer ones first. */
  readonly choices: ReadonlyMap<Select, Choice>;
  readonly swaps: ReadonlyMap<Expr, Expr>;
  /** Set if a time range was cut at this reading of the clock. */
  readonly nowMs?: number;
}

/** With no more parts than this, pruning costs more than a worker needs to skip their blocks. */
const unprunedPartsMax = 16;
/** A cuboid is sorted for its filters, so a query reads little of a smaller one. */
const sharedRowsMin = 20_000_000;

export const withSwaps = (expr: Expr, swaps: Routed['swaps']): Expr =>
  swaps.get(expr) ?? mapChildren(expr, (child) => withSwaps(child, swaps));

/** If the whole query now reads one cuboid and nothing else, which is what dashboards send. */
function soleChoiceOf({ bound, choices }: Pick<Routed, 'bound' | 'choices'>): Choice | undefined {
  const choice = choices.get(bound.query as Select);
  const isAlone =
    choice?.select.from?.source.kind === 'table' && !choice.select.joins && !choice.option.question.hasSubqueries;
  return isAlone ? choice : undefined;
}

function queryOf({ bound, choices, swaps, nowMs }: Routed): Query {
  let { query } = bound;
  for (const [original, { select }] of choices)
    query = query === original ? select : mapDeep(query, { select: (it) => (it === original ? select : it) });
  const only = soleChoiceOf({ bound, choices })?.select;
  const swapped = (condition: Expr | undefined) => condition && withSwaps(condition, swaps);
  query = only
    ? update(only, { where: swapped(only.where), having: swapped(only.having) })
    : withConstants(query, swaps);
  if (nowMs === undefined) return query;
  // A column with no alias is named after its expression, which must then stay as it is.
  const freeze = (select: Select) =>
    mapSelect(select, {
      expr: (expr) => (expr.kind !== 'alias' && select.columns.includes(expr) ? expr : atTimeThroughout(expr, nowMs)),
    });
  return mapDeep(query, { select: freeze });
}

function readsOf(query: Query, tables: readonly Table[]): BoundQuery['reads'] {
  const byDatabase = new Map(tables.map((table) => [localDatabase(table), table]));
  const reads: BoundQuery['reads'][number][] = [];
  visitDeep(query, {
    select(select) {
      const joined = (select.joins ?? []).flatMap((join) => (join.kind === 'join' ? join.table : []));
      for (const { source } of [...(select.from ? [select.from] : []), ...joined]) {
        const table = source.kind === 'table' && byDatabase.get(source.database ?? '');
        if (table) reads.push({ table, soleReader: select.joins?.length ? undefined : select });
      }
    },
  });
  return reads;
}

const wholeScans = new WeakMap<TableScan, readonly TableScan[]>();

function simplePlan(routed: Routed, query: Query, context: Context): Planned | undefined {
  const { bound } = routed;
  const choice = soleChoiceOf(routed);
  if (!choice) return undefined;
  const { table, scan } = choice.coverage;
  if (table.parts.length > unprunedPartsMax) return undefined;
  const own = { query, reads: [{ table }], lookups: bound.lookups, settings: bound.settings, hasSharedAliases: false };
  const guarded = table.schema.definition.includes('Decimal')
    ? guardedQuery(own, context.kernel.vocabulary, context.kernelSettings)
    : query;
  const tables = memoize(wholeScans, scan, () => [scan]);
  return {
    bound: own,
    fragment: { query: guarded, tables, database: context.database, settings: context.kernelSettings },
    isAboutSystem: false,
    staysWhole: rowsIn(table.parts) < sharedRowsMin,
  };
}

async function generalPlan({ bound, choices }: Routed, query: Query, context: Context): Promise<Planned> {
  const coverages = [...choices.values()].map(({ coverage }) => coverage);
  const standIns = coverages.flatMap(({ table, rest }) => (rest ? [table, rest] : [table]));
  const current = bound.reads.map(({ table }) => present(findTableById(context.snapshot, table)));
  const onRead: Context['onRead'] = (table, parts) => standIns.includes(table) || context.onRead?.(table, parts);
  const planned = await planBound(
    { ...bound, query, reads: readsOf(query, [...current, ...standIns]) },
    { ...context, onRead },
  );
  const tables = planned.fragment.tables.map((pruned) => {
    const { scan } = coverages.find(({ table }) => table.id === pruned.id) ?? {};
    return !scan ? pruned : pruned.isComplete ? scan : { ...pruned, computed: scan.computed };
  });
  return { ...planned, fragment: { ...planned.fragment, tables } };
}

export function planRouted(routed: Routed, context: Context): Planned | Promise<Planned> {
  for (const { cube, coverage, option } of routed.choices.values()) {
    context.onCuboid?.(option.match.cuboid.id);
    context.onRead?.(
      factOf(cube),
      coverage.uncovered.length > 0 ? [...coverage.table.parts, ...coverage.uncovered] : coverage.table.parts,
    );
  }
  const query = queryOf(routed);
  return simplePlan(routed, query, context) ?? generalPlan(routed, query, context);
}
