/** First-stage results, each over some parts of the table that a query shares out. */
import type { Part } from '#catalog';
import { present } from '#common';
import { coverOf, ownersOf } from '#cube';
import type { Route } from '#planner';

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

export const rowsIn = (items: readonly { readonly rows: number }[]) => items.reduce((sum, { rows }) => sum + rows, 0);

export const bytesIn = (summaries: readonly Summary[]) =>
  summaries.flatMap(({ chunks }) => chunks).reduce((sum, { length }) => sum + length, 0);

/** A large item stands alone. Small ones are gathered, so that all batches but one have `rowsMin`. */
export function inBatches<Item extends { readonly rows: number }>(items: readonly Item[], rowsMin: number): Item[][] {
  const batches: Item[][] = [];
  let open: Item[] = [];
  let openRows = rowsMin;
  for (const item of items) {
    if (item.rows >= rowsMin) {
      batches.push([item]);
      continue;
    }
    if (openRows >= rowsMin) {
      [open, openRows] = [[], 0];
      batches.push(open);
    }
    open.push(item);
    openRows += item.rows;
  }
  return batches;
}

export const routeOf = (results: readonly { readonly route: Route }[]): Route =>
  results.some(({ route }) => route === 'compiled') ? 'compiled' : 'kernel';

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
  const { pieces, uncovered } = coverOf(parts, [...summaries, ...blanks]);
  const owners = ownersOf(parts);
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
