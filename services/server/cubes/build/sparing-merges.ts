/**
 * A merged part is covered at once only if all its inputs have pieces under their own names. Otherwise queries read it
 * raw, and its inputs' pieces are lost, also those that are being built. So for a while, merges make way.
 */
import { type Catalog, datesFrom, type Part, type Table } from '#catalog';
import { memoize } from '#common';
import { cubesIn, tablesNamedBy } from '#cube';
import { chooseMerge } from '../../background/merge-policy.ts';
import { ripe } from './policy.ts';
import { ageOf, settlingMs } from './rollups.ts';
import { syncsOf } from './sync-claims.ts';

/** What one cube asks of its fact table's merges. */
export interface Interest {
  /** The ids that its pieces name. */
  readonly sources: ReadonlySet<string>;
  readonly syncBlocks: readonly number[];
}

const sourcesByCube = new WeakMap<Table, ReadonlySet<string>>();

export function interestsIn(fact: Table, catalog: Catalog): Interest[] {
  const snapshot = catalog.latest();
  return cubesIn(snapshot)
    .filter((cube) => tablesNamedBy(cube, snapshot)[0]?.id === fact.id)
    .map((cube) => ({
      sources: memoize(sourcesByCube, cube, () => new Set(cube.pieces?.flatMap(({ sources }) => sources))),
      syncBlocks: syncsOf(catalog, cube).map(({ block }) => block),
    }));
}

/** `wanted`, or if that would set a cube back, another run of `parts` that does not. */
export function sparingCubes(
  wanted: Part[],
  parts: readonly Part[],
  isBusy: (part: Part) => boolean,
  { interests, nowMs }: { readonly interests: readonly Interest[]; readonly nowMs: number },
): Part[] | undefined {
  if (interests.length === 0) return wanted;
  const isNamed = (id: string) => interests.some(({ sources }) => sources.has(id));
  const isCovered = ({ id, mergedFrom = [] }: Part) => isNamed(id) || mergedFrom.some(isNamed);
  const awaitsPiece = (part: Part) => !isNamed(part.id) && ageOf(part, nowMs) < settlingMs;
  // Tiny parts are merged again and again, so a sync could chase their rows for ever.
  const isBeingBuilt = (part: Part) =>
    (part.rows >= ripe.rows && awaitsPiece(part)) ||
    interests.some(({ sources, syncBlocks }) => !sources.has(part.id) && syncBlocks.some((it) => datesFrom(part, it)));
  if (!wanted.some(isBeingBuilt) && !(wanted.some(isCovered) && wanted.some(awaitsPiece))) return wanted;
  const without = (test: (part: Part) => boolean) => {
    const left = new Set(parts.filter((part) => isBusy(part) || isBeingBuilt(part) || test(part)));
    return chooseMerge(parts, (part) => left.has(part));
  };
  return without(isCovered) ?? without(awaitsPiece);
}
