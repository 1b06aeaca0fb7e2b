/**
 * A merged part is covered at once only if all its inputs have pieces under their own names. Otherwise queries read it
 * raw, and its inputs' rollups are lost. So for a while, merges keep parts that await pieces apart from those that have them.
 */
import type { Part, Snapshot, Table } from '#catalog';
import { memoize } from '#common';
import { cubesIn } from '#cube';
import { chooseMerge } from '../../background/merge-policy.ts';
import { ageOf, settlingMs } from './rollups.ts';

const sourcesByCube = new WeakMap<Table, ReadonlySet<string>>();

/** Whether a piece of any cube names a part's id. */
export function namedIn(snapshot: Snapshot): (id: string) => boolean {
  const sourcesOf = (cube: Table) =>
    memoize(sourcesByCube, cube, () => new Set(cube.pieces?.flatMap(({ sources }) => sources)));
  return (id) => cubesIn(snapshot).some((cube) => sourcesOf(cube).has(id));
}

/** `wanted`, or if that would cost a cube its cover, another run of `parts` that does not. */
export function sparingCubes(
  wanted: Part[],
  parts: readonly Part[],
  isBusy: (part: Part) => boolean,
  { isNamed, nowMs }: { readonly isNamed: (id: string) => boolean; readonly nowMs: number },
): Part[] | undefined {
  const isCovered = ({ id, mergedFrom = [] }: Part) => isNamed(id) || mergedFrom.some(isNamed);
  const awaitsPiece = (part: Part) => !isNamed(part.id) && ageOf(part, nowMs) < settlingMs;
  if (!wanted.some(isCovered) || !wanted.some(awaitsPiece)) return wanted;
  const without = (test: (part: Part) => boolean) => {
    const left = new Set(parts.filter((part) => isBusy(part) || test(part)));
    return chooseMerge(parts, (part) => left.has(part));
  };
  return without(isCovered) ?? without(awaitsPiece);
}
