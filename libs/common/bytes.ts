import { unlessAborted } from './promises.ts';

export type Bytes = AsyncIterable<Uint8Array>;

export interface Peeked {
  /** At least the bytes asked for, unless the stream ended first. */
  readonly head: Buffer;
  readonly rest: Bytes;
  readonly ended: boolean;
}

/** Reads the start of a stream and keeps the remainder readable. */
export async function peek(stream: Bytes, bytes: number): Promise<Peeked> {
  const iterator = stream[Symbol.asyncIterator]();
  const chunks: Uint8Array[] = [];
  let ended = false;
  for (let length = 0; length < bytes && !ended; ) {
    const next = await iterator.next();
    ended = next.done === true;
    if (next.done) break;
    chunks.push(next.value);
    length += next.value.length;
  }
  return { head: Buffer.concat(chunks), rest: { [Symbol.asyncIterator]: () => iterator }, ended };
}

export async function* prepend(head: Uint8Array, rest: Bytes): Bytes {
  if (head.length > 0) yield head;
  yield* rest;
}

/** Fails when the signal aborts, even if the source has stalled. The source stays open, for its owner to close. */
export function untilAborted(stream: Bytes, signal: AbortSignal): Bytes {
  const iterator = stream[Symbol.asyncIterator]();
  return { [Symbol.asyncIterator]: () => ({ next: () => unlessAborted(iterator.next(), signal) }) };
}
