import { noop } from 'cockatiel';
import { Etcd3, type ICompare, type IKeyValue, Range } from 'etcd3';
import { present, QueryError } from '#common';
import { closedCatalog } from './errors.ts';
import type { Kv, KvEntry, KvView, KvWatcher, KvWrite } from './kv.ts';
import { pause } from './repeat.ts';

const rereadDelayMs = 50;
/** Short, so that a silent member is passed over well within a lease. */
const keepAliveMsMax = 1000;

/**
 * Uses only the raw calls of the `etcd3` client. Its retries apply a write twice after a lost reply, and its watcher
 * loses events when it is cut off.
 */
export class EtcdKv implements Kv {
  readonly isExclusive = false;
  readonly #endpoints: readonly string[];
  /** One for each member, since a shared client would keep picking dead members at random. */
  readonly #clients: readonly Etcd3[];
  readonly #callMsMax: number;
  #current = 0;
  #isClosed = false;

  constructor(endpoints: readonly string[], callMsMax = 3000) {
    this.#endpoints = endpoints;
    this.#callMsMax = callMsMax;
    this.#clients = endpoints.map(
      (hosts) =>
        new Etcd3({
          hosts,
          faultHandling: { global: noop, host: () => noop },
          grpcOptions: {
            'grpc.max_receive_message_length': -1,
            // A shared pool would carry a dead connection's backoff over to the one that replaces it.
            'grpc.use_local_subchannel_pool': 1,
            'grpc.enable_http_proxy': 0,
            // The default backoff would soon outlast a lease.
            'grpc.initial_reconnect_backoff_ms': 100,
            'grpc.max_reconnect_backoff_ms': 500,
          },
        }),
    );
  }

  async read(prefix: string, afterRevision = 0): Promise<KvView> {
    const request = { ...rangeOf(prefix), min_mod_revision: afterRevision + 1 };
    const patienceEndMs = Date.now() + 2 * this.#callMsMax;
    for (let attempts = 1; ; attempts++) {
      try {
        const { header, kvs } = await this.#call((etcd, options) => etcd.kv.range(request, options));
        return { revision: Number(header.revision), entries: kvs.map(entryOf).sort((a, b) => a.revision - b.revision) };
      } catch (error) {
        // Every member gets a turn, and the first one another: its connection may merely have gone stale.
        if (this.#isClosed || (attempts > this.#clients.length && Date.now() > patienceEndMs)) throw error;
        await pause(rereadDelayMs);
      }
    }
  }

  async write({ expect = {}, put = {}, leased, delete: deletes = [] }: KvWrite): Promise<number | undefined> {
    const compare = Object.entries(expect).map(([key, wanted]) => comparisonOf(key, wanted));
    const putsOf = (values: Readonly<Record<string, string>>, lease?: string) =>
      Object.entries(values).map(([key, text]) => ({
        request_put: { key: Buffer.from(key), value: Buffer.from(text), lease },
      }));
    const success = [
      ...putsOf(put),
      ...putsOf(leased?.put ?? {}, leased?.grant),
      ...deletes.map((key) => ({ request_delete_range: { key: Buffer.from(key) } })),
    ];
    const { succeeded, header } = await this.#call((etcd, options) => etcd.kv.txn({ compare, success }, options));
    return succeeded ? Number(header.revision) : undefined;
  }

  watch(prefix: string, afterRevision: number, watcher: KvWatcher): () => void {
    const opening = present(this.#clients[this.#current]).watchClient.watch();
    let isOver = false;
    const stop = () => {
      isOver = true;
      // The client takes the error of a stream that is still writable for a fault, and drops all its connections.
      opening
        .then((stream) => {
          stream.end();
          stream.cancel();
        })
        .catch(() => {});
    };
    const end = () => {
      if (isOver) return;
      stop();
      watcher.onEnd();
    };
    opening
      .then((stream) => {
        stream.on('error', end).on('end', end);
        stream.on('data', ({ canceled, events }) => {
          if (canceled) end();
          const puts = events.filter(({ type }) => type === 'Put').map(({ kv }) => entryOf(kv));
          if (!isOver && events.length > 0) watcher.onEntries(puts);
        });
        if (!isOver) stream.write({ create_request: { ...rangeOf(prefix), start_revision: afterRevision + 1 } });
      })
      .catch(end);
    return stop;
  }

  async compact(revision: number): Promise<void> {
    await this.#call((etcd, options) =>
      etcd.kv.compact({ revision }, options).catch((error: unknown) => {
        if (!String(error).includes('has been compacted')) throw error;
      }),
    );
  }

  async grant(seconds: number): Promise<string> {
    return (await this.#call((etcd, options) => etcd.leaseClient.leaseGrant({ TTL: seconds }, options))).ID;
  }

  keepAlive(grant: string): Promise<boolean> {
    const send = async (etcd: Etcd3, options: { deadline: number }) => {
      const stream = await etcd.leaseClient.leaseKeepAlive(options);
      return new Promise<boolean>((resolve, reject) => {
        stream.on('error', reject).on('end', () => reject(new Error('etcd did not answer a keep-alive')));
        stream.on('data', ({ TTL }) => {
          resolve(Number(TTL) > 0);
          stream.end();
        });
        stream.write({ ID: grant });
      });
    };
    return this.#call(send, Math.min(this.#callMsMax, keepAliveMsMax));
  }

  async revoke(grant: string): Promise<void> {
    await this.#call((etcd, options) => etcd.leaseClient.leaseRevoke({ ID: grant }, options));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const client of this.#clients) client.close();
  }

  async #call<T>(
    send: (client: Etcd3, options: { deadline: number }) => Promise<T>,
    msMax = this.#callMsMax,
  ): Promise<T> {
    if (this.#isClosed) throw closedCatalog();
    const index = this.#current;
    try {
      return await send(present(this.#clients[index]), { deadline: Date.now() + msMax });
    } catch (cause) {
      if (this.#current === index) this.#current = (index + 1) % this.#clients.length;
      const reason = cause instanceof Error ? cause.message : cause;
      throw new QueryError('NETWORK_ERROR', `Cannot reach the catalog in etcd at ${this.#endpoints}: ${reason}`, {
        cause,
      });
    }
  }
}

function comparisonOf(key: string, wanted: number | string): ICompare {
  const subject = { key: Buffer.from(key), result: 'Equal' } as const;
  return typeof wanted === 'string'
    ? { ...subject, target: 'Value', value: Buffer.from(wanted) }
    : { ...subject, target: 'Mod', mod_revision: wanted };
}

function rangeOf(prefix: string): { key: Buffer; range_end: Buffer } {
  const { start, end } = Range.prefix(prefix);
  return { key: start, range_end: end };
}

function entryOf({ key, value, mod_revision }: IKeyValue): KvEntry {
  return { key: key.toString(), value: value.toString(), revision: Number(mod_revision) };
}
