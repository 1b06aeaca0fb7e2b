/**
 * Each process publishes one version under its lease, and the floor never rises past it. It is published ahead of
 * need and trails the mirror, so pinning a current snapshot is only a note in memory.
 */
import pLimit from 'p-limit';
import type { Backend } from './backend.ts';
import { belowFloor } from './errors.ts';
import { decode, encode } from './format.ts';
import type { Lease, Leases } from './leases.ts';
import type { Mirror } from './mirror.ts';
import type { Version } from './model.ts';

/** The lowest pin of any process, and what a write must expect for there still to be none lower. */
export async function readPins({ kv, keys }: Backend): Promise<{ lowest: Version; expect: Record<string, number> }> {
  const { entries } = await kv.read(keys.pinning);
  const pins = entries.filter(({ key }) => key.startsWith(keys.pins));
  return {
    lowest: Math.min(...pins.map(({ key, value }) => decode<{ version: Version }>(value, `The pin ${key}`).version)),
    expect: { [keys.pinLowered]: entries.find(({ key }) => key === keys.pinLowered)?.revision ?? 0 },
  };
}

export class Pins {
  readonly #backend: Backend;
  readonly #mirror: Mirror;
  readonly #leases: Leases;
  readonly #writes = pLimit(1);
  readonly #held = new Set<{ readonly version: Version }>();
  /** The pin of `lease` is at most `version`, and the mirror has seen every raise of the floor that overlooked it. */
  #cover?: { readonly lease: Lease; readonly version: Version };
  /** The key holds just what `#cover` says, so there is no need to write that again. */
  #isExact = false;

  constructor(backend: Backend, mirror: Mirror, leases: Leases) {
    this.#backend = backend;
    this.#mirror = mirror;
    this.#leases = leases;
  }

  async pin(version: Version): Promise<() => void> {
    this.#checkFloor(version);
    const pin = { version };
    this.#held.add(pin);
    const release = () => void this.#held.delete(pin);
    if (this.#cover && this.#cover.lease === this.#leases.held && this.#cover.version <= version) return release;
    try {
      await this.advance(0);
      this.#checkFloor(version);
      return release;
    } catch (error) {
      release();
      throw error;
    }
  }

  /** The result says whether all the pins that are held now have been released. */
  watchHeld(): () => boolean {
    const pins = [...this.#held];
    return () => !pins.some((pin) => this.#held.has(pin));
  }

  /** Publishes the oldest version in use, or else lets go of those before `version`. */
  advance(version: Version): Promise<void> {
    return this.#writes(() => this.#leases.persist((lease) => this.#publish(lease, version)));
  }

  async #publish(lease: Lease, wanted: Version): Promise<boolean> {
    const { kv, keys } = this.#backend;
    const covered = this.#cover?.lease === lease ? this.#cover.version : undefined;
    let version = Math.max(wanted, covered ?? this.#mirror.ledger.snapshot.version);
    for (const pin of this.#held) version = Math.min(version, pin.version);
    if (version === covered && this.#isExact) return true;
    const isLowering = covered === undefined || version < covered;
    // A pin that arrives while a raise is on its way must not count on the old version.
    if (!isLowering) this.#cover = { lease, version };
    this.#isExact = false;

    const key = keys.pins + lease.id;
    // Otherwise a raise whose reply was lost could land after this write, and undo it.
    const expect = { [key]: (await kv.read(key)).entries[0]?.revision ?? 0 };
    const put = isLowering ? { [keys.pinLowered]: '' } : {};
    if (!(await this.#leases.write(lease, { [key]: encode({ version }) }, { expect, put }))) return false;
    if (isLowering) await this.#mirror.sync();
    this.#cover = { lease, version };
    this.#isExact = true;
    return true;
  }

  #checkFloor(version: Version): void {
    const { floor } = this.#mirror.ledger;
    if (version < floor.version) throw belowFloor(floor);
  }
}
