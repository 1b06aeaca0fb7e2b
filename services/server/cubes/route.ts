import type { QueryResult } from '#planner';
import type { Query } from '#sql';
import type { Context } from '../context.ts';

/** Undefined if no cube can answer. */
export async function fromCubes(_query: Query, _context: Context): Promise<QueryResult | undefined> {
  return undefined;
}
