import pLimit from 'p-limit';

/** Callers share a read only until it is sent: an earlier one could miss a write that they know of. */
export function sharedRead<T>(read: () => Promise<T>): () => Promise<T> {
  const inTurn = pLimit(1);
  let unsent: Promise<T> | undefined;
  return () => {
    unsent ??= inTurn(() => {
      unsent = undefined;
      return read();
    });
    return unsent;
  };
}
