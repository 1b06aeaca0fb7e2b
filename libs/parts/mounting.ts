/**
 * The steps of one mount: read the parts' heads, hold their bundles in the cache, attach them, fetch the blocks. On a
 * cold worker that is two round trips to the store, one for the heads and one for the blocks.
 */
import type { Part } from '#catalog';
import { present, settleAll } from '#common';
import type { KernelProcess, Vocabulary } from '#kernel';
import { integerLiteral, type Setting } from '#sql';
import type { ObjectStore } from '#vfs';
import type { CachedPart } from './cached-part.ts';
import { mending, suggestsDamage } from './damage.ts';
import { decompressedSettings } from './decompressed.ts';
import { downloadBlocks } from './download.ts';
import { fitCached } from './fitting.ts';
import type { PartIndex } from './format.ts';
import { joinPruningSettings } from './join-pruning.ts';
import { nanGuards } from './nan.ts';
import {
  columnsRead,
  fitsProjection,
  narrowestColumns,
  partNeeds,
  SmallestColumns,
  surelyReadsAColumn,
} from './needs.ts';
import type { PartCache, PartNeed } from './part-cache.ts';
import type { QueryUses } from './query-uses.ts';
import { intersection } from './ranges.ts';
import type { RecentColumns } from './recent-columns.ts';
import { type HeldScan, needsExactTable, type RowRanges, restriction, slicedRows } from './restriction.ts';
import { orderOf, orderSettings } from './row-order.ts';
import { definitionOf, localDatabase, type TableScan } from './schema.ts';
import { isWorthSelecting, keyCondition, selectedRows } from './selective.ts';
import type { Hold } from './shelf.ts';
import type { Shelves } from './shelves.ts';

/** Parts held in place for one statement. */
export interface Mount {
  readonly process: KernelProcess;
  /** What the statement must run with, after its own settings, to see these parts and no others. */
  readonly settings: readonly Setting[];
  /** What makes a client's query faster and leaves its result alone. These go before its own settings. */
  tuning(): Promise<Setting[]>;
  /** Points printed SQL at the local tables that hold the parts. */
  localize(sql: string): string;
  /** The kernel's name for a part of the first scan: its `_part`. */
  nameOf(part: Part): string;
  release(): void;
}

export interface MountContext {
  readonly store: ObjectStore;
  readonly cache: PartCache;
  readonly process: KernelProcess;
  readonly shelves: Shelves;
  readonly vocabulary: Vocabulary;
  readonly recent: RecentColumns;
  readonly uses: QueryUses;
  readonly settings?: readonly Setting[];
  readonly signal?: AbortSignal;
}

interface ScanPlan {
  readonly scan: TableScan;
  /** Those that the query names. */
  readonly columns: ReadonlySet<string>;
  readonly needs: readonly PartNeed[];
  readonly usesProjections: boolean;
  tolerates(part: Part): boolean;
}

interface ReadyScan extends HeldScan {
  readonly guards: readonly Setting[];
  /** The rows whose blocks are fetched. */
  readonly fetched: RowRanges;
}

/** Otherwise the kernel reads on through the gap between two ranges. */
const noReadingThrough = ['merge_tree_min_rows_for_seek', 'merge_tree_min_bytes_for_seek'].map((name) => ({
  name,
  value: integerLiteral(0),
}));

const noProjections = { name: 'optimize_use_projections', value: integerLiteral(0) };

export async function mountScans(scans: readonly TableScan[], context: MountContext): Promise<Mount> {
  const { store, cache, process, signal } = context;
  const indexes = await cache.indexesOf(
    scans.flatMap(({ parts }) => parts),
    signal,
  );
  const plans = byScan(scans, indexes).map(([scan, own]) => planScan(scan, own, context));
  const lease = await cache.acquire(
    plans.flatMap(({ needs }) => needs),
    signal,
  );
  const holds: Hold[] = [];
  const release = () => {
    for (const hold of holds) hold.release();
    lease.release();
  };
  try {
    const ready = await settleAll(
      byScan(scans, lease.parts).map(([, parts], at) => readyScan(present(plans[at]), parts, holds, context)),
    );
    const mend = async () => {
      const checks = byScan(scans, lease.distrust()).map(async ([, parts], at) => {
        const { fetched, hold } = present(ready[at]);
        await settleAll(parts.map((part) => part.prepare(process)));
        link(parts, hold);
        return downloadBlocks(
          store,
          [...parts.flatMap(({ headWants }) => headWants), ...wantsOf(parts, fetched)],
          signal,
        );
      });
      return (await settleAll(checks)).includes(true);
    };
    let names: Map<string, string | undefined> | undefined;
    return {
      process: mending(process, mend),
      settings: [
        ...ready.flatMap(({ guards }) => guards),
        ...(ready.some(({ fetched }) => fetched.size > 0) ? noReadingThrough : []),
        ...orderSettings(scans),
        ...restriction(ready),
      ],
      async tuning() {
        const reads = ready.map(({ scan, hold }, at) => ({
          scan,
          local: hold.local,
          columns: present(plans[at]).columns,
        }));
        return [
          ...joinPruningSettings(scans, context.uses),
          ...(await decompressedSettings(context.uses.query, reads)),
        ];
      },
      localize: (sql) => ready.reduce(redirect, sql),
      nameOf(part) {
        names ??= new Map(
          ready.slice(0, 1).flatMap(({ scan, hold }) => scan.parts.map(({ id }, at) => [id, hold.names[at]])),
        );
        return present(names.get(part.id));
      },
      release,
    };
  } catch (error) {
    try {
      if (suggestsDamage(error)) lease.distrust();
    } finally {
      release();
    }
    throw error;
  }
}

