import { type Bytes, prepend, QueryError } from '#common';

/** An insert's data is not kept, so another worker can take over only if the first had not read past `head`. */
export function resendable(head: Uint8Array, rest: Bytes): { read(): Bytes; rewind(): boolean } {
  let hasPassedHead = false;
  let rewinds = 0;
  async function* afterHead(rewindsAtStart: number) {
    // The reader of a failed attempt may still be running, and what it took would be missing from the next.
    if (rewindsAtStart < rewinds) throw new QueryError('ABORTED', 'The insert went to another worker');
    hasPassedHead = true;
    yield* rest;
  }
  return {
    read: () => prepend(head, afterHead(rewinds)),
    rewind() {
      rewinds++;
      return !hasPassedHead;
    },
  };
}
