/** Columns in memory under one byte budget. The least recently used go first, and pinned ones stay. */

import pLimit, { type LimitFunction } from 'p-limit';
import { invariant, memoize, present } from '#common';
import type { ScalarType, Storage } from '#kernel';
import { Declined } from '#planner';
import type { Assembled } from './assemble.ts';
import { Backlog } from './backlog.ts';
import type { Dictionary } from './dictionary.ts';
import type { Heap } from './heap.ts';
import { HeapDictionary } from './heap-dictionary.ts';
import type { Lease } from './lease.ts';
import { Routines } from './routines/routines.ts';
import { restoreVector, storeVector } from './store.ts';
import { narrowestStorage, type Vector, vectorBytes } from './vector.ts';
import type { Memory } from './workspace.ts';

/** All that is cached of one expression over one table. */
export class Series {
  readonly key: string;
  readonly type: ScalarType;
  readonly dictionary: HeapDictionary | undefined;
  readonly pieces = new Map<string, Piece>();
  /** The range of all that it has held. Its pieces share one storage, so that one compiled loop reads them all. */
  min = Number.POSITIVE_INFINITY;
  max = Number.NEGATIVE_INFINITY;
  leases = 0;
  /** Of no use to later queries, so its pieces go as soon as they are unpinned. */
  isPrivate = false;
  isDropped = false;
  /** The dictionary that it was computed from, and is of no use without. */
  source: Dictionary | undefined;
  #turns: LimitFunction | undefined;

  constructor(key: string, type: ScalarType, dictionary: HeapDictionary | undefined) {
    this.key = key;
    this.type = type;
    this.dictionary = dictionary;
    if (this.dictionary) this.dictionary.use.series++;
  }

  get storage(): Storage {
    return narrowestStorage(this.type.storage, this.min, this.max);
  }

  /** One query at a time adds to it, so that nothing is made twice. Those that find what they need never wait. */
  inTurn<T>(add: () => Promise<T>): Promise<T> {
    this.#turns ??= pLimit(1);
    return this.#turns(add);
  }
}

/** A series' values for one slice of a part, or for one domain of a lookup. */
export interface Piece {
  readonly series: Series;
  readonly key: string;
  readonly values: Vector;
  readonly nulls?: Vector;
  pins: number;
  /** When a query last read it. For one that a kept lease holds, that may be later. */
  usedMs: number;
}

export class OverBudget extends Declined {
  constructor() {
    super('its columns do not fit in the memory budget');
  }
}

/** Charged for the JavaScript objects of each block in the heap, which also bounds their number. */
const blockOverheadBytes = 4096;

const keptLeasesMax = 512;

const vectorsOf = ({ values, nulls }: Piece) => (nulls ? [values, nulls] : [values]);

/** With their dictionaries. */
function bytesIn(pieces: readonly Piece[]): number {
  const dictionaries = new Set(pieces.map(({ series }) => series.dictionary));
  const sizes = [...pieces.flatMap(vectorsOf).map(vectorBytes), ...[...dictionaries].map((it) => it?.bytes ?? 0)];
  return sizes.reduce((sum, bytes) => sum + bytes, 0);
}

export interface CacheOptions {
  /** For routines. */
  readonly threads?: number;
  readonly loadWaitMsMax?: number;
}

export class ColumnCache implements Memory {
  readonly heap: Heap;
  readonly bytesMax: number;
  readonly backlog: Backlog;
  readonly routines: Routines;
  bytesUsed = 0;
  readonly #series = new Map<string, Series>();
  readonly #derived = new WeakMap<Dictionary, Set<Series>>();
  /** Unpinned pieces, oldest first. */
  #idle = new Set<Piece>();
  /** Leases that outlive their query, for the next one like it. Least recently used first. */
  readonly #kept = new Map<Lease, () => void>();

  constructor(
    heap: Heap,
    bytesMax: number,
    { threads = 1, loadWaitMsMax = Number.POSITIVE_INFINITY }: CacheOptions = {},
  ) {
    this.heap = heap;
    this.bytesMax = bytesMax;
    this.backlog = new Backlog(loadWaitMsMax);
    this.routines = new Routines(heap, threads);
  }

  /** What the series holds of these slices, and has not used after `sinceMs`. */
  bytesUnusedSince({ pieces }: Series, slices: readonly { readonly key: string }[], sinceMs: number): number {
    return bytesIn(slices.flatMap(({ key }) => pieces.get(key) ?? []).filter(({ usedMs }) => usedMs <= sinceMs));
  }

