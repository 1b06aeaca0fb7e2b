/** Brings the inputs and lookups of a plan into memory. */
import { LRUCache } from 'lru-cache';
import { memoize, present, QueryError, rowsIn, settleAll, unlessAborted } from '#common';
import type { Kernel, ScalarType, Storage } from '#kernel';
import { type Mounts, type Slice, scannedSlices, type TableScan } from '#parts';
import { Declined, decline } from '#planner';
import type { InputTerm, LookupTerm } from '../plan/plan.ts';
import { type Chore, noRoom } from './backlog.ts';
import { batchRowsMax, inBatches } from './batches.ts';
import { type ColumnCache, OverBudget, type Piece, type Series } from './cache.ts';
import { computedSlices } from './computed.ts';
import type { Dictionary } from './dictionary.ts';
import { areVaried, isPlainString, loadCostMs, Sizes } from './estimates.ts';
import { type AnySlice, Filler, isStored, type Request, seriesKey, seriesOf } from './filler.ts';
import { HeapDictionary } from './heap-dictionary.ts';
import { Lease } from './lease.ts';
import { computeLookup, domainKey } from './lookups.ts';
import { WarmLoads } from './warm.ts';

export type Vectors = Pick<Piece, 'values' | 'nulls'>;

/** An input's values over the slices of one scan. */
export interface LoadedInput {
  readonly kind: 'input';
  readonly type: ScalarType;
  readonly storage: Storage;
  readonly dictionary?: Dictionary;
  readonly pieces: readonly Vectors[];
  readonly min: number;
  readonly max: number;
  readonly hasNulls: boolean;
}

/** A function's values for `first`, `first + 1` and so on, and lastly for NULL if the column has one. */
export interface LoadedLookup {
  readonly kind: 'lookup';
  readonly column: LoadedInput;
  readonly first: number;
  readonly piece: Vectors;
  readonly dictionary?: Dictionary;
}

export interface Loaded {
  readonly slices: readonly Pick<Slice, 'rows'>[];
  /** By the SQL of the term. */
  readonly leaves: ReadonlyMap<string, LoadedInput | LoadedLookup>;
}

/** What a query reads of one table. */
export interface Need {
  readonly table: TableScan;
  readonly terms: readonly Leaf[];
}

/** An input could not be loaded. A lookup over it can still be computed for every row. */
class Unloadable extends Declined {}

const unlessUnloadable = <T>(load: Promise<T>) =>
  load.catch((error) => (error instanceof Unloadable ? undefined : Promise.reject(error)));

type Leaf = InputTerm | LookupTerm;

const failureMsMax = 600_000;
/** Other queries may have held the memory, so a load that did not fit is tried again, for a small share of the time. */
const restPerFailedMs = 20;

const keysByTerms = new WeakMap<readonly Leaf[], string>();

const termsKey = (terms: readonly Leaf[]) =>
  memoize(keysByTerms, terms, () => terms.map(({ kind, sql }) => `${kind} ${sql}`).join('\n'));
const lookupKey = (table: TableScan, { sql }: LookupTerm) => seriesKey(table, `lookup ${sql}`);
const needKey = ({ table, terms }: Need) => seriesKey(table, termsKey(terms));

/** The lease must hold the series' piece for each slice. */
export function inputOf(series: Series, slices: readonly Pick<Slice, 'key'>[], lease: Lease): LoadedInput {
  const pieces = slices.map((slice) => lease.conformed(present(lease.find(series, slice.key))));
  const { type, dictionary } = series;
  const loaded = { kind: 'input', type, dictionary, pieces, hasNulls: pieces.some((piece) => piece.nulls) } as const;
  if (pieces.length === 0) return { ...loaded, storage: type.storage, min: 0, max: 0 };
  const min = pieces.reduce((low, piece) => Math.min(low, piece.values.min), Number.POSITIVE_INFINITY);
  const max = pieces.reduce((high, piece) => Math.max(high, piece.values.max), Number.NEGATIVE_INFINITY);
  return { ...loaded, storage: series.storage, min, max };
}

export class Loader {
  readonly #kernel: Kernel;
  readonly #mounts: Mounts;
  readonly #filler: Filler;
  readonly #parallelism: number;
  readonly #sizes = new Sizes();
  /** Why a load failed, kept so that each query does not pay for finding out. */
  readonly #failures = new LRUCache<string, string>({ max: 10_000, ttl: failureMsMax });
  readonly #warm = new WarmLoads<Loaded>();
  /** By table, while small parts of it are being loaded. */
  readonly #smallLoads = new Map<string, Promise<unknown>>();

  constructor(kernel: Kernel, mounts: Mounts, parallelism: number) {
    this.#kernel = kernel;
    this.#mounts = mounts;
    this.#parallelism = parallelism;
    this.#filler = new Filler(kernel, mounts, this.#sizes, parallelism);
  }

