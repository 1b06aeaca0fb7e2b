import type { Change, NewPart, Snapshot, Table, Version } from '#catalog';
import { QueryError, rowsIn } from '#common';
import { findTableById } from '#planner';
import { fromByteString } from '#sql';
import type { Storage } from '../context.ts';
import { metrics } from '../metrics.ts';

const attemptsMax = 20;

/** Nothing was stored, because earlier commits carried these tokens, or blocks with these hashes. */
export class Duplicate extends QueryError {
  readonly tokens: readonly string[];
  readonly hashes: readonly string[];

  constructor(tokens: readonly string[], hashes: readonly string[] = []) {
    super('SERIALIZATION_ERROR', 'Another insert with the same rows or insert_deduplication_token was committed first');
    this.hashes = hashes;
    this.tokens = tokens;
  }
}

/** Nothing was stored, because the uploads outlived this server's lease and may have been swept. */
export class Expired extends QueryError {
  constructor() {
    super('ABORTED', 'The server lost touch with the catalog while the statement ran. Nothing was stored. Try again');
  }
}

/** Nothing was stored, because another commit first changed the schema or replaced an input. */
export class Overtaken extends QueryError {
  constructor() {
    super('SERIALIZATION_ERROR', 'Another statement changed the table while this one ran. Try again');
  }
}

/** Starts `work` again for as long as it is overtaken. */
export async function untilFirst<T>(work: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof Overtaken) || attempt === attemptsMax) throw error;
    }
  }
}

export async function discard({ store }: Storage, parts: readonly NewPart[]): Promise<void> {
  // What this misses, a sweep finds.
  if (parts.length > 0) await store.delete(parts.map((part) => part.objectKey)).catch(() => undefined);
}

/**
 * Commits what `decide` makes of the latest snapshot, and asks it again after a conflict. It throws when the
 * statement can no longer succeed.
 */
export async function commit(
  storage: Storage & { readonly signal?: AbortSignal },
  decide: (snapshot: Snapshot) => readonly Change[],
): Promise<Version | undefined> {
  const { catalog, signal } = storage;
  for (let attempt = 0; attempt < attemptsMax; attempt++) {
    const changes = decide(attempt === 0 ? catalog.latest() : await catalog.snapshot());
    if (changes.length === 0) return undefined;
    signal?.throwIfAborted();
    const outcome = await catalog.commit(changes);
    metrics.commits.inc({ outcome: outcome.kind });
    if (outcome.kind === 'committed') return outcome.version;
    if (outcome.kind === 'duplicate') throw new Duplicate(outcome.tokens);
    if (outcome.kind === 'expired') throw new Expired();
    if (outcome.kind === 'unknown') {
      const message = 'The catalog stopped answering, so the statement may or may not have taken effect';
      throw new QueryError('UNKNOWN_STATUS_OF_INSERT', message, { cause: outcome.cause });
    }
  }
  throw new QueryError('SERIALIZATION_ERROR', 'Other statements kept changing what this one depends on. Try again');
}

export type Keep = (parts: NewPart[]) => NewPart[];

/** For parts that are uploaded along the way: `work` passes each lot to `keep`, and they are deleted if it fails. */
export async function withUploads<T>(storage: Storage, work: (keep: Keep) => Promise<T>): Promise<T> {
  const uploaded: NewPart[] = [];
  try {
    return await work((parts) => {
      uploaded.push(...parts);
      return parts;
    });
  } catch (error) {
    const isUnknown = error instanceof QueryError && error.codeName === 'UNKNOWN_STATUS_OF_INSERT';
    if (!isUnknown) await discard(storage, uploaded);
    throw error;
  }
}

/** The table as `snapshot` has it, under whatever name and schema. */
export function currentTable(table: Table, snapshot: Snapshot): Table {
  const current = findTableById(snapshot, table);
  if (current && !current.isDetached) return current;
  const name = fromByteString(`${table.database}.${table.name}`);
  throw new QueryError('UNKNOWN_TABLE', `Table ${name} was dropped while the statement ran`);
}

/** The same, provided that its schema is still the one that a statement began with. */
export function sameTable(table: Table, snapshot: Snapshot): Table {
  const current = currentTable(table, snapshot);
  if (current.schemaVersion !== table.schemaVersion) throw new Overtaken();
  return current;
}

export function sizeOf(parts: readonly NewPart[]): { rows: number; bytes: number } {
  return { rows: rowsIn(parts), bytes: parts.reduce((sum, part) => sum + part.objectBytes, 0) };
}
