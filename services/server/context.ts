import type { Catalog, Change, NewPart, Snapshot } from '#catalog';
import { QueryError } from '#common';
import type { Kernel } from '#kernel';
import type { Constants, Namespace, QueryResult, ReadWorker, WriteWorker } from '#planner';
import type { Setting } from '#sql';
import type { ObjectStore } from '#vfs';

/** What a server works with. */
export interface Services {
  readonly catalog: Catalog;
  readonly store: ObjectStore;
  readonly kernel: Kernel;
  readonly readWorker: ReadWorker;
  readonly writeWorker: WriteWorker;
}

/** One statement's view of the world. */
export interface Context extends Services, Namespace {
  readonly constants: Constants;
  /** All that apply to the statement, ours too, with later ones winning. */
  readonly settings: readonly Setting[];
  /** Those of them that the kernel sees. */
  readonly kernelSettings: readonly Setting[];
  /** The output format's canonical name. */
  readonly format: string;
  readonly signal: AbortSignal;
}

export type Outcome =
  | { readonly kind: 'rows'; readonly result: QueryResult }
  | { readonly kind: 'done'; readonly written?: readonly NewPart[] };

export const done: Outcome = { kind: 'done' };

const attemptsMax = 20;

/**
 * Commits what `decide` makes of the latest snapshot, and asks it again after a conflict. It throws when the
 * statement can no longer succeed. `uploaded` parts are deleted unless they were, or may have been, committed.
 */
export async function commit(
  { catalog, store, snapshot: first, signal }: Context,
  decide: (snapshot: Snapshot) => readonly Change[],
  uploaded: readonly NewPart[] = [],
): Promise<void> {
  let mayBeReferenced = false;
  try {
    for (let attempt = 0; attempt < attemptsMax; attempt++) {
      const changes = decide(attempt === 0 ? first : await catalog.snapshot());
      if (changes.length === 0) return;
      signal.throwIfAborted();
      const outcome = await catalog.commit(changes);
      mayBeReferenced = outcome.kind !== 'conflict';
      if (outcome.kind === 'committed') return;
      if (outcome.kind === 'unknown') {
        const message = 'The catalog stopped answering, so the statement may or may not have taken effect';
        throw new QueryError('UNKNOWN_STATUS_OF_INSERT', message, { cause: outcome.cause });
      }
    }
    throw new QueryError('SERIALIZATION_ERROR', 'Other statements kept changing what this one depends on. Try again');
  } finally {
    if (!mayBeReferenced && uploaded.length > 0)
      await store.delete(uploaded.map((part) => part.objectKey)).catch(() => undefined);
  }
}
