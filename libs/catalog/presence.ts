/**
 * Members and claims: keys that die with their process's lease. A watch only says when to read them again, and
 * `reconcile` repairs whatever a lost lease or a lost reply has left behind.
 */
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Claim, Membership } from './api.ts';
import type { Backend } from './backend.ts';
import { decode, encode } from './format.ts';
import type { KvEntry } from './kv.ts';
import type { Leases } from './leases.ts';
import type { ClaimInfo, Member, MemberInfo } from './model.ts';
import { sharedRead } from './shared-read.ts';

export class Presence {
  members: readonly Member[] = [];
  claims: readonly ClaimInfo[] = [];
  readonly #backend: Backend;
  readonly #leases: Leases;
  readonly #onMembers: () => void;
  readonly #processId = randomUUID();
  readonly #refresh = sharedRead(() => this.#read());
  /** By key. */
  readonly #joined = new Map<string, MemberInfo>();
  /** The values of the claims that this process holds or is making. No two are the same. */
  readonly #claimed = new Set<string>();
  #entries = new Map<string, KvEntry>();
  #joins = 0;
  #stopWatch?: () => void;
  /** The watch has spoken since the last read was sent. */
  #wasTold = false;
  #isClosed = false;

  constructor(backend: Backend, leases: Leases, onMembers: () => void) {
    this.#backend = backend;
    this.#leases = leases;
    this.#onMembers = onMembers;
  }

  async join({ role, warehouse, name, url }: MemberInfo): Promise<Membership> {
    const id = this.#joins++ === 0 ? this.#processId : `${this.#processId}-${this.#joins}`;
    const key = this.#backend.keys.members + id;
    const leave = async () => {
      this.#joined.delete(key);
      await this.reconcile().catch(() => {});
    };
    this.#joined.set(key, { role, warehouse, name, url });
    try {
      if (name !== undefined) await this.#removeNamesakes(name);
      await this.reconcile();
    } catch (error) {
      this.#joined.delete(key);
      throw error;
    }
    return { id, leave };
  }

  async claim(name: string): Promise<Claim | undefined> {
    const key = this.#backend.keys.claims + name;
    const value = encode({ memberId: this.#processId, nonce: randomUUID() });
    let lease = this.#leases.held;
    const isOurs = () => this.#entries.get(key)?.value === value;
    this.#claimed.add(value);
    try {
      await this.#leases.persist(async (current) => {
        lease = current;
        await this.#leases.write(current, { [key]: value }, { expect: { [key]: 0 } });
        await this.#refresh();
        return this.#entries.has(key);
      });
    } catch (error) {
      this.#claimed.delete(value);
      throw error;
    }
    if (!isOurs()) return void this.#claimed.delete(value);
    return {
      isHeld: () => this.#claimed.has(value) && lease === this.#leases.held && isOurs(),
      release: async () => {
        if (this.#claimed.delete(value)) await this.reconcile().catch(() => {});
      },
    };
  }

  /** Like `claim`, but costs nothing while the claim is known to be held. */
  async claimIfFree(name: string): Promise<Claim | undefined> {
    return this.claims.some((claim) => claim.name === name) ? undefined : this.claim(name);
  }

  /** Makes this process's keys what they should be, and the lists current. */
  reconcile(): Promise<void> {
    const { keys } = this.#backend;
    return this.#leases.persist(async (lease) => {
      await this.#refresh();
      const missing = [...this.#joined]
        .map(([key, info]) => [key, encode({ ...info, leaseId: lease.id })] as const)
        .filter(([key, value]) => this.#entries.get(key)?.value !== value);
      const unwanted = [...this.#entries.values()].filter(({ key, value }) =>
        key.startsWith(keys.members)
          ? key.includes(this.#processId) && !this.#joined.has(key)
          : value.includes(this.#processId) && !this.#claimed.has(value),
      );
      if (missing.length + unwanted.length === 0) return true;
      const landed = await Promise.all([
        ...missing.map(([key, value]) => this.#leases.write(lease, { [key]: value })),
        ...unwanted.map(({ key, value }) => this.#leases.write(lease, {}, { expect: { [key]: value }, delete: [key] })),
      ]);
      await this.#refresh();
      return landed.every(Boolean);
    });
  }

  close(): void {
    this.#isClosed = true;
    this.#endWatch();
  }

  /** A restarted worker does not wait for its old lease to end. A namesake that is alive just registers again. */
  #removeNamesakes(name: string): Promise<void> {
    return this.#leases.persist(async (lease) => {
      await this.#refresh();
      const keys = this.members.filter((it) => it.name === name).map(({ id }) => this.#backend.keys.members + id);
      return keys.length === 0 || this.#leases.write(lease, {}, { delete: keys });
    });
  }

  async #read(): Promise<void> {
    const { kv, keys } = this.#backend;
    const wasTold = this.#wasTold;
    this.#wasTold = false;
    const view = await kv.read(keys.presence);
    const entries = new Map(view.entries.map((entry) => [entry.key, entry]));
    const hasChanged = !isDeepStrictEqual(entries, this.#entries);
    // A watch that missed a change may be on a dead connection.
    if (hasChanged && !wasTold && !this.#wasTold) this.#endWatch();
    if (!this.#stopWatch && !this.#isClosed) this.#startWatch(view.revision);
    if (hasChanged) this.#adopt(entries);
  }

  #adopt(entries: Map<string, KvEntry>): void {
    const { keys } = this.#backend;
    const under = <T>(prefix: string) =>
      [...entries.values()]
        .filter(({ key }) => key.startsWith(prefix))
        .sort((a, b) => (a.key < b.key ? -1 : 1))
        .map(({ key, value }) => [key.slice(prefix.length), decode<T>(value, `The catalog key ${key}`)] as const);
    const members = under<MemberInfo>(keys.members).map(([id, { role, warehouse, name, url }]) => ({
      id,
      role,
      warehouse,
      name,
      url,
    }));
    this.claims = under<ClaimInfo>(keys.claims).map(([name, { memberId }]) => ({ name, memberId }));
    this.#entries = entries;
    if (isDeepStrictEqual(members, this.members)) return;
    this.members = members;
    this.#onMembers();
  }

  #startWatch(revision: number): void {
    const stop = this.#backend.kv.watch(this.#backend.keys.presence, revision, {
      onEntries: () => {
        this.#wasTold = true;
        // The next `reconcile` reads again, and reports a failure.
        this.#refresh().catch(() => {});
      },
      onEnd: () => {
        if (this.#stopWatch === stop) this.#endWatch();
      },
    });
    this.#stopWatch = stop;
  }

  #endWatch(): void {
    this.#stopWatch?.();
    this.#stopWatch = undefined;
  }
}
