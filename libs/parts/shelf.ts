/**
 * The parts attached to one local table, and the statements that read them. Decisions are made at once, on the state
 * that the table will have when its queue has run. The queue waits for the kernel alone, never for a reader.
 */
import pLimit from 'p-limit';
import type { Part, Version } from '#catalog';
import { invariant, present, settleAll } from '#common';
import type { Attachment, LocalTable } from './local-table.ts';
import type { TableScan } from './schema.ts';

/** What one statement asks of a local table. */
export interface Claim {
  readonly scan: TableScan;
  /** One for each of the scan's parts. */
  readonly attachments: readonly Attachment[];
  /** Set if no filter can make up for other parts in the table. */
  readonly needsExact: boolean;
  /** Set if the kernel must have each partition's parts in the scan's order. */
  readonly isOrdered?: boolean;
  /** Set if it folds rows before it filters them, so that only pruned parts can be beside its own. */
  readonly isFinal?: boolean;
  /** Whether the statement can run filtered while this other part is in the table. */
  tolerates(part: Part): boolean;
}

/** What the table holds beside the scan's parts: nothing, only parts that were pruned from it, or anything. */
export type Company = 'none' | 'pruned' | 'any';

export interface Fit {
  readonly company: Company;
  readonly missing: readonly Attachment[];
  /** The ids of the parts to drop. */
  readonly unwanted: readonly string[];
  readonly isExact: boolean;
}

export interface Hold {
  readonly local: LocalTable;
  readonly company: Company;
  /** The kernel's names for the scan's parts, in their order. */
  readonly names: readonly string[];
  release(): void;
}

interface Shelved {
  readonly part: Part;
  readonly name: Promise<string>;
  readers: number;
  usedMs: number;
  /** A version of the table that is known to have this part. */
  dataVersion?: Version;
}

/** A share's or a slice's neighbours were not pruned: they are another worker's to read. */
const versionOf = (scan: TableScan) => (scan.isShare || scan.slices ? undefined : scan.dataVersion);

/**
 * Statements that each read only the newest parts never learn that the earlier ones were merged away, and every part
 * in a table slows its statements. So in a crowded table, a new part takes the place of small ones that lie unused.
 */
const crowding = { partsMin: 64, rowsMax: 250_000, idleMsMin: 10_000 };

export class Shelf {
  readonly local: Promise<LocalTable>;
  usedMs = performance.now();
  readonly #parts = new Map<string, Shelved>();
  readonly #readers = new Set<{ readonly claim: Claim; readonly company: Company }>();
  readonly #queue = pLimit(1);
  /** The parts that are no longer listed, but that the kernel still has. */
  readonly #removals = new Set<readonly Shelved[]>();
  #newestVersion = 0;
  /** A change has failed, so the kernel may have parts that are not listed here. */
  #hasStrays = false;

  constructor(local: Promise<LocalTable>) {
    this.local = local;
  }

  get isIdle(): boolean {
    return this.#readers.size === 0 && this.#queue.activeCount + this.#queue.pendingCount === 0;
  }

