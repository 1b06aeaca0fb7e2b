/**
 * The statements that have finished. A server holds its latest ones in memory, and now and then moves them to an
 * object. A reader asks the servers first and lists the objects second, so a statement on its way is never missed.
 */
import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { type ErrorJson, log, memoizeAsync, QueryError } from '#common';
import type { Method } from '#rpc';
import type { Storage } from './context.ts';
import type { AskServers } from './peers.ts';
import type { StatementInfo } from './processes.ts';

export interface Counts {
  readRows?: number;
  readBytes?: number;
  writtenRows?: number;
  writtenBytes?: number;
  /** As sent, before compression. */
  resultBytes?: number;
}

/** This is a stored format. */
export interface LoggedStatement extends StatementInfo {
  readonly startMs: number;
  readonly durationMs: number;
  /** False if it was refused, as far as can be told: it failed by the client's fault, before it had any answer. */
  readonly hasStarted: boolean;
  readonly error?: ErrorJson;
  readonly counts?: Counts;
  /** In the parts that pruning left. */
  readonly selectedRows: number;
  /** The ids of those that it was routed to. */
  readonly cuboids?: readonly string[];
  readonly tables: readonly (readonly [database: string, name: string])[];
  readonly comment: string;
  readonly route: string;
}

interface Segment {
  /** The time of its first statement and a random number, so that ids sort by age. */
  readonly id: string;
  /** As JSON, which is cheap to keep, and holds on to none of the texts that it was cut from. */
  readonly statements: string[];
  bytes: number;
}

/** What the log shows. Its objects hold little more. */
const logBytesMax = 32 << 20;
const segmentBytesMax = 2 << 20;
const segmentAgeMsMax = 60_000;
/** A server that is stopping waits no longer for the store. */
const writeMsMax = 10_000;
const textBytesMax = 100_000;

const prefixOf = ({ catalog }: Storage) => `${catalog.tenant}/query-log/1/`;

function sizeOf({ sql, settings, error, comment }: LoggedStatement): number {
  const settingBytes = settings.reduce((sum, [name, value]) => sum + name.length + value.length, 0);
  return 400 + sql.length + settingBytes + comment.length + (error?.message.length ?? 0);
}

/** Newest first, each with the bytes that it and the newer ones hold. */
function withTotals<T extends Pick<Segment, 'id' | 'bytes'>>(segments: Iterable<T>): (T & { total: number })[] {
  let total = 0;
  const sorted = [...segments].sort((a, b) => (a.id < b.id ? 1 : -1));
  return sorted.map((segment) => {
    total += segment.bytes;
    return { ...segment, total };
  });
}

async function storedSegments(storage: Storage, prefix = prefixOf(storage)) {
  const found = [];
  for await (const { key } of storage.store.list(prefix)) {
    const [id = '', bytes] = key.slice(prefix.length).split('.');
    found.push({ id, key, bytes: Number(bytes), startMs: Number.parseInt(id, 10) });
  }
  return found;
}

/** Deletes the objects that are too old, or that newer ones have pushed out. */
export async function pruneQueryLog(storage: Storage, retentionMs: number): Promise<void> {
  const isDue = ({ total, startMs }: { total: number; startMs: number }) =>
    total > logBytesMax || startMs < Date.now() - retentionMs;
  const due = withTotals(await storedSegments(storage)).filter(isDue);
  if (due.length > 0) await storage.store.delete(due.map(({ key }) => key));
}

export class QueryLog {
  readonly #storage: Storage;
  readonly #askServers: AskServers | undefined;
  /** Until their objects are durable. */
  readonly #held = new Set<Segment>();
  readonly #writes = new Set<Promise<void>>();
  readonly #cache = new LRUCache<string, Promise<LoggedStatement[]>>({
    maxSize: logBytesMax,
    sizeCalculation: (_, key) => Number(key.split('.').at(-3)) || 1,
  });
  #open: Segment | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(storage: Storage, askServers: AskServers | undefined) {
    this.#storage = storage;
    this.#askServers = askServers;
  }

  add(whole: LoggedStatement): void {
    const statement = whole.sql.length > textBytesMax ? { ...whole, sql: whole.sql.slice(0, textBytesMax) } : whole;
    if (!this.#open) {
      this.#open = { id: `${Date.now()}-${randomBytes(6).toString('hex')}`, statements: [], bytes: 0 };
      this.#held.add(this.#open);
      this.#timer = setTimeout(() => this.#seal(), segmentAgeMsMax).unref();
    }
    this.#open.statements.push(JSON.stringify(statement));
    this.#open.bytes += sizeOf(statement);
    if (this.#open.bytes > segmentBytesMax) this.#seal();
  }

  /** Of all servers, about oldest first. */
  async list(signal: AbortSignal): Promise<LoggedStatement[]> {
    const held = (await this.#askServers?.<Segment[]>('queryLog', null, signal))?.flat() ?? [...this.#held];
    const stored = await storedSegments(this.#storage);
    const segments = withTotals(new Map([...stored, ...held].map((segment) => [segment.id, segment])).values());
    const shown = segments.filter(({ total }) => total <= logBytesMax).reverse();
    return (
      await Promise.all(shown.map((it) => ('key' in it ? this.#read(it.key) : JSON.parse(`[${it.statements}]`))))
    ).flat();
  }

  /** What other servers call. */
  get methods(): Record<string, Method> {
    return { queryLog: async () => ({ value: [...this.#held] }) };
  }

  /** Never rejects. */
  async flush(): Promise<void> {
    this.#seal();
    await Promise.all(this.#writes);
  }

  #seal(): void {
    const segment = this.#open;
    if (!segment) return;
    this.#open = undefined;
    clearTimeout(this.#timer);
    // While the store is slow or away, statements are lost and memory stays bounded.
    if (this.#writes.size * segmentBytesMax >= logBytesMax) return void this.#held.delete(segment);
    const write = this.#write(segment)
      .catch((error) => log.warn({ error: error.message }, 'could not store the query log'))
      .finally(() => {
        this.#held.delete(segment);
        this.#writes.delete(write);
      });
    this.#writes.add(write);
  }

  async #write({ id, statements, bytes }: Segment): Promise<void> {
    const body = await promisify(gzip)(`[${statements}]`, { level: 1 });
    await this.#storage.store.put(
      `${prefixOf(this.#storage)}${id}.${bytes}.json.gz`,
      body,
      AbortSignal.timeout(writeMsMax),
    );
    if (bytes > segmentBytesMax) await pruneQueryLog(this.#storage, Infinity);
  }

  async #read(key: string): Promise<LoggedStatement[]> {
    try {
      return await memoizeAsync(this.#cache, key, async () => {
        const body = await buffer(await this.#storage.store.get(key));
        return JSON.parse((await promisify(gunzip)(body)).toString());
      });
    } catch (error) {
      // It was pruned since it was listed.
      if (error instanceof QueryError && error.codeName === 'FILE_DOESNT_EXIST') return [];
      throw error;
    }
  }
}
