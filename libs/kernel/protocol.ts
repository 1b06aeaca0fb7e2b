/** Messages between a role and its kernel's host process. */
import type { ReadCounts } from '#common';

export type HostRequest =
  | {
      readonly kind: 'run';
      readonly id: number;
      readonly sql: string;
      readonly database: string;
      readonly isWatched: boolean;
    }
  | { readonly kind: 'cancel'; readonly id: number };

export interface KernelResult {
  readonly bytes: Uint8Array;
  readonly rowsRead: number;
  readonly bytesRead: number;
}

export type HostReply =
  | { readonly kind: 'ready' }
  | { readonly kind: 'progress'; readonly id: number; readonly counts: ReadCounts }
  | { readonly kind: 'result'; readonly id: number; readonly result: KernelResult }
  | { readonly kind: 'error'; readonly id: number; readonly message: string };

/** Statements past this many wait for a session. */
export const sessionsMax = 128;
