import pLimit from 'p-limit';
import { pause } from './repeat.ts';

/** A read costs as much as several small queries. After one that this many shared, the next waits for company. */
const crowd = 4;
const gatherMs = 1;

/** Callers share a read only until it is sent: an earlier one could miss a write that they know of. */
export function sharedRead<T>(read: () => Promise<T>): () => Promise<T> {
  const inTurn = pLimit(1);
  let unsent: Promise<T> | undefined;
  let callers = 0;
  let wasCrowded = false;
  return () => {
    callers++;
    unsent ??= inTurn(async () => {
      if (wasCrowded) await pause(gatherMs);
      wasCrowded = callers >= crowd;
      callers = 0;
      unsent = undefined;
      return read();
    });
    return unsent;
  };
}
