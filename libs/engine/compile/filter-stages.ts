/**
 * Cuts a filter into stages. After each, the vectors in which no row passed are dropped, so that later stages and the
 * operators read less. The shares of rows that pass are guesses: a wrong one costs a little time, and nothing else.
 */
import { bytesOf } from '../columns/storage.ts';
import { type Builder, laneOf, type Node } from './ir.ts';

/** A stage ends once so few rows pass that the next, by what it costs, gains from the vectors dropped. */
const shareToEnd = { beforePlain: 0.02, beforeLookup: 0.25, beforeVectors: 0.1, beforeRows: 0.03 };
/** Values are computed for each row where no more than this share passes. */
const fewShare = 0.125;
/** As bytes read. */
const lookupCost = 8;
const lookupShare = 0.2;

interface Condition {
  readonly masks: readonly Node[];
  readonly share: number;
  readonly cost: number;
  readonly looksUp: boolean;
}

export interface FilterStages {
  readonly stages: readonly (readonly Node[])[];
  /** These are computed along with the operators' values. */
  readonly rest: readonly Node[];
  /** These are computed for each row that passed the others. */
  readonly perRow: readonly Node[];
  /** Whether the operators' values should be too. */
  readonly areRowsFew: boolean;
}

/** What the operators need of the rows that pass: only their number, vectors of values, or only each row's. */
export type Need = 'count' | 'vectors' | 'rows';

const conjunctsOf = (mask: Node): Node[] => (mask.op === 'and' ? mask.args.flatMap(conjunctsOf) : [mask]);
const isInequality = ({ op, args }: Node) => op === 'not' && args.flatMap(conjunctsOf).some((it) => it.op === 'equals');

/** The inputs and lookups beneath them. */
export function readsOf(roots: readonly Node[]): Node[] {
  const nodes = new Set(roots);
  for (const node of nodes) for (const argument of node.args) nodes.add(argument);
  return [...nodes].filter(({ op }) => op === 'input' || op === 'lookup');
}

/** The conjuncts of a filter that look values up, and the others. Undefined unless it has both. */
export function splitByLookups(ir: Builder, filter: Node): Record<'lookups' | 'plain', Node> | undefined {
  const conjuncts = conjunctsOf(filter);
  const lookups = conjuncts.filter((mask) => readsOf([mask]).some(({ op }) => op === 'lookup'));
  const plain = conjuncts.filter((mask) => !lookups.includes(mask));
  if (lookups.length === 0 || readsOf(plain).length === 0) return undefined;
  return { lookups: ir.and(...lookups), plain: ir.and(...plain) };
}

function shareOf(mask: Node): number {
  const shares = () => mask.args.filter(({ op }) => op !== 'parameter').map(shareOf);
  const product = (factors: number[]) => factors.reduce((all, factor) => all * factor, 1);
  switch (mask.op) {
    case 'always':
    case 'parameter':
      return 1;
    case 'and':
      return product(shares());
    case 'or':
      return 1 - product(shares().map((share) => 1 - share));
    case 'not':
      return 1 - product(shares());
    case 'equals':
      return Math.max(0.01, 1 / Math.max(2, ...mask.args.map(({ min, max }) => Number(max - min) + 1)));
    default:
      return mask.op === 'member' || mask.args.some(({ op }) => op === 'lookup') ? lookupShare : 0.5;
  }
}

/** Conjuncts over the same columns stay together. The cheapest for what they drop come first. */
function conditionsOf(filter: Node): Condition[] {
  const byReads = new Map<string, Condition>();
  for (const mask of conjunctsOf(filter)) {
    const reads = readsOf([mask]);
    const key = `${reads.map(({ id }) => id).sort()}`;
    const { masks = [], share = 1 } = byReads.get(key) ?? {};
    const cost = reads.reduce((sum, node) => sum + (node.op === 'lookup' ? lookupCost : bytesOf(laneOf(node))), 0);
    byReads.set(key, {
      masks: [...masks, mask],
      share: share * shareOf(mask),
      cost,
      looksUp: reads.some(({ op }) => op === 'lookup'),
    });
  }
  const rankOf = ({ share, cost }: Condition) => (1 + cost) / (1.001 - share);
  return [...byReads.values()].sort((a, b) => rankOf(a) - rankOf(b));
}

export function stagesOf(filter: Node, need: Need): FilterStages {
  const stages: Node[][] = [];
  const perRow: Node[] = [];
  let open: Node[] = [];
  let share = 1;
  const endIfBelow = (shareMax: number) => {
    if (open.length === 0 || share > shareMax) return;
    stages.push(open);
    open = [];
  };
  for (const condition of conditionsOf(filter)) {
    // A vector looks up all its rows, one by one.
    if (condition.looksUp && need === 'rows' && share <= shareToEnd.beforeLookup) {
      perRow.push(...condition.masks);
      continue;
    }
    if (condition.cost > 0) endIfBelow(condition.looksUp ? shareToEnd.beforeLookup : shareToEnd.beforePlain);
    open.push(...condition.masks);
    share *= condition.share;
  }
  // An inequality often rules out the default value, which most rows have.
  if (need === 'rows' && open.some(isInequality)) endIfBelow(1);
  if (need !== 'count') endIfBelow(need === 'rows' ? shareToEnd.beforeRows : shareToEnd.beforeVectors);
  return { stages, rest: open, perRow, areRowsFew: need === 'rows' && (share <= fewShare || perRow.length > 0) };
}
