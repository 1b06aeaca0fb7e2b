/** First-stage results, each over some parts of the table that a query shares out. */
import type { Part } from '#catalog';
import { memoize, present, rowsIn } from '#common';
import { coverOf, ownersOf } from '#cube';
import type { Route } from '#planner';
import { routeOf } from '../compute/second-stage.ts';

export interface Summary {
  /** Ids of parts. */
  readonly sources: readonly string[];
  /** Of those parts. */
  readonly rows: number;
  readonly route: Route;
  /** Each has a row for each of its groups. Folding swaps several for one that means the same. */
  chunks: readonly Uint8Array[];
}

/** A table is summed up in about this many pieces, so that a delete costs only some of them. */
export const summariesWanted = 8;

export const bytesIn = (summaries: readonly Summary[]) =>
  summaries.flatMap(({ chunks }) => chunks).reduce((sum, { length }) => sum + length, 0);

/** Small parts are merged soonest, and a merge with a part that was never read costs the summaries that it touches. */
const sizeClassOf = (rows: number) => Math.floor(Math.log2(Math.max(rows, 256)) / 4);

/** A large item stands alone. Small ones are gathered with those of their size, up to `rowsMin`. Largest first. */
export function inBatches<Item extends { readonly rows: number }>(items: readonly Item[], rowsMin: number): Item[][] {
  const batches: { rows: number; readonly items: Item[] }[] = [];
  const open = new Map<number, (typeof batches)[number]>();
  for (const item of items) {
    const size = item.rows < rowsMin ? sizeClassOf(item.rows) : Number.POSITIVE_INFINITY;
    const batch = memoize(open, size, () => ({ rows: 0, items: [] }));
    if (batch.items.push(item) === 1) batches.push(batch);
    batch.rows += item.rows;
    if (batch.rows >= rowsMin) open.delete(size);
  }
  return batches.sort((a, b) => b.rows - a.rows).map((batch) => batch.items);
}

export function combined(summaries: readonly Summary[]): Summary {
  if (summaries.length === 1) return present(summaries[0]);
  return {
    sources: [...new Set(summaries.flatMap(({ sources }) => sources))],
    rows: rowsIn(summaries),
    route: routeOf(summaries),
    chunks: summaries.flatMap(({ chunks }) => chunks),
  };
}

/**
 * The summaries that still stand for some of `parts`, and the parts that are left. Those whose parts were merged come
 * back as one that names the merged part, since that part's own merge will not name its inputs.
 */
export function stillValid(
  parts: readonly Part[],
  summaries: readonly Summary[],
  prunedIds: ReadonlySet<string>,
): { readonly valid: Summary[]; readonly uncovered: readonly Part[] } {
  // A part that was pruned had nothing to add.
  const blanks = parts
    .flatMap(({ mergedFrom = [] }) => mergedFrom.filter((id) => prunedIds.has(id)))
    .map((id): Summary => ({ sources: [id], rows: 0, route: 'kernel', chunks: [] }));
  const owners = ownersOf(parts);
  const { pieces, uncovered } = coverOf(parts, [...summaries, ...blanks], owners);
  const groups = new Map<Part, { readonly parts: Set<Part>; readonly members: Summary[] }>();
  for (const piece of pieces) {
    const own = piece.sources.map((id) => present(owners.get(id)));
    const touched = [...new Set(own.flatMap((part) => groups.get(part) ?? []))];
    const group = {
      parts: new Set([...own, ...touched.flatMap((it) => [...it.parts])]),
      members: [...touched.flatMap((it) => it.members), piece],
    };
    for (const part of group.parts) groups.set(part, group);
  }
  const valid = [...new Set(parts.flatMap((part) => groups.get(part) ?? []))].map(({ parts: own, members }) => {
    const summary = combined(members);
    if (summary.sources.every((id) => owners.get(id)?.id === id)) return summary;
    return { ...summary, sources: [...own].map(({ id }) => id), rows: rowsIn([...own]) };
  });
  return { valid, uncovered };
}
