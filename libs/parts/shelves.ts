/**
 * One kernel process's local tables. Each of our tables has a first one, under the name that bound queries use. A
 * statement that would have to wait for that one's readers gets a copy, which shares the files.
 */
import type { Part } from '#catalog';
import { memoize, present } from '#common';
import type { KernelProcess } from '#kernel';
import { LocalTable } from './local-table.ts';
import { localDatabase, type TableScan } from './schema.ts';
import { type Claim, type Fit, type Hold, Shelf } from './shelf.ts';

/** Rough times, in units of one part's attachment. */
const costs = { drop: 3, create: 30 };

export class Shelves {
  readonly #process: KernelProcess;
  readonly #idleMsMax: number;
  /** By the database of the first. */
  readonly #byTable = new Map<string, Shelf[]>();
  #copies = 0;
  #sweptMs = performance.now();
  /** A name can be used again only once its table is gone. */
  #dropping: Promise<unknown> = Promise.resolve();

  constructor(process: KernelProcess, idleMsMax: number) {
    this.#process = process;
    this.#idleMsMax = idleMsMax;
  }

  define(scan: TableScan): Promise<LocalTable> {
    return present(this.#shelvesOf(scan)[0]).local;
  }

  /** Those in the first local table. */
  partsOf(scan: TableScan): Part[] {
    return this.#byTable.get(localDatabase(scan))?.[0]?.parts ?? [];
  }

  hold(claim: Claim): Promise<Hold> {
    const shelves = this.#shelvesOf(claim.scan);
    let best: { shelf: Shelf; fit: Fit } | undefined;
    // Short of a complete scan, a few parts must not clear a full table for themselves.
    let costMax = costs.create + claim.attachments.length;
    for (const shelf of shelves) {
      const fit = shelf.fit(claim);
      if (!fit) continue;
      if (!fit.isExact || claim.scan.isComplete) return shelf.hold(claim, fit);
      const cost = fit.missing.length + costs.drop * fit.unwanted.length;
      if (cost < costMax) [best, costMax] = [{ shelf, fit }, cost];
    }
    if (best) return best.shelf.hold(claim, best.fit);
    const copy = this.#create(`${localDatabase(claim.scan)}_copy${this.#copies++}`, claim.scan);
    shelves.push(copy);
    return copy.hold(claim, present(copy.fit(claim)));
  }

  /** No statement may be holding the part. */
  async dropPart(id: string): Promise<void> {
    await Promise.all([...this.#byTable.values()].flat().map((shelf) => shelf.drop([id])));
  }

  #shelvesOf(scan: TableScan): Shelf[] {
    const database = localDatabase(scan);
    const shelves = memoize(this.#byTable, database, () => [this.#create(database, scan)]);
    present(shelves[0]).usedMs = performance.now();
    this.#sweep(present(shelves[0]));
    return shelves;
  }

  #create(database: string, scan: TableScan): Shelf {
    const shelf = new Shelf(
      this.#dropping.then(() => LocalTable.create(this.#process, database, scan, { isStored: true })),
    );
    shelf.local.catch(() => this.#forget(localDatabase(scan), shelf));
    return shelf;
  }

  /** The kernel knows a decompressed block by its path, which the next table of this name will use for other rows. */
  async #drop(shelf: Shelf): Promise<void> {
    await (await shelf.local).drop().finally(() => this.#process.run('SYSTEM DROP UNCOMPRESSED CACHE'));
  }

  #forget(database: string, shelf: Shelf): void {
    const shelves = this.#byTable.get(database) ?? [];
    const index = shelves.indexOf(shelf);
    if (index === 0) this.#byTable.delete(database);
    else if (index > 0) shelves.splice(index, 1);
  }

  /** Tables pile up only while new ones are used, so this needs no timer. */
  #sweep(wanted: Shelf): void {
    const nowMs = performance.now();
    if (nowMs - this.#sweptMs < this.#idleMsMax / 10) return;
    this.#sweptMs = nowMs;
    for (const [database, shelves] of this.#byTable) {
      for (const shelf of shelves.toReversed()) {
        const hasCopies = shelf === shelves[0] && shelves.length > 1;
        if (shelf === wanted || hasCopies || !shelf.isIdle || nowMs - shelf.usedMs < this.#idleMsMax) continue;
        this.#forget(database, shelf);
        this.#dropping = this.#dropping.then(() => this.#drop(shelf)).catch(() => undefined);
      }
    }
  }
}
