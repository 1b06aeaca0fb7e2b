/**
 * Functions that routines compute for each entry of a dictionary. A scan looks their values up by code. When the
 * dictionary has grown, only its new entries are computed.
 */
import { memoize, present, settleAll } from '#common';
import { type IntStorage, scalarType } from '#kernel';
import type { Piece, Series } from './cache.ts';
import type { HeapDictionary } from './heap-dictionary.ts';
import { Lease } from './lease.ts';
import { writeNeedles } from './needles.ts';
import { entryBytes } from './routines/interning.ts';
import type { Call } from './routines/routines.ts';
import { needleBytes } from './routines/searching.ts';
import { sortRecordBytes } from './routines/sorting.ts';
import { rangeOf } from './storage.ts';
import { copyValues } from './store.ts';
import type { Vector } from './vector.ts';
import { Workspace } from './workspace.ts';

/** `like` has the text around and between the wildcards of its pattern. */
export type EntryFunction =
  | { readonly kind: 'length' }
  | { readonly kind: 'rank' }
  | { readonly kind: 'position' | 'like' | 'member'; readonly texts: readonly string[] };

/** The first `count` entries, and the storage that their values must come in. */
export interface Entries {
  readonly dictionary: HeapDictionary;
  readonly count: number;
  readonly storage: IntStorage;
  /** The most rows that the scan can read. */
  readonly scanRows: number;
}

export interface EntryTable {
  readonly values: Vector;
  /** For ranks, the code of each. */
  readonly order?: Vector;
}

const wordType = present(scalarType('UInt32'));
/** A search of so few entries is not worth keeping. */
const keptEntriesMin = 1000;
/** For one dictionary, so that searches that never come again push out no columns. */
const keptSearchesMax = 32;
const sortMsPerEntry = 2e-4;
const searchMsPerByte = 2e-7;
/** With more entries than this for each row of the scan, the kernel's search of the rows is faster than ours. */
const searchedPerRowMax = 2;

export const orderStorage = 'i32';

function seriesFor(name: string, { dictionary, storage }: Entries, lease: Lease, isKept = true): Series {
  const series = isKept
    ? lease.derivedSeries(dictionary, `${storage} ${name}`, wordType)
    : lease.privateSeries(wordType);
  return Object.assign(series, { min: 0, max: Number(rangeOf(storage)[1]) });
}

/** Least recently used first. */
const searchesOf = new WeakMap<HeapDictionary, Set<Series>>();

function searchSeries(fn: EntryFunction, entries: Entries, lease: Lease): Series {
  const series = seriesFor(JSON.stringify(fn), entries, lease, entries.count >= keptEntriesMin);
  if (series.isPrivate) return series;
  const searches = memoize(searchesOf, entries.dictionary, () => new Set());
  searches.delete(series);
  const [oldest] = searches.add(series);
  if (oldest && searches.size > keptSearchesMax && searches.delete(oldest)) lease.cache.discard(oldest);
  return series;
}

/** The longest table of fewer entries. Those before it are of no more use. */
function earlierIn(series: Series, count: number, lease: Lease): Piece | undefined {
  const shorter = [...series.pieces.values()].filter(({ values }) => values.rows < count);
  const [last, ...others] = shorter.sort((a, b) => b.values.rows - a.values.rows);
  for (const piece of others) lease.cache.evictIfIdle(piece);
  return last && lease.find(series, last.key);
}

async function search(
  { kind, texts }: EntryFunction & { texts: readonly string[] },
  { dictionary, count }: Entries,
  start: number,
  addressOf: (code: number) => number,
  space: Workspace,
): Promise<void> {
  const runs = dictionary.runs(start, count);
  const first = writeNeedles(space, texts, present(runs.at(-1)));
  const last = first + needleBytes * (texts.length - 1);
  const between = texts.slice(1, -1).map(({ length }) => length);
  const longest = between.length > 0 ? first + needleBytes * (1 + between.indexOf(Math.max(...between))) : 0;
  const hasGaps = Number(texts.filter(Boolean).length > 1);
  const searchRun = ({ code, count, bytes }: (typeof runs)[number]) => {
    const args = [dictionary.entries + code * entryBytes, count, addressOf(code)] as const;
    const call: Call =
      kind === 'like' ? ['match', ...args, longest, first, last, hasGaps] : ['positions', ...args, first];
    return space.memory.routines.run(call, bytes);
  };
  await settleAll(runs.map(searchRun));
}

