/** One write: fills staging tables, and uploads the parts that they get. */
import type { NewPart } from '#catalog';
import { present, settleAll } from '#common';
import type { LocalTable } from '#parts';
import type { Destination } from '#planner';
import { hashesIn } from './hash-rows.ts';
import { mergeAll } from './merge.ts';
import type { Inlet, StagingTables } from './staging-tables.ts';
import { type Outlets, Upload } from './upload.ts';

export class Staging {
  readonly #tables: StagingTables;
  readonly #uploads: readonly (Upload | undefined)[];
  readonly #signal: AbortSignal;

  constructor(tables: StagingTables, to: Destination, { store, readers }: Outlets, signal: AbortSignal) {
    const scans = [to.table, ...(to.flow?.tables ?? [])];
    const target = { store, readers, keyPrefix: to.keyPrefix, appliesTtl: to.purpose?.appliesTtl, signal };
    this.#tables = tables;
    this.#signal = signal;
    this.#uploads = tables.stages.map(
      ({ local, earlierParts }, index) =>
        local && new Upload(local, { ...target, schema: present(scans[index]).schema, earlierParts }),
    );
  }

  /** Where the statement's own rows go. */
  get inlet(): Inlet {
    return present(this.#tables.stages[0]).inlet;
  }

  /** The same, for a destination that holds parts. */
  get table(): LocalTable {
    return present(this.#tables.stages[0]?.local);
  }

  /** Whether no earlier write has left rows in it. */
  get isEmpty(): boolean {
    return this.#tables.stages.every(({ earlierParts }) => earlierParts.size === 0);
  }

  /** Uploads parts as `filling` makes them. */
  async alongside(filling: Promise<unknown>): Promise<void> {
    await settleAll([filling, ...this.#uploads.flatMap((upload) => upload?.alongside(filling) ?? [])]);
  }

  /** Only before this write has uploaded anything. */
  clear(): Promise<void> {
    return this.#tables.truncate();
  }

  /** Leaves each table one part for each partition. It must have been empty before this write. */
  async merge(): Promise<void> {
    await settleAll(this.#tables.stages.flatMap(({ local }) => (local ? mergeAll(local, this.#signal) : [])));
  }

  /** The uploaded parts of each table, and the hashes by their keys. `isSmall` says that all the parts are. */
  async finish(isSmall: boolean): Promise<{ parts: NewPart[][]; hashes: ReadonlyMap<string, string> }> {
    const { process, hashes: table } = this.#tables;
    const hashing = table ? hashesIn(process, table) : Promise.resolve(new Map<string, string>());
    const uploading = settleAll(this.#uploads.map(async (upload) => (await upload?.finish(isSmall)) ?? []));
    await settleAll<unknown>([hashing, uploading]);
    return { parts: await uploading, hashes: await hashing };
  }

  async abandon(): Promise<void> {
    await Promise.all(this.#uploads.map((upload) => upload?.abandon()));
  }
}
