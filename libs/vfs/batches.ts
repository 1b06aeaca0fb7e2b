import type { ObjectBody } from './object-store.ts';

export interface Batch {
  readonly chunks: Uint8Array[];
  bytes: number;
}

/** Regroups a body, without copying, into batches of `batchBytes` and a last one that is shorter, maybe empty. */
export async function* batchesOf(body: ObjectBody, batchBytes: number, signal?: AbortSignal): AsyncGenerator<Batch> {
  let batch: Batch = { chunks: [], bytes: 0 };
  for await (let chunk of body instanceof Uint8Array ? [body] : body) {
    while (chunk.length > 0) {
      signal?.throwIfAborted();
      const head = chunk.subarray(0, batchBytes - batch.bytes);
      chunk = chunk.subarray(head.length);
      batch.chunks.push(head);
      batch.bytes += head.length;
      if (batch.bytes === batchBytes) {
        yield batch;
        batch = { chunks: [], bytes: 0 };
      }
    }
  }
  signal?.throwIfAborted();
  yield batch;
}
