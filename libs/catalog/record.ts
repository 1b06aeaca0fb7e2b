/** How a log record is stored: in one key, and in an object as well if it is long. */
import { randomUUID } from 'node:crypto';
import { present } from '#common';
import type { Backend } from './backend.ts';
import { decode, encode } from './format.ts';
import type { KvEntry } from './kv.ts';
import { readLines, writeLines } from './line-object.ts';
import type { Action, LogRecord } from './state.ts';

const inlineBytesMax = 32 << 10;

type StoredRecord = { readonly timeMs: number } & ({ readonly action: Action } | { readonly objectKey: string });

export interface PreparedRecord {
  readonly id: string;
  /** Putting these in one write appends the record to the log. */
  readonly put: Readonly<Record<string, string>>;
}

export async function prepareRecord(backend: Backend, action: Action, timeMs: number): Promise<PreparedRecord> {
  const { store, keys, objects } = backend;
  const id = randomUUID();
  let value = encode({ timeMs, action } satisfies StoredRecord);
  if (Buffer.byteLength(value) > inlineBytesMax) {
    const objectKey = objects.records + id;
    await writeLines(store, objectKey, [action]);
    value = encode({ timeMs, objectKey } satisfies StoredRecord);
  }
  return { id, put: { [keys.log + id]: value, [keys.head]: '' } };
}

export async function readRecord({ store, keys }: Backend, { key, value }: KvEntry): Promise<LogRecord> {
  const id = key.slice(keys.log.length);
  const stored = decode<StoredRecord>(value, `The catalog record ${key}`);
  if ('action' in stored) return { id, timeMs: stored.timeMs, action: stored.action };
  const [action] = await readLines<Action>(store, stored.objectKey);
  return { id, timeMs: stored.timeMs, action: present(action), objectKey: stored.objectKey };
}
