import { memoize } from './memo.ts';

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) memoize(groups, keyOf(item), () => []).push(item);
  return groups;
}
