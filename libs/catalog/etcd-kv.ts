import { ConstantBackoff, handleAll, noop, retry } from 'cockatiel';
import { Etcd3, type IKeyValue, Range } from 'etcd3';
import { present, QueryError } from '#common';
import type { Kv, KvEntry, KvView, KvWatcher, KvWrite } from './kv.ts';

const rereadDelayMs = 50;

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
          },
        }),
    );
  }

  async read(prefix: string, afterRevision = 0): Promise<KvView> {
    const request = { ...rangeOf(prefix), min_mod_revision: afterRevision + 1 };
    // Every member gets a turn, and the first one another: its connection may merely have gone stale.
    const policy = retry(handleAll, { maxAttempts: this.#clients.length, backoff: new ConstantBackoff(rereadDelayMs) });
    const { header, kvs } = await policy.execute(() => this.#call((etcd, options) => etcd.kv.range(request, options)));
    return { revision: Number(header.revision), entries: kvs.map(entryOf).sort((a, b) => a.revision - b.revision) };
  }

  async write({ expect = {}, put = {}, delete: deletes = [] }: KvWrite): Promise<number | undefined> {
    const compare = Object.entries(expect).map(
      ([key, revision]) => ({ key: Buffer.from(key), target: 'Mod', result: 'Equal', mod_revision: revision }) as const,
    );
    const success = [
      ...Object.entries(put).map(([key, text]) => ({
        request_put: { key: Buffer.from(key), value: Buffer.from(text) },
      })),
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
      opening.then((stream) => stream.cancel()).catch(() => {});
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
          if (!isOver && events.length > 0) watcher.onEntries(events.map(({ kv }) => entryOf(kv)));
        });
        stream.write({
          create_request: { ...rangeOf(prefix), start_revision: afterRevision + 1, filters: ['Nodelete'] },
        });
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

  async close(): Promise<void> {
    for (const client of this.#clients) client.close();
  }

  async #call<T>(send: (client: Etcd3, options: { deadline: number }) => Promise<T>): Promise<T> {
    const index = this.#current;
    try {
      return await send(present(this.#clients[index]), { deadline: Date.now() + this.#callMsMax });
    } catch (cause) {
      if (this.#current === index) this.#current = (index + 1) % this.#clients.length;
      const reason = cause instanceof Error ? cause.message : cause;
      throw new QueryError('NETWORK_ERROR', `Cannot reach the catalog in etcd at ${this.#endpoints}: ${reason}`, {
        cause,
      });
    }
  }
}

function rangeOf(prefix: string): { key: Buffer; range_end: Buffer } {
  const { start, end } = Range.prefix(prefix);
  return { key: start, range_end: end };
}

function entryOf({ key, value, mod_revision }: IKeyValue): KvEntry {
  return { key: key.toString(), value: value.toString(), revision: Number(mod_revision) };
}
