/** What the rest of a statement can do to the meaning of a SELECT inside it. */
import { memoize } from '#common';
import type { Vocabulary } from '#kernel';
import { atTime, isClockCall, mapDeep, mayReadClock, visitDeep } from '#planner';
import { type CommonTable, childrenOf, type Expr, expressionsOf, type Query, type Select, type Setting } from '#sql';

export interface Surroundings {
  /** From every SETTINGS clause, since those of a set operation's member reach the others. */
  readonly settings: readonly Setting[];
  /** By name, the SELECTs whose WITH declares it. Other SELECTs may see it, in place of a column of their own. */
  readonly aliases: ReadonlyMap<string, readonly Select[]>;
  /** By name, unless one name has two meanings or any is recursive. */
  readonly commonTables: ReadonlyMap<string, CommonTable | undefined>;
  readonly readsClock: boolean;
  readonly seesStorage: boolean;
}

export function nodesOf(expr: Expr): Expr[] {
  return [expr, ...childrenOf(expr).flatMap(nodesOf)];
}

/** Those of its own clauses, without its subqueries'. */
export const ownNodesOf = (select: Select) => expressionsOf(select).flatMap(nodesOf);

/** They see where blocks end, or what lies beneath a NULL, and a step's result keeps neither. */
const storageFunctions =
  /^(assumeNotNull|block(Size|Number|SerializedSize)|rowNumberInBlock|neighbor|running\w+|lowCardinality(Indices|Keys))$/;

export function surroundingsOf(query: Query, vocabulary: Vocabulary): Surroundings {
  const settings: Setting[] = [];
  const aliases = new Map<string, Select[]>();
  const commonTables = new Map<string, CommonTable | undefined>();
  let [readsClock, seesStorage] = [false, false];
  visitDeep(query, {
    expr(expr) {
      if (expr.kind !== 'call') return;
      readsClock ||= mayReadClock(expr);
      seesStorage ||= storageFunctions.test(vocabulary.findFunction(expr.name)?.name ?? '');
    },
    select(select) {
      if (select.settings) settings.push(...select.settings);
      for (const item of select.with ?? []) {
        if (item.kind === 'commonTable') {
          commonTables.set(item.name, commonTables.has(item.name) || select.recursive ? undefined : item);
          continue;
        }
        for (const node of nodesOf(item)) if (node.kind === 'alias') memoize(aliases, node.name, () => []).push(select);
      }
    },
  });
  return { settings, aliases, commonTables, readsClock, seesStorage };
}

/** Whether it has a name that may stand for something outside it. */
export function seesOutside(select: Select, { aliases, commonTables }: Surroundings): boolean {
  if (aliases.size + commonTables.size === 0) return false;
  const isOutside = (name: string) => aliases.get(name)?.some((owner) => owner !== select) === true;
  const mayBeShadowed = [...aliases.keys()].some(isOutside);
  return ownNodesOf(select).some((node) => {
    if (node.kind === 'identifier') return node.path.some((name) => isOutside(name) || commonTables.has(name));
    if (node.kind === 'matcher') return mayBeShadowed && select.columns.includes(node);
    return (node.kind === 'call' || node.kind === 'alias') && isOutside(node.name);
  });
}

/** Whether `atOneTime` would reach every reading of the clock, and rename no column. */
export function canStopClock(query: Query): boolean {
  let isPlain = true;
  const hasClock = (expr: Expr): boolean => {
    let found = false;
    visitDeep({ kind: 'select', columns: [expr] }, { expr: (node) => (found ||= isClockCall(node)) });
    return found;
  };
  visitDeep(query, {
    expr: (expr) => (isPlain &&= isClockCall(expr) || !mayReadClock(expr)),
    select: ({ columns }) => (isPlain &&= !columns.some((column) => column.kind !== 'alias' && hasClock(column))),
  });
  return isPlain;
}

/** For the kernel alone. The engine would take such a time for a constant, and keep a column for each value of it. */
export const atOneTime = <Tree extends Query>(query: Tree, nowMs: number) =>
  mapDeep(query, { expr: (expr) => atTime(expr, nowMs) }) as Tree;