  /** `signal` must abort once the query is over, which is when a load that it declined to wait for begins. */
  load(table: TableScan, terms: readonly Leaf[], lease: Lease, signal: AbortSignal): Promise<Loaded> {
    const need = { table, terms };
    lease.cache.backlog.notice(needKey(need), signal);
    return this.#warm.get(table, termsKey(terms), lease, (own) => this.#loadOrDefer(need, own, signal));
  }

  /** Whether some of a column is in memory. */
  holds(table: TableScan, sql: string, cache: ColumnCache): boolean {
    return cache.has(seriesKey(table, sql));
  }

  /** The inputs that must be in memory for these terms, each once. */
  #sourcesOf(table: TableScan, terms: readonly Leaf[]): InputTerm[] {
    const sources = terms.map((term): InputTerm => {
      if (term.kind === 'input') return term;
      const key = seriesKey(table, term.column.sql);
      const isByRow =
        this.#failures.has(key) || this.#sizes.isVaried(key) || this.#failures.has(lookupKey(table, term));
      return isByRow ? { ...term, kind: 'input' } : term.column;
    });
    return [...new Map(sources.map((term) => [term.sql, term])).values()];
  }

  /** The series that hold some of it, or will. Those that failed to load are left to `#load`. */
  #seriesOf({ table, terms }: Need, lease: Lease): Series[] {
    return this.#sourcesOf(table, terms)
      .filter(({ sql }) => !this.#failures.has(seriesKey(table, sql)))
      .map((term) => seriesOf({ table, lease }, term));
  }

  /** What it takes to load the need. */
  chore(need: Need, cache: ColumnCache): Required<Chore> {
    const slices = scannedSlices(need.table);
    const sum = (measure: (series: Series) => number) =>
      Lease.borrow(cache, (lease) => this.#seriesOf(need, lease).reduce((total, series) => total + measure(series), 0));
    const fits = (sparedSinceMs: number) => {
      const spared = cache.bytesUsedSince(sparedSinceMs);
      const held = (series: Series) => cache.bytesUnusedSince(series, slices, sparedSinceMs);
      return spared + sum((series) => this.#sizes.missingBytes(series, slices) + held(series)) <= cache.bytesMax;
    };
    const run = async (pause: () => Promise<void>, sparedSinceMs: number) => {
      const lease = new Lease(cache);
      const checkRoom = () => fits(sparedSinceMs) || decline(noRoom);
      const request = { table: need.table, slices, lease, signal: new AbortController().signal, checkRoom };
      const load = () => this.#loadInSteps(need.terms, request, pause);
      await this.#withinBudget(need.terms, request, load).finally(() => lease.release());
    };
    return { key: needKey(need), costMs: sum((series) => loadCostMs(series, slices)) / this.#parallelism, fits, run };
  }

  async #loadInSteps(terms: readonly Leaf[], request: Request, pause: () => Promise<void>): Promise<void> {
    const { table } = request;
    const batches = inBatches(request.slices.filter(isStored));
    for (let at = 0; at < batches.length; at += this.#parallelism) {
      const slices = batches.slice(at, at + this.#parallelism).flat();
      for (const source of this.#sourcesOf(table, terms)) {
        const series = seriesOf(request, source);
        if (slices.some(({ key }) => !series.pieces.has(key))) await pause();
        await unlessUnloadable(this.#bring(source, { ...request, slices }));
      }
    }
    await pause();
    await this.#load(terms, request);
  }

  async #loadOrDefer(need: Need, lease: Lease, signal: AbortSignal): Promise<Loaded> {
    const { table, terms } = need;
    const stored = scannedSlices(table);
    const chore = this.chore(need, lease.cache);
    const sparedSinceMs = lease.cache.backlog.admit([chore], signal);
    const slices = table.computed ? [...stored, ...(await computedSlices(this.#mounts, table, terms, signal))] : stored;
    const checkRoom = () => chore.fits(sparedSinceMs) || decline(noRoom);
    const request = { table, slices, lease, signal, checkRoom };
    return this.#withinBudget(terms, request, () => this.#load(terms, request));
  }

  /** Within a factor of two, columns that did not fit are not tried again at once. */
  async #withinBudget<T>(
    terms: readonly Leaf[],
    { table, slices, lease }: Request,
    load: () => Promise<T>,
  ): Promise<T> {
    const rows = rowsIn(slices);
    const key = seriesKey(table, `${Math.floor(Math.log2(rows))} ${terms.map((term) => term.sql).sort()}`);
    if (rows > lease.cache.bytesMax || this.#failures.has(key)) throw new OverBudget();
    const startedMs = performance.now();
    try {
      return await load();
    } catch (error) {
      const ttl = Math.ceil(Math.min(failureMsMax, restPerFailedMs * (performance.now() - startedMs)));
      if (error instanceof OverBudget) this.#failures.set(key, error.message, { ttl });
      throw error;
    }
  }

  async #load(terms: readonly Leaf[], request: Request): Promise<Loaded> {
    const { table, slices } = request;
    const leaves = new Map<string, LoadedInput | LoadedLookup>();
    const inputs = new Map<string, Promise<LoadedInput>>();
    const input = (term: InputTerm) => memoize(inputs, term.sql, () => this.#input(term, request));
    const loadLeaf = async (term: Leaf) => {
      const lookup = term.kind === 'lookup' ? await unlessUnloadable(this.#lookup(term, input, request)) : undefined;
      leaves.set(term.sql, lookup ?? (await input({ ...term, kind: 'input' })));
    };
    await this.#loadSmallParts(this.#sourcesOf(table, terms), request);
    await settleAll(terms.map(loadLeaf));
    // Without their blocks, which a warm load would keep past their own limit.
    return { slices: slices.map((slice) => ({ rows: slice.rows })), leaves };
  }

  async #input(term: InputTerm, request: Request): Promise<LoadedInput> {
    return inputOf(await this.#bring(term, request), request.slices, request.lease);
  }

  /** Has the lease hold the term's piece for each slice. */
  async #bring(term: InputTerm, request: Request): Promise<Series> {
    const { slices, lease } = request;
    const series = seriesOf(request, term);
    const missing = () => slices.filter((slice) => !lease.find(series, slice.key));
    if (missing().length > 0)
      await series.inTurn(() =>
        this.#remembering(series, term, request, () => this.#filler.fill([term], { ...request, slices: missing() })),
      );
    return series;
  }

  /** For a few rows a statement costs more than its values, so all columns come in one. Failures are left to `#input`. */
  async #loadSmallParts(sources: readonly InputTerm[], request: Request): Promise<void> {
    const { table, slices, signal } = request;
    const lacks = (term: InputTerm, { key }: AnySlice) => !seriesOf(request, term).pieces.has(key);
    const small = slices.filter((slice) => isStored(slice) && slice.part.rows <= batchRowsMax);
    for (;;) {
      const terms = sources.filter(
        (term) => small.some((slice) => lacks(term, slice)) && !this.#failures.has(seriesKey(table, term.sql)),
      );
      if (terms.length === 0) return;
      const earlier = this.#smallLoads.get(table.id);
      if (earlier) {
        await unlessAborted(earlier, signal);
        continue;
      }
      const missing = small.filter((slice) => terms.some((term) => lacks(term, slice)));
      if (terms.length === 1 || rowsIn(missing) > batchRowsMax) return;
      const loading = this.#filler.fill(terms, { ...request, slices: missing }).catch(() => undefined);
      this.#smallLoads.set(table.id, loading);
      await loading;
      this.#smallLoads.delete(table.id);
      return;
    }
  }

  /** Undefined if the column has too many values. Unloadable if the function fails on one, which may be in no row. */
  async #lookup(
    term: LookupTerm,
    input: (term: InputTerm) => Promise<LoadedInput>,
    request: Request,
  ): Promise<LoadedLookup | undefined> {
    const { table, slices, lease, signal } = request;
    const columnKey = seriesKey(table, term.column.sql);
    if (isPlainString(term.column.type) && this.#sizes.isVaried(columnKey) === undefined)
      await this.#bring(term.column, { ...request, slices: slices.slice(0, 1) });
    if (slices.length === 0 || this.#sizes.isVaried(columnKey)) return undefined;
    const column = await input(term.column);
    const dictionary = column.dictionary instanceof HeapDictionary ? column.dictionary : undefined;
    const first = dictionary ? 0 : column.min;
    const domain = {
      first,
      count: column.max - first + 1,
      hasNulls: column.hasNulls,
      dictionary,
      isBlank: dictionary?.size === 0,
    };
    const series = lease.series(lookupKey(table, term), term.type);
    if (areVaried(domain.count, rowsIn(slices)) && series.pieces.size === 0) return undefined;
    const piece = await lease.findOrMake(series, domainKey(domain), () =>
      this.#remembering(series, term, request, async () => {
        const process = await this.#kernel.process();
        return computeLookup(term, domain, series, { process, lease, signal, parallelism: this.#parallelism });
      }),
    );
    return { kind: 'lookup', column, first, piece, dictionary: series.dictionary };
  }

  async #remembering<T>(series: Series, term: Leaf, { lease, signal }: Request, load: () => Promise<T>): Promise<T> {
    const known = this.#failures.get(series.key);
    if (known) throw new Unloadable(known);
    try {
      return await load();
    } catch (error) {
      // A dictionary only grows. The next try starts afresh, without the strings of parts that are gone.
      if (error instanceof OverBudget && series.dictionary) lease.cache.discard(series);
      if (!(error instanceof QueryError) || signal.aborted) throw error;
      if (!error.isCallersFault) decline(error.message);
      const reason = `${term.sql} fails on some value: ${error.codeName}`;
      this.#failures.set(series.key, reason);
      throw new Unloadable(reason);
    }
  }
}
