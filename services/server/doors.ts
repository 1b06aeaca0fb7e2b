/** What the HTTP door and the TCP door both do. */
import { randomUUID } from 'node:crypto';
import { QueryError } from '#common';
import { nothingRead, type QueryResult, type ReadStatistics } from '#planner';

export const clientGone = new QueryError('QUERY_WAS_CANCELLED', 'The client closed the connection');
/** A client that has stopped reading or sending holds a place in a queue, so it is not waited for without end. */
export const stallMsMax = 300_000;
export const displayName = 'cubehouse';

const queryIdLengthMax = 256;
const messageCharsMax = 8000;

export const queryIdFrom = (given = '') => given.replace(/[^ -~]/g, '?').slice(0, queryIdLengthMax) || randomUUID();

/** The kernel quotes a query in its errors, with any external data, and clients read only so much of a late error. */
export function messageOf({ message, codeName }: QueryError): string {
  const half = messageCharsMax / 2;
  const shown = message.length > messageCharsMax ? `${message.slice(0, half)} ... ${message.slice(-half)}` : message;
  return `${shown.replace(/\.$/, '')}. (${codeName})`;
}

/** Hands a result's bytes to `use`, which reads them to their end or throws. The result is closed either way. */
export async function consume(
  result: QueryResult,
  use: (body: AsyncIterable<Uint8Array>) => Promise<void>,
): Promise<ReadStatistics> {
  let statistics = nothingRead;
  async function* body() {
    if (!('statistics' in result)) statistics = yield* result.body;
    else {
      statistics = result.statistics;
      yield result.body;
    }
  }
  try {
    await use(body());
    return statistics;
  } finally {
    if (!('statistics' in result)) await result.body.return(nothingRead);
  }
}