/** Splits a list that has an item for each part of each scan. */
function byScan<T>(scans: readonly TableScan[], items: readonly T[]): [TableScan, T[]][] {
  let end = 0;
  return scans.map((scan) => {
    end += scan.parts.length;
    return [scan, items.slice(end - scan.parts.length, end)];
  });
}

function planScan(scan: TableScan, stored: readonly PartIndex[], context: MountContext): ScanPlan {
  const { cache, shelves, uses, recent, settings = [] } = context;
  const indexes = stored.map((index, at) => fitCached(index, present(scan.parts[at]), scan));
  const knownIndex = (part: Part) => {
    const index = cache.knownIndex(part);
    return index && fitCached(index, part, scan);
  };
  const columns = columnsRead(scan, uses, settings);
  const read = new Set(columns);
  let tolerates = (_: Part) => true;
  if (indexes.some(({ bundles }) => bundles.length > 0) && !surelyReadsAColumn(scan, uses)) {
    for (const name of narrowestColumns(scan)) read.add(name);
    const smallest = new SmallestColumns(indexes);
    // Allowing for the parts that are attached now spares us a table of our own.
    const neighbours = scan.isComplete ? [] : shelves.partsOf(scan).flatMap((part) => knownIndex(part) ?? []);
    for (const index of [...indexes, ...neighbours]) for (const name of smallest.in(index)) read.add(name);
    tolerates = (part) => {
      const index = knownIndex(part);
      return index !== undefined && smallest.in(index).every((name) => read.has(name));
    };
  }
  if (scan.parts.length > 0) recent.note(scan, read);
  const isForced = [...settings, ...uses.settings].some(({ name }) => name.includes('_projection'));
  const usesProjections = fitsProjection(scan, isForced ? new Set() : columns);
  return { scan, columns, needs: partNeeds(scan, indexes, read, usesProjections), usesProjections, tolerates };
}

/** Adds its hold to `holds`, also if it then fails. */
async function readyScan(
  { scan, columns, usesProjections, tolerates }: ScanPlan,
  parts: readonly CachedPart[],
  holds: Hold[],
  { store, process, shelves, vocabulary, uses, settings, signal }: MountContext,
): Promise<ReadyScan> {
  // A SETTINGS clause inside the query can undo those that keep the kernel within the ranges.
  const canFetchRanges = uses.settings.length === 0;
  const hasHoles = parts.some((part) => part.bundleWants().length > 0);
  const known =
    hasHoles && canFetchRanges && settings && !usesProjections ? keyCondition(scan, uses, vocabulary) : undefined;
  const condition = known && isWorthSelecting(parts) ? known : undefined;
  let rows = slicedRows(scan);
  const fetched = () => (canFetchRanges ? rows : new Map());
  const fetch = () => (hasHoles ? downloadBlocks(store, wantsOf(parts, fetched()), signal) : undefined);

  async function attach(): Promise<{ hold: Hold; guards: Setting[] }> {
    await downloadBlocks(
      store,
      parts.flatMap(({ headWants }) => headWants),
      signal,
    );
    await settleAll(parts.map((part) => part.prepare(process)));
    // A projection does not know its part, by which we filter.
    const needsExact = usesProjections || needsExactTable(scan, rows.size > 0 || condition !== undefined);
    const hold = await shelves.hold({
      scan,
      attachments: parts,
      needsExact,
      tolerates,
      ...orderOf(scan, uses, settings),
    });
    holds.push(hold);
    link(parts, hold);
    const isUnfit = definitionOf(scan.schema).projections && !usesProjections;
    return { hold, guards: [...(isUnfit ? [noProjections] : []), ...(await nanGuards(scan, columns, hold.local))] };
  }

  // The kernel attaches while the blocks are on their way, unless it must first say which.
  const attaching = attach();
  await settleAll<unknown>([attaching, Promise.resolve(condition ? undefined : fetch())]);
  const { hold, guards } = await attaching;
  if (condition) {
    const selected = await selectedRows({ scan, hold, parts }, condition, [...(settings ?? []), ...guards], signal);
    rows = new Map([
      ...rows,
      ...[...selected].map(([id, ranges]) => [id, intersection(ranges, rows.get(id) ?? ranges)] as const),
    ]);
    await fetch();
  }
  return { scan, hold, rows, guards, fetched: fetched() };
}

function wantsOf(parts: readonly CachedPart[], rows: RowRanges) {
  return parts.flatMap((cached) => cached.bundleWants(rows.get(cached.part.id)));
}

function link(parts: readonly CachedPart[], { local, names }: Hold): void {
  for (const [at, part] of parts.entries()) part.linkInto(local, present(names[at]));
}

function redirect(sql: string, { scan, hold }: HeldScan): string {
  const [from, to] = [localDatabase(scan), hold.local.database];
  return from === to ? sql : sql.replace(new RegExp(`\\b${from}(?=\`?\\.)`, 'g'), to);
}