  get parts(): Part[] {
    return [...this.#parts.values()].map(({ part }) => part);
  }

  /** How the table could serve the claim without disturbing its readers, if it can. */
  fit(claim: Claim): Fit | undefined {
    if (this.#hasStrays && this.isIdle) this.#clear();
    if (this.#hasStrays) return undefined;
    const { scan, attachments } = claim;
    const missing = claim.isOrdered
      ? this.#outOfOrder(attachments)
      : attachments.filter(({ part }) => !this.#parts.has(part.id));
    if (missing.some(({ part }) => this.#parts.get(part.id)?.readers)) return undefined;
    for (const reader of missing.length > 0 ? this.#readers : []) {
      if (reader.company !== 'any' || !missing.every(({ part }) => reader.claim.tolerates(part))) return undefined;
    }

    const own = new Set(scan.parts.map(({ id }) => id));
    // What an earlier snapshot lacks is not gone: it is yet to come.
    const isCurrent = scan.isComplete && (scan.dataVersion ?? Number.POSITIVE_INFINITY) >= this.#newestVersion;
    const version = versionOf(scan);
    const isPruned = ({ dataVersion }: Shelved) => version !== undefined && dataVersion === version;
    const unwanted = missing.flatMap(({ part }) => (this.#parts.has(part.id) ? part.id : []));
    const others: Shelved[] = [];
    let displacedMax = this.#parts.size >= crowding.partsMin ? 2 * missing.length : 0;
    const idleSinceMs = performance.now() - crowding.idleMsMin;
    const isDisplaced = ({ part, usedMs }: Shelved) =>
      usedMs < idleSinceMs && part.rows <= crowding.rowsMax && displacedMax-- > 0;
    for (const [id, other] of this.#parts) {
      if (own.has(id)) continue;
      const isInTheWay = claim.needsExact || (claim.isFinal && !isPruned(other)) || !claim.tolerates(other.part);
      if (isInTheWay && other.readers > 0) return undefined;
      if (isInTheWay || (other.readers === 0 && (isCurrent || isDisplaced(other)))) unwanted.push(id);
      else others.push(other);
    }

    // A drop takes a millisecond a part, which is more than one statement loses to a filter.
    const changes = { missing, unwanted, isExact: claim.needsExact || claim.isFinal === true };
    if (!changes.isExact && unwanted.length + this.#removals.size > 0) return { ...changes, company: 'any' };
    return { ...changes, company: others.length === 0 ? 'none' : others.every(isPruned) ? 'pruned' : 'any' };
  }

  /** The kernel orders parts as they were attached. So from the first that is not in its place, all are attached anew. */
  #outOfOrder(attachments: readonly Attachment[]): Attachment[] {
    const positions = new Map([...this.#parts.keys()].map((id, position) => [id, position]));
    const reached = new Map<string, number>();
    return attachments.filter(({ part: { id, partitionId } }) => {
      const position = positions.get(id) ?? -1;
      const isInPlace = position > (reached.get(partitionId) ?? -1);
      reached.set(partitionId, isInPlace ? position : Number.POSITIVE_INFINITY);
      return !isInPlace;
    });
  }

  /** Must be called in the same tick as `fit`. */
  async hold(claim: Claim, { company, missing, unwanted, isExact }: Fit): Promise<Hold> {
    const { scan } = claim;
    void this.drop(missing.map(({ part }) => part.id));
    if (missing.length > 0) this.#attach(missing);
    const own = scan.parts.map(({ id }) => present(this.#parts.get(id)));
    for (const shelved of own) {
      shelved.readers++;
      shelved.dataVersion = versionOf(scan) ?? shelved.dataVersion;
    }
    this.#newestVersion = Math.max(this.#newestVersion, scan.dataVersion ?? 0);
    const reader = { claim, company };
    this.#readers.add(reader);
    const release = () => {
      if (!this.#readers.delete(reader)) return;
      this.usedMs = performance.now();
      for (const shelved of own) {
        shelved.readers--;
        shelved.usedMs = this.usedMs;
      }
    };
    void this.drop(unwanted.filter((id) => !missing.some(({ part }) => part.id === id)));
    const mustWait = [...this.#removals].some(
      (leaving) => isExact || leaving.some(({ part }) => !claim.tolerates(part)),
    );
    try {
      const names = await settleAll(own.map(({ name }) => name));
      if (mustWait) await this.#queue(() => invariant(!this.#hasStrays, 'The kernel failed to drop a part'));
      return { local: await this.local, company, names, release };
    } catch (error) {
      release();
      throw error;
    }
  }

  /** Drops those of the parts that are here. Never rejects: a table whose drop fails is emptied before its next use. */
  async drop(ids: readonly string[]): Promise<void> {
    const leaving = ids.flatMap((id) => this.#parts.get(id) ?? []);
    if (leaving.length === 0) return;
    for (const id of ids) this.#parts.delete(id);
    await this.#remove(leaving, async (local) => local.dropParts(await Promise.all(leaving.map(({ name }) => name))));
  }

  #attach(missing: readonly Attachment[]): void {
    const names = this.#change((local) => local.attachAll(missing));
    for (const [index, { part }] of missing.entries()) {
      this.#parts.set(part.id, {
        part,
        name: names.then((all) => present(all[index])),
        readers: 0,
        usedMs: performance.now(),
      });
    }
  }

  #clear(): void {
    const leaving = [...this.#parts.values()];
    this.#parts.clear();
    this.#hasStrays = false;
    void this.#remove(leaving, (local) => local.truncate());
  }

  async #remove(leaving: readonly Shelved[], change: (local: LocalTable) => Promise<void>): Promise<void> {
    this.#removals.add(leaving);
    await this.#change(change).catch(() => undefined);
    this.#removals.delete(leaving);
  }

  #change<T>(change: (local: LocalTable) => Promise<T>): Promise<T> {
    return this.#queue(async () => {
      try {
        return await change(await this.local);
      } catch (error) {
        this.#hasStrays = true;
        throw error;
      }
    });
  }
}
