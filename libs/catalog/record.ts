/** How a log record is stored: in one key, and in an object as well if it is long. */
import { randomUUID } from 'node:crypto';
import { present } from '#common';
import type { Backend } from './backend.ts';
import { decode, encode } from './format.ts';
import type { KvEntry } from './kv.ts';
import { prefixOf } from './lease-names.ts';
import { type Leases, whileAlive } from './leases.ts';
import { readLines, writeLines } from './line-object.ts';
import type { Action, LogRecord } from './state.ts';

const inlineBytesMax = 32 << 10;

type StoredRecord = { readonly timeMs: number } & ({ readonly action: Action } | { readonly objectKey: string });

export interface PreparedRecord {
  readonly id: string;
  /** Putting these in one write appends the record to the log. */
  readonly put: Readonly<Record<string, string>>;
  /** What that write must expect, beyond the catalog and its fence. */
  readonly expect: Readonly<Record<string, number | string>>;
}

export function shortRecord({ keys, now }: Pick<Backend, 'keys' | 'now'>, action: Action): PreparedRecord {
  const id = randomUUID();
  const value = encode({ timeMs: now(), action } satisfies StoredRecord);
  return { id, put: { [keys.log + id]: value, [keys.head]: '' }, expect: {} };
}

export async function prepareRecord(backend: Backend, leases: Leases, action: Action): Promise<PreparedRecord> {
  const { store, keys, objects, now } = backend;
  const record = shortRecord(backend, action);
  const key = keys.log + record.id;
  if (Buffer.byteLength(present(record.put[key])) <= inlineBytesMax) return record;

  const lease = await leases.current();
  const objectKey = prefixOf(objects.records, lease.id) + record.id;
  await writeLines(store, objectKey, [action]);
  const value = encode({ timeMs: now(), objectKey } satisfies StoredRecord);
  return { id: record.id, put: { ...record.put, [key]: value }, expect: whileAlive(backend, [lease.id]) };
}

export async function readRecord({ store, keys }: Backend, { key, value }: KvEntry): Promise<LogRecord> {
  const id = key.slice(keys.log.length);
  const stored = decode<StoredRecord>(value, `The catalog record ${key}`);
  if ('action' in stored) return { id, timeMs: stored.timeMs, action: stored.action };
  const [action] = await readLines<Action>(store, stored.objectKey);
  return { id, timeMs: stored.timeMs, action: present(action), objectKey: stored.objectKey };
}
