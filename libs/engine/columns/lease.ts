import { memoize } from '#common';
import type { ScalarType } from '#kernel';
import type { Assembled } from './assemble.ts';
import type { ColumnCache, Piece, Series } from './cache.ts';
import type { Dictionary } from './dictionary.ts';

let privateCount = 0;

/** What one query holds of the cache. */
export class Lease {
  readonly cache: ColumnCache;
  usedMs = performance.now();
  readonly #series = new Map<string, Series>();
  readonly #pieces = new Map<Series, Map<string, Piece>>();
  /** Pinned once more, since a wider copy can take their place while a scan still points to them. */
  readonly #inUse = new Set<Piece>();
  readonly #shared: Lease[] = [];
  #holders = 1;

  /** Lends one for as long as `use` runs. */
  static borrow<T>(cache: ColumnCache, use: (lease: Lease) => T): T {
    const lease = new Lease(cache);
    try {
      return use(lease);
    } finally {
      lease.release();
    }
  }

  constructor(cache: ColumnCache) {
    this.cache = cache;
  }

  /** It will take one more `release`. */
  retain(): this {
    this.#holders++;
    return this;
  }

  /** Holds all that the other does. */
  share(other: Lease): void {
    this.#shared.push(other.retain());
  }

  /** With a borrowed dictionary, the key must hold its id. */
  series(key: string, type: ScalarType, borrowed?: Dictionary): Series {
    return memoize(this.#series, key, () => this.cache.openSeries(key, type, borrowed));
  }

  privateSeries(type: ScalarType, borrowed?: Dictionary): Series {
    return Object.assign(this.series(`private ${privateCount++}`, type, borrowed), { isPrivate: true });
  }

  derivedSeries(source: Dictionary, name: string, type: ScalarType): Series {
    const series = this.series(`of ${source.id} ${name}`, type);
    this.cache.derive(series, source);
    return series;
  }

  /** `make` must add the piece. */
  async findOrMake(series: Series, key: string, make: () => Promise<Piece>): Promise<Piece> {
    return this.find(series, key) ?? series.inTurn(async () => this.find(series, key) ?? make());
  }

  /** Pins the piece if it is cached. */
  find(series: Series, key: string): Piece | undefined {
    const held = this.#heldOf(series).get(key);
    if (held) return held;
    const piece = series.pieces.get(key);
    if (!piece) return undefined;
    this.cache.pin(piece);
    return this.#hold(piece);
  }

  add(series: Series, key: string, assembled: Assembled): Piece {
    return this.#hold(this.cache.add(series, key, assembled));
  }

  /** The piece in its series' present storage. */
  conformed(piece: Piece): Piece {
    const fitting = piece.values.storage === piece.series.storage ? piece : this.#hold(this.cache.widen(piece));
    if (!this.#inUse.has(fitting)) this.cache.pin(fitting);
    this.#inUse.add(fitting);
    return fitting;
  }

  /** Passes the time of its last use on to all that it holds. */
  stampPieces(usedMs = this.usedMs): void {
    for (const other of this.#shared) other.stampPieces(usedMs);
    for (const pieces of this.#pieces.values())
      for (const piece of pieces.values()) piece.usedMs = Math.max(piece.usedMs, usedMs);
  }

  release(): void {
    if (--this.#holders > 0) return;
    for (const other of this.#shared) other.release();
    for (const piece of this.#inUse) this.cache.unpin(piece);
    for (const pieces of this.#pieces.values()) for (const piece of pieces.values()) this.cache.unpin(piece);
    for (const series of this.#series.values()) this.cache.closeSeries(series);
    this.#inUse.clear();
    this.#pieces.clear();
    this.#series.clear();
  }

  #heldOf(series: Series): Map<string, Piece> {
    return memoize(this.#pieces, series, () => new Map<string, Piece>());
  }

  #hold(piece: Piece): Piece {
    const held = this.#heldOf(piece.series);
    const earlier = held.get(piece.key);
    held.set(piece.key, piece);
    piece.usedMs = Math.max(piece.usedMs, this.usedMs);
    if (earlier) this.cache.unpin(earlier);
    return piece;
  }
}