  bytesUsedSince(sinceMs: number): number {
    if (sinceMs === Number.POSITIVE_INFINITY) return 0;
    for (const lease of this.#kept.keys()) lease.stampPieces();
    const pieces = [...this.#series.values()].flatMap((series) => [...series.pieces.values()]);
    return bytesIn(pieces.filter(({ usedMs }) => usedMs > sinceMs));
  }

  has(key: string): boolean {
    return Boolean(this.#series.get(key)?.pieces.size);
  }

  /** Given a dictionary, its values are codes of that one. */
  openSeries(key: string, type: ScalarType, borrowed?: Dictionary): Series {
    invariant(!borrowed || borrowed instanceof HeapDictionary, 'A series can borrow only from another');
    const dictionary = () => borrowed ?? (type.family === 'string' ? new HeapDictionary(this) : undefined);
    const series = memoize(this.#series, key, () => new Series(key, type, dictionary()));
    series.leases++;
    return series;
  }

  /** Has the series leave with the dictionary. */
  derive(series: Series, source: Dictionary): void {
    series.source = source;
    memoize(this.#derived, source, () => new Set()).add(series);
  }

  closeSeries(series: Series): void {
    series.leases--;
    this.#dropIfUnused(series);
  }

  /** Holds the lease until memory is short, so that a query can share it in place of pinning each piece. */
  keep(lease: Lease, onDropped: () => void): void {
    this.#kept.set(lease.retain(), onDropped);
    this.#dropKept(keptLeasesMax);
  }

  /** Marks a kept lease as used. */
  touch(lease: Lease): void {
    const onDropped = present(this.#kept.get(lease));
    this.#kept.delete(lease);
    this.#kept.set(lease, onDropped);
    lease.usedMs = performance.now();
  }

  /** Those who hold the series go on with it, and all others get a new one. */
  discard(series: Series): void {
    if (this.#series.get(series.key) === series) this.#series.delete(series.key);
    series.isPrivate = true;
    for (const piece of series.pieces.values()) this.evictIfIdle(piece);
  }

  evictIfIdle(piece: Piece): void {
    if (piece.pins === 0) this.#evict(piece);
  }

  pin(piece: Piece): void {
    if (piece.pins++ === 0) this.#idle.delete(piece);
  }

  unpin(piece: Piece): void {
    if (--piece.pins > 0) return;
    if (piece.series.pieces.get(piece.key) !== piece) {
      this.#free(piece);
      return;
    }
    this.#idle.add(piece);
    if (piece.series.isPrivate) this.#evict(piece);
  }

  /** The new piece is pinned once. */
  add(series: Series, key: string, { values, nulls }: Assembled): Piece {
    const stored = storeVector(this, values, (min, max) => {
      series.min = Math.min(series.min, min);
      series.max = Math.max(series.max, max);
      return series.storage;
    });
    return this.#install(series, key, stored, () => nulls && storeVector(this, nulls, () => 'i8'));
  }

  /** Replaces a pinned piece by a copy in its series' storage. The copy is pinned once. */
  widen({ series, key, values, nulls }: Piece): Piece {
    const copy = (vector: Vector, storage: Storage) => restoreVector(this, vector, storage);
    return this.#install(series, key, copy(values, series.storage), () => nulls && copy(nulls, nulls.storage));
  }

  #install(series: Series, key: string, values: Vector, storeNulls: () => Vector | undefined): Piece {
    try {
      const piece = { series, key, values, nulls: storeNulls(), pins: 1, usedMs: 0 };
      const replaced = series.pieces.get(key);
      if (replaced) this.#evict(replaced);
      series.pieces.set(key, piece);
      return piece;
    } catch (error) {
      this.#freeVector(values);
      throw error;
    }
  }

  allocate(bytes: number): number {
    return this.#allocate(bytes, bytes + blockOverheadBytes);
  }

  allocateBriefly(bytes: number): number {
    return this.#allocate(bytes, 0);
  }

  free(address: number, bytes: number): void {
    this.heap.free(address, bytes);
    this.bytesUsed -= bytes + blockOverheadBytes;
  }

  #allocate(bytes: number, charge: number): number {
    if (charge > this.bytesMax || bytes > this.heap.bytes.length) throw new OverBudget();
    for (;;) {
      const address = this.bytesUsed + charge <= this.bytesMax ? this.heap.allocate(bytes) : 0;
      if (address !== 0) {
        this.bytesUsed += charge;
        return address;
      }
      if (this.#kept.size > 0) {
        this.#dropKept(0);
        this.#idle = new Set([...this.#idle].sort((a, b) => a.usedMs - b.usedMs));
        continue;
      }
      const [oldest] = this.#idle;
      if (!oldest) throw new OverBudget();
      this.#evict(oldest);
    }
  }

  #dropKept(leftMax: number): void {
    for (const [lease, onDropped] of this.#kept) {
      if (this.#kept.size <= leftMax) return;
      this.#kept.delete(lease);
      onDropped();
      lease.stampPieces();
      lease.release();
    }
  }

  /** A pinned piece is freed by its last `unpin`. */
  #evict(piece: Piece): void {
    piece.series.pieces.delete(piece.key);
    if (this.#idle.delete(piece)) this.#free(piece);
  }

  #free(piece: Piece): void {
    for (const vector of vectorsOf(piece)) this.#freeVector(vector);
    this.#dropIfUnused(piece.series);
  }

  #freeVector(vector: Vector): void {
    this.free(vector.address, vectorBytes(vector));
  }

  #dropIfUnused(series: Series): void {
    if (series.leases > 0 || series.pieces.size > 0 || series.isDropped) return;
    series.isDropped = true;
    if (this.#series.get(series.key) === series) this.#series.delete(series.key);
    const { source, dictionary } = series;
    if (source) this.#derived.get(source)?.delete(series);
    if (!dictionary || --dictionary.use.series > 0) return;
    dictionary.free();
    for (const derived of this.#derived.get(dictionary) ?? []) this.discard(derived);
  }
}
