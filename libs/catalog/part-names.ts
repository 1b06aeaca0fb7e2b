/** ClickHouse's names for parts: partition, first and last block, level, and the last mutation if there was one. */
import type { NewPart, Part } from './model.ts';

const numbersOf = ({ name }: Part) => name?.split('_').slice(1).map(Number);

/** Whether it has rows that its table had when `lastBlock` was this, and that no mutation has written since. */
export function datesFrom(part: Part, lastBlock: number): boolean {
  const [first = 0, , , mutation = 0] = numbersOf(part) ?? [];
  return first <= lastBlock && mutation <= lastBlock;
}

/** `mutation` is the number of the one that replaces the input. Otherwise the inputs, if any, were merged. */
export function nameParts(
  inputs: readonly Part[],
  outputs: readonly NewPart[],
  mutation: number | undefined,
  nextBlock: () => number,
): string[] {
  const numbers = inputs.map(numbersOf);
  const all = (at: number) => numbers.map((each) => each?.[at] ?? 0);
  const max = (at: number) => all(at).reduce((a, b) => Math.max(a, b));
  return outputs.map(({ partitionId, isFolded }, index) => {
    if (index > 0 || inputs.length === 0 || numbers.includes(undefined)) {
      const block = nextBlock();
      return `${partitionId}_${block}_${block}_${isFolded ? 1 : 0}`;
    }
    const first = all(0).reduce((a, b) => Math.min(a, b));
    const last = mutation ?? max(3);
    return [partitionId, first, max(1), max(2) + (mutation ? 0 : 1), ...(last ? [last] : [])].join('_');
  });
}
