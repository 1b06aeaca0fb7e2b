import { onceAborted } from '#common';
import { nothingRead, type QueryResult } from '#planner';

/** Reads the start of a result. A worker that fails within it can be replaced, and the client need never know. */
export async function primed(result: QueryResult, signal: AbortSignal, primedBytes = 1 << 20): Promise<QueryResult> {
  if ('statistics' in result) return result;
  const { route, body } = result;
  const held: Uint8Array[] = [];
  for (let bytes = 0; bytes <= primedBytes; ) {
    const next = await body.next();
    if (next.done) return { route, body: Buffer.concat(held), statistics: next.value };
    held.push(next.value);
    bytes += next.value.length;
  }
  const close = () => body.return(nothingRead).catch(() => undefined);
  async function* whole() {
    try {
      for (const chunk of held.splice(0)) yield chunk;
      const statistics = yield* body;
      // Closed from outside, the stream ends early and says nothing.
      signal.throwIfAborted();
      return statistics;
    } finally {
      await close();
    }
  }
  // This frees the worker even while a client that has stopped reading holds the stream still.
  onceAborted(signal, close);
  return { route, body: whole() };
}
