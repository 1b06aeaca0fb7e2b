/**
 * This process's lease: a key that etcd deletes when the process falls silent. A dead lease's id never comes back, so
 * a write that expects the key is fenced for good. What this process believes about its lease decides nothing.
 */
import pLimit from 'p-limit';
import { QueryError } from '#common';
import type { Backend } from './backend.ts';
import { closedCatalog, replacedCatalog } from './errors.ts';
import { encode } from './format.ts';
import type { KvWrite } from './kv.ts';
import { newLeaseId } from './lease-names.ts';
import { pause } from './repeat.ts';

const attemptsMax = 8;
const retryDelayMs = 50;
const leaseValue = encode({});

export interface Lease {
  readonly id: string;
  /** The key-value store's name for it. */
  readonly grant: string;
}

/** What a write expects in order to land only while these leases live. */
export function whileAlive({ keys }: Backend, leaseIds: Iterable<string>): Record<string, string> {
  return Object.fromEntries([...leaseIds].map((id) => [keys.leases + id, leaseValue]));
}

export class Leases {
  readonly #backend: Backend;
  readonly #seconds: number;
  readonly #grants = pLimit(1);
  #lease?: Lease;
  #isClosed = false;

  constructor(backend: Backend, seconds: number) {
    this.#backend = backend;
    this.#seconds = seconds;
  }

  /** Absent from when a lease is known to be lost until there is another. */
  get held(): Lease | undefined {
    return this.#lease;
  }

  async current(): Promise<Lease> {
    return this.#lease ?? this.#grants(() => this.#lease ?? this.#acquire());
  }

  /** Extends the lease, or replaces it if it is lost. */
  async renew(): Promise<void> {
    const lease = await this.current();
    if (await this.#backend.kv.keepAlive(lease.grant)) return;
    if (this.#lease === lease) this.#lease = undefined;
    await this.current();
  }

  /** A write whose `leased` keys die with `lease`. True if it landed. */
  async write(lease: Lease, leased: Record<string, string>, { expect, ...rest }: KvWrite = {}): Promise<boolean> {
    const { kv, sameCatalog } = this.#backend;
    const guards = { ...sameCatalog, ...whileAlive(this.#backend, [lease.id]), ...expect };
    return (await kv.write({ ...rest, expect: guards, leased: { grant: lease.grant, put: leased } })) !== undefined;
  }

  /** Runs `attempt`, which must be safe to repeat, until it gives true. In between, the lease may be replaced. */
  async persist(attempt: (lease: Lease) => Promise<boolean>): Promise<void> {
    for (let attempts = 1; ; attempts++) {
      try {
        if (attempts > 1) await this.renew();
        if (await attempt(await this.current())) return;
        if (attempts === attemptsMax) throw new QueryError('NETWORK_ERROR', 'The catalog keeps turning a write away');
      } catch (error) {
        if (attempts === attemptsMax || this.#isClosed) throw error;
        // A read waits for etcd to come back, and ends the attempts if it does not.
        await this.#backend.kv.read(this.#backend.keys.identity);
        await pause(attempts * retryDelayMs);
      }
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    const lease = this.#lease;
    this.#lease = undefined;
    // Left alone, it expires.
    if (lease) await this.#backend.kv.revoke(lease.grant).catch(() => {});
  }

  async #acquire(): Promise<Lease> {
    const { kv, identity, sameCatalog } = this.#backend;
    if (this.#isClosed) throw closedCatalog();
    const lease = { id: newLeaseId(identity.epoch), grant: await kv.grant(this.#seconds) };
    const leased = { grant: lease.grant, put: whileAlive(this.#backend, [lease.id]) };
    if ((await kv.write({ expect: sameCatalog, leased })) === undefined) throw replacedCatalog();
    if (this.#isClosed) throw closedCatalog();
    this.#lease = lease;
    return lease;
  }
}
