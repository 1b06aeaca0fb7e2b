import type { Readable } from 'node:stream';
import { QueryError } from '#common';

/** Chunks are not copied, so their producer must leave them alone once it has handed them over. */
export type ObjectBody = Uint8Array | AsyncIterable<Uint8Array>;

export interface ByteRange {
  readonly start: number;
  /** Exclusive. */
  readonly end: number;
}

export interface ObjectInfo {
  readonly key: string;
  readonly bytes: number;
  readonly modifiedMs: number;
}

/**
 * Immutable objects under keys of the form `name/name/name`. No name is empty or starts with a dot, and no key is
 * the folder of another. An aborted call rejects with its signal's reason.
 */
export interface ObjectStore {
  /**
   * Durable and visible on resolve, in bounded memory. After a rejection the object is absent or whole, never
   * partial. An error that the body throws comes back unchanged.
   */
  put(key: string, body: ObjectBody, signal?: AbortSignal): Promise<void>;
  /**
   * Rejects with FILE_DOESNT_EXIST for a missing object, and with CORRUPTED_DATA for a range past its end. The stream
   * gives every byte or fails. It holds a file or a connection until it is read to its end or destroyed.
   */
  get(key: string, range?: ByteRange, signal?: AbortSignal): Promise<Readable>;
  /** Succeeds on missing keys, so an interrupted sweep can simply run again. */
  delete(keys: readonly string[]): Promise<void>;
  /** Every object whose key starts with `prefix` and was put before the call, in no particular order. */
  list(prefix: string): AsyncIterable<ObjectInfo>;
  close(): Promise<void>;
}

const isName = (name: string) => /^[^.\\\p{Cc}][^\\\p{Cc}]*$/u.test(name);

export function checkKey(key: string): void {
  if (!key.split('/').every(isName)) {
    throw new QueryError('BAD_ARGUMENTS', `${JSON.stringify(key)} is not a valid object key`);
  }
}

/** A prefix is valid if some key can start with it. */
export function checkPrefix(prefix: string): void {
  if (prefix !== '') checkKey(prefix.replace(/\/$/, ''));
}

export function checkRange({ start, end }: ByteRange): void {
  if (!Number.isSafeInteger(start) || !Number.isSafeInteger(end) || start < 0 || end < start) {
    throw new QueryError('BAD_ARGUMENTS', `${start} to ${end} is not a valid range of bytes`);
  }
}

export function missingObject(location: string): QueryError {
  return new QueryError('FILE_DOESNT_EXIST', `The object ${location} does not exist`);
}

export function shortObject(location: string, end: number): QueryError {
  return new QueryError('CORRUPTED_DATA', `The object ${location} is shorter than the ${end} bytes expected`);
}