function compute(fn: Exclude<EntryFunction, { kind: 'rank' }>, entries: Entries, series: Series, lease: Lease) {
  const { dictionary, count } = entries;
  const { heap, routines } = lease.cache;
  const Values = fn.kind === 'like' || fn.kind === 'member' ? Uint8Array : Uint32Array;
  const bytes = Values.BYTES_PER_ELEMENT;
  return Workspace.useAsync(lease.cache, async (space) => {
    const address = space.allocate(count * bytes);
    const values = new Values(heap.buffer, address, count);
    const addressOf = (code: number) => address + code * bytes;
    const earlier = earlierIn(series, count, lease)?.values;
    const start = earlier?.rows ?? 0;
    if (earlier) copyValues(lease.cache, earlier, { address, storage: bytes === 1 ? 'u8' : 'u32' });
    routines.here.clear(addressOf(start), (count - start) * bytes);
    if (fn.kind === 'length')
      routines.here.lengths(dictionary.entries + start * entryBytes, count - start, addressOf(start));
    else if (fn.kind !== 'member') await search(fn, entries, start, addressOf, space);
    else for (const text of fn.texts) values[dictionary.find(text) ?? count] = 1;
    return lease.add(series, `${count}`, { values });
  });
}

/** Every query that holds one table of ranks gets the same, since a result is decoded through it after the scan. */
function ranked(entries: Entries, lease: Lease): Promise<EntryTable> {
  const { dictionary, count } = entries;
  const { heap, routines } = lease.cache;
  const [ranks, orders] = [seriesFor('rank', entries, lease), ordersOf(entries, lease)];
  const sort = async (space: Workspace) => {
    const earlier = earlierIn(orders, count, lease)?.values;
    const known = earlier?.rows ?? 0;
    const [added, order] = [count - known, space.allocate(4 * count)];
    const records = space.allocate(added * sortRecordBytes);
    await routines.run(['sort', dictionary.entries, known, added, records], 1024 * added);
    await routines.run(['merge', dictionary.entries, records, added, earlier?.address ?? 0, known, order], 8 * count);
    return lease.add(orders, `${count}`, { values: new Uint32Array(heap.buffer, order, count) });
  };
  const invert = (order: Vector) => async (space: Workspace) => {
    earlierIn(ranks, count, lease);
    const address = space.allocate(4 * count);
    await routines.run(['invert', order.address, count, address], 8 * count);
    return lease.add(ranks, `${count}`, { values: new Uint32Array(heap.buffer, address, count) });
  };
  const made = (series: Series, make: (space: Workspace) => Promise<Piece>) =>
    lease.findOrMake(series, `${count}`, () => Workspace.useAsync(lease.cache, make));
  return made(orders, sort).then(async ({ values: order }) => ({
    values: (await made(ranks, invert(order))).values,
    order,
  }));
}

const ordersOf = (entries: Entries, lease: Lease) => seriesFor('order', { ...entries, storage: orderStorage }, lease);

/** The entries that no table of the series has yet. */
function missingFrom(series: Series, { count }: Entries): number {
  const lengths = [...series.pieces.values()].map(({ values }) => values.rows);
  return count - Math.max(0, ...lengths.filter((rows) => rows <= count));
}

/** What making the table takes, unless the kernel would take longer for the scan. */
function costMsOf(fn: EntryFunction, entries: Entries, lease: Lease): number {
  if (fn.kind === 'rank') return sortMsPerEntry * missingFrom(ordersOf(entries, lease), entries);
  const { dictionary, count, scanRows } = entries;
  if (fn.kind === 'length' || fn.kind === 'member' || count < keptEntriesMin) return 0;
  const missing = missingFrom(searchSeries(fn, entries, lease), entries);
  return missing > searchedPerRowMax * scanRows ? (searchMsPerByte * dictionary.bytes * missing) / count : 0;
}

function findOrMake(fn: EntryFunction, entries: Entries, lease: Lease): Promise<EntryTable> {
  if (fn.kind === 'rank') return ranked(entries, lease);
  const series = fn.kind === 'length' ? seriesFor(fn.kind, entries, lease) : searchSeries(fn, entries, lease);
  return lease.findOrMake(series, `${entries.count}`, () => compute(fn, entries, series, lease));
}

/** It is valid while the lease is held. Declines if the query should not wait for it. */
export async function entryTable(
  fn: EntryFunction,
  entries: Entries,
  lease: Lease,
  signal: AbortSignal,
): Promise<EntryTable> {
  const [{ dictionary }, { cache }] = [entries, lease];
  const run = async () => {
    if (dictionary.use.series === 0) return;
    const own = new Lease(cache);
    own.privateSeries(wordType, dictionary);
    await ranked(entries, own).finally(() => own.release());
  };
  const costMs = costMsOf(fn, entries, lease);
  if (costMs > 0) {
    // A search may never come again, so none is done ahead.
    const later = fn.kind === 'rank' ? run : undefined;
    cache.backlog.admit(
      [{ key: `${dictionary.id} ${JSON.stringify(fn)}`, costMs, fits: () => true, run: later }],
      signal,
    );
  }
  return findOrMake(fn, entries, lease);
}
