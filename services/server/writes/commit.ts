import type { Change, NewPart, Snapshot, Table, Version } from '#catalog';
import { QueryError } from '#common';
import { fromByteString } from '#sql';
import type { Storage } from '../context.ts';
import { metrics } from '../metrics.ts';

const attemptsMax = 20;

/** Nothing was stored, because earlier commits carried these tokens. */
export class Duplicate extends QueryError {
  readonly tokens: readonly string[];

  constructor(tokens: readonly string[]) {
    super('SERIALIZATION_ERROR', 'Another insert with the same insert_deduplication_token was committed first');
    this.tokens = tokens;
  }
}

/** Nothing was stored, because the uploads outlived this server's lease and may have been swept. */
export class Expired extends QueryError {
  constructor() {
    super('ABORTED', 'The server lost touch with the catalog while the statement ran. Nothing was stored. Try again');
  }
}

export async function discard({ store }: Storage, parts: readonly NewPart[]): Promise<void> {
  // What this misses, a sweep finds.
  if (parts.length > 0) await store.delete(parts.map((part) => part.objectKey)).catch(() => undefined);
}

/**
 * Commits what `decide` makes of the latest snapshot, and asks it again after a conflict. It throws when the
 * statement can no longer succeed. `uploaded` parts are deleted unless they were, or may have been, committed.
 */
export async function commit(
  storage: Storage & { readonly signal?: AbortSignal },
  decide: (snapshot: Snapshot) => readonly Change[],
  uploaded: readonly NewPart[] = [],
): Promise<Version | undefined> {
  const { catalog, signal } = storage;
  let mayBeReferenced = false;
  try {
    for (let attempt = 0; attempt < attemptsMax; attempt++) {
      const changes = decide(attempt === 0 ? catalog.latest() : await catalog.snapshot());
      if (changes.length === 0) return undefined;
      signal?.throwIfAborted();
      const outcome = await catalog.commit(changes);
      metrics.commits.inc({ outcome: outcome.kind });
      mayBeReferenced = outcome.kind === 'committed' || outcome.kind === 'unknown';
      if (outcome.kind === 'committed') return outcome.version;
      if (outcome.kind === 'duplicate') throw new Duplicate(outcome.tokens);
      if (outcome.kind === 'expired') throw new Expired();
      if (outcome.kind === 'unknown') {
        const message = 'The catalog stopped answering, so the statement may or may not have taken effect';
        throw new QueryError('UNKNOWN_STATUS_OF_INSERT', message, { cause: outcome.cause });
      }
    }
    throw new QueryError('SERIALIZATION_ERROR', 'Other statements kept changing what this one depends on. Try again');
  } finally {
    if (!mayBeReferenced) await discard(storage, uploaded);
  }
}

/** The table as `snapshot` has it, provided that it is still the one that a statement began with. */
export function sameTable({ id, database, name, schemaVersion }: Table, snapshot: Snapshot): Table {
  const current = snapshot.databases.get(database)?.tables.get(name);
  if (current?.id === id && current.schemaVersion === schemaVersion) return current;
  throw new QueryError(
    'UNKNOWN_TABLE',
    `Table ${fromByteString(`${database}.${name}`)} was dropped while the statement ran`,
  );
}

export interface Append {
  readonly table: Table;
  readonly parts: readonly NewPart[];
  readonly tokens: readonly string[];
}

/** All or none. */
export async function commitAppends(
  storage: Parameters<typeof commit>[0],
  appends: readonly Append[],
): Promise<Version | undefined> {
  const decide = (snapshot: Snapshot) =>
    appends.flatMap(({ table, parts, tokens }): Change[] => {
      const { id: tableId, schemaVersion } = sameTable(table, snapshot);
      const deduplication = tokens.length > 0 && { deduplicationTokens: tokens };
      return parts.length > 0
        ? [{ kind: 'changeParts', tableId, schemaVersion, add: parts, remove: [], ...deduplication }]
        : [];
    });
  const parts = appends.flatMap((append) => append.parts);
  const version = await commit(storage, decide, parts);
  metrics.insertedRows.inc(sizeOf(parts).rows);
  return version;
}

export function sizeOf(parts: readonly NewPart[]): { rows: number; bytes: number } {
  const total = (size: 'rows' | 'objectBytes') => parts.reduce((sum, part) => sum + part[size], 0);
  return { rows: total('rows'), bytes: total('objectBytes') };
}
