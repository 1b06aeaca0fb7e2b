/** What the compiler does with dictionary codes. */
import { type Dictionary, ListedDictionary } from '../columns/dictionary.ts';
import type { Node } from './ir.ts';
import type { Lowering } from './lower.ts';

/** Integers that sort as their strings do. */
export interface Ranked {
  readonly node: Node;
  stringAt(rank: number): string;
  codesOf(ranks: Node): Node;
}

export function inByteOrder(lowering: Lowering, codes: Node, dictionary: Dictionary): Ranked {
  if (dictionary.size <= 1 || (dictionary instanceof ListedDictionary && dictionary.isSorted))
    return { node: codes, stringAt: (code) => dictionary.at(code), codesOf: (ranks) => ranks };
  const { values, order } = lowering.parameters.entryTable(dictionary, { kind: 'rank' });
  return {
    node: lowering.lookedUp(codes, values),
    stringAt: (rank) => dictionary.at(order.valueAt(rank)),
    codesOf: (ranks) => lowering.lookedUp(ranks, order),
  };
}
