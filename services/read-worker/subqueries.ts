/** The subqueries of a join run as queries of their own, on whichever engine takes them. */
import { QueryError } from '#common';
import { type RunSubquery, TooManyValues } from '#engine';
import { decline, type Fragment, fragmentFor, nothingRead, type QueryResult } from '#planner';

/** A guess, by which a stream is cut off before it is decoded. */
const bytesPerValue = 8;

async function whole(result: QueryResult, bytesMax: number): ReturnType<RunSubquery> {
  if ('statistics' in result) return result;
  const chunks: Uint8Array[] = [];
  for (let bytes = 0; bytes <= bytesMax; ) {
    const next = await result.body.next();
    if (next.done) return { body: Buffer.concat(chunks), statistics: next.value };
    chunks.push(next.value);
    bytes += next.value.length;
  }
  await result.body.return(nothingRead);
  throw new TooManyValues('the result of a subquery is large');
}

/** Whether the query as written should decide, and word the error. */
export const isRefusal = (error: unknown) =>
  error instanceof QueryError && error.isCallersFault && !/TIMEOUT|LIMIT|CANCEL/.test(error.codeName);

export function subqueryRunner(
  outer: Fragment,
  select: (fragment: Fragment, valuesMax: number) => Promise<QueryResult>,
): RunSubquery {
  return async (query, valuesMax) => {
    try {
      const result = await select(fragmentFor(query, outer), valuesMax);
      return await whole(result, bytesPerValue * valuesMax);
    } catch (error) {
      if (isRefusal(error)) decline('a subquery fails');
      throw error;
    }
  };
}
