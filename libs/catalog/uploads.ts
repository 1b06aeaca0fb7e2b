/**
 * Uploads go under a lease of their own, which this process can end while it lives on. So the sweep finds whatever
 * was never committed, even what a stalled worker sends long after it was given up on.
 */
import pLimit from 'p-limit';
import { present } from '#common';
import type { Backend } from './backend.ts';
import { newLeaseId, prefixOf } from './lease-names.ts';
import { type Lease, type Leases, whileAlive } from './leases.ts';
import type { Pins } from './pins.ts';

export class Uploads {
  readonly #backend: Backend;
  readonly #leases: Leases;
  readonly #pins: Pins;
  readonly #openings = pLimit(1);
  /** Its key dies with `parent`, the lease of the process. */
  #open?: { readonly id: string; readonly parent: Lease };
  /** By id, whether the statements that may have used it are over. */
  readonly #closed = new Map<string, () => boolean>();

  constructor(backend: Backend, leases: Leases, pins: Pins) {
    this.#backend = backend;
    this.#leases = leases;
    this.#pins = pins;
  }

  prefix(): Promise<string> {
    const usable = () => (this.#open?.parent === this.#leases.held ? this.#open?.id : undefined);
    const prefix = (id: string) => prefixOf(this.#backend.objects.parts, id);
    const id = usable();
    return id ? Promise.resolve(prefix(id)) : this.#openings(async () => prefix(usable() ?? (await this.#openNext())));
  }

  async retire(): Promise<void> {
    const { kv, keys, sameCatalog } = this.#backend;
    if (this.#open) this.#closed.set(this.#open.id, this.#pins.watchHeld());
    this.#open = undefined;
    for (const [id, isUnused] of this.#closed) {
      if (!isUnused()) return;
      await kv.write({ expect: sameCatalog, delete: [keys.leases + id] });
      this.#closed.delete(id);
    }
  }

  async #openNext(): Promise<string> {
    let id: string | undefined;
    await this.#leases.persist(async (parent) => {
      // Each attempt has its own id, or one that arrived late could bring a retired id back.
      id = newLeaseId(this.#backend.identity.epoch);
      if (!(await this.#leases.write(parent, whileAlive(this.#backend, [id])))) return false;
      this.#open = { id, parent };
      return true;
    });
    return present(id);
  }
}
