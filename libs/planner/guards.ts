/** The kernel gives wrong numbers for a few kinds of query, which are rewritten for it. The compiled engine needs none of that. */
import type { Vocabulary } from '#kernel';
import type { Query, Setting } from '#sql';
import type { BoundQuery } from './bind.ts';
import { withRowsCountedOnce } from './correlated-aggregates.ts';
import { guardDecimalSums, storedColumnsOf } from './decimal-sums.ts';

const originals = new WeakMap<Query, Query>();

/** The query that a worker is to run whole. `settings` are those from outside it. */
export function guardedQuery(
  bound: Pick<BoundQuery, 'query' | 'reads'>,
  vocabulary: Vocabulary,
  settings: readonly Setting[],
): Query {
  const summed = guardDecimalSums(bound.query, storedColumnsOf(bound), vocabulary);
  const guarded = withRowsCountedOnce({ ...bound, query: summed }, vocabulary, settings);
  if (guarded !== bound.query) originals.set(guarded, bound.query);
  return guarded;
}

/** What `guardedQuery` made the query from, if it changed anything. */
export const unguardedOf = (query: Query) => originals.get(query);
