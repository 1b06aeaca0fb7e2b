/**
 * A tree over a table's parts in commit order, in which each node knows the ranges of all the parts beneath it.
 * Data mostly arrives in the order of its time or key, so a selective query visits few nodes.
 */
import type { Part } from '#catalog';
import { memoize, present } from '#common';
import type { RangeTerm } from '#parts';
import { type Bound, canBeTrue, type Outcomes } from './outcomes.ts';

export interface Range {
  readonly bounds?: readonly [min: Bound, max: Bound];
  readonly hasNull?: boolean;
  readonly hasNaN?: boolean;
}

/** Undefined where nothing is known. */
export type Ranges = (term: RangeTerm) => Range | undefined;

interface Node {
  readonly ranges: Ranges;
  readonly children?: readonly Node[];
  /** Of a leaf. */
  readonly parts?: readonly Part[];
}

const fanOut = 16;
const roots = new WeakMap<readonly Part[], Node>();
/** The last that was built, by the table's first part. */
const trees = new WeakMap<Part, { parts: readonly Part[]; leafEnds: number[]; levels: Node[][] }>();
/** By their first part. Most leaves outlive a commit, and keep the ranges that they have worked out. */
const leaves = new WeakMap<Part, Node>();

function rangesOf(part: Part): Ranges {
  return ({ id, type }) => {
    const range = part.ranges[id];
    const parse = type.family === 'string' ? String : type.family === 'float' ? Number : BigInt;
    return range && { ...range, bounds: range.bounds && [parse(range.bounds[0]), parse(range.bounds[1])] };
  };
}

function union(a: Range | undefined, b: Range | undefined): Range | undefined {
  if (!a || !b) return undefined;
  const [x, y] = [a.bounds ?? b.bounds, b.bounds ?? a.bounds];
  const bounds = x && y && ([x[0] < y[0] ? x[0] : y[0], x[1] > y[1] ? x[1] : y[1]] as const);
  return { bounds, hasNull: a.hasNull || b.hasNull, hasNaN: a.hasNaN || b.hasNaN };
}

function summary(members: () => readonly Ranges[]): Ranges {
  const known = new Map<string, { range?: Range }>();
  return (term) =>
    memoize(known, term.id, () => ({
      range: members()
        .map((ranges) => ranges(term))
        .reduce(union, {}),
    })).range;
}

function leafOf(parts: readonly Part[]): Node {
  const first = present(parts[0]);
  const earlier = leaves.get(first);
  if (earlier?.parts?.length === parts.length && earlier.parts.every((part, index) => part === parts[index]))
    return earlier;
  const leaf = { parts, ranges: summary(() => parts.map(rangesOf)) };
  leaves.set(first, leaf);
  return leaf;
}

/** Starts from the last tree of the same table. Commits mostly touch its end, so all before that stands. */
function build(parts: readonly Part[]): Node {
  const earlier = parts[0] && trees.get(parts[0]);
  let unchanged = 0;
  while (earlier && unchanged < parts.length && earlier.parts[unchanged] === parts[unchanged]) unchanged++;
  // Not the leaf that ends there, which may have been cut short by the end of the table.
  let kept = (earlier?.leafEnds.findLastIndex((end) => end < unchanged) ?? -1) + 1;
  const leafEnds = earlier?.leafEnds.slice(0, kept) ?? [];
  let level = earlier?.levels[0]?.slice(0, kept) ?? [];
  for (let start = leafEnds.at(-1) ?? 0, end = start + 1; end <= parts.length; end++) {
    // Leaves end at random ids and not at fixed positions, so that a merge does not shift them all.
    const isBoundary = parts[end - 1]?.id.endsWith('0') || end - start === 4 * fanOut;
    if (!isBoundary && end < parts.length) continue;
    level.push(leafOf(parts.slice(start, end)));
    leafEnds.push(end);
    start = end;
  }
  const levels = [level];
  do {
    const below = level;
    kept = Math.floor(kept / fanOut);
    level = earlier?.levels[levels.length]?.slice(0, kept) ?? [];
    while (level.length < Math.max(1, below.length / fanOut)) {
      const children = below.slice(level.length * fanOut, (level.length + 1) * fanOut);
      level.push({ children, ranges: summary(() => children.map((child) => child.ranges)) });
    }
    levels.push(level);
  } while (level.length > 1);
  if (parts[0]) trees.set(parts[0], { parts, leafEnds, levels });
  return present(level[0]);
}

/** The parts, in order, for which `test` can be true. */
export function selectParts(parts: readonly Part[], test: (ranges: Ranges) => Outcomes): Part[] {
  const selected: Part[] = [];
  const visit = (node: Node) => {
    if (!(test(node.ranges) & canBeTrue)) return;
    node.children?.forEach(visit);
    for (const part of node.parts ?? []) if (test(rangesOf(part)) & canBeTrue) selected.push(part);
  };
  visit(memoize(roots, parts, () => build(parts)));
  return selected;
}
