import type { Part, Table } from '#catalog';
import { memoize } from '#common';

const namesByParts = new WeakMap<readonly Part[], ReadonlyMap<string, string>>();

/**
 * By part id, a name in ClickHouse's form that lasts as long as the part: its partition, the commit that added it and
 * the start of its id.
 */
export function partNames({ parts }: Pick<Table, 'parts'>): ReadonlyMap<string, string> {
  const nameOf = ({ id, partitionId, version }: Part) =>
    `${partitionId}_${version}_${version}_${Number.parseInt(id.slice(0, 7), 16)}`;
  return memoize(namesByParts, parts, () => new Map(parts.map((part) => [part.id, nameOf(part)])));
}
