/** What the compiler does with dictionary codes. */
import { present } from '#common';
import { scalarType } from '#kernel';
import type { Dictionary } from '../columns/dictionary.ts';
import type { Node } from './ir.ts';
import type { Lowering } from './lower.ts';

const codeType = present(scalarType('UInt32'));

/** Integers that sort as their strings do. */
export interface Ranked {
  readonly node: Node;
  stringAt(rank: number): string;
}

export function inByteOrder(lowering: Lowering, codes: Node, dictionary: Dictionary): Ranked {
  const { id, size } = dictionary;
  if (size === 0) return { node: codes, stringAt: () => '' };
  const lease = lowering.lease();
  const byRank = dictionary.sortedCodes();
  // Many small dictionaries last for one query, and their ranks cost nothing to write again.
  const series = size < 1000 ? lease.privateSeries(codeType) : lease.series(`ranks ${id}`, codeType);
  const build = () => {
    const values = new Uint32Array(size);
    for (const [rank, code] of byRank.entries()) values[code] = rank;
    return lease.add(series, `${size}`, { values });
  };
  const piece = lease.find(series, `${size}`) ?? build();
  return { node: lowering.lookedUp(codes, piece.values), stringAt: (rank) => dictionary.at(byRank[rank] as number) };
}
