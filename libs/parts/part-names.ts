import type { Part, Table } from '#catalog';
import { memoize } from '#common';

/** A part of format 1 has no name, and gets one that no other can have. */
export const partName = ({ id, name, partitionId }: Part) =>
  name ?? `${partitionId}_0_0_${Number.parseInt(id.slice(0, 8), 16)}`;

const namesByParts = new WeakMap<readonly Part[], ReadonlyMap<string, string>>();

/** By part id. */
export function partNames({ parts }: Pick<Table, 'parts'>): ReadonlyMap<string, string> {
  return memoize(namesByParts, parts, () => new Map(parts.map((part) => [part.id, partName(part)])));
}
