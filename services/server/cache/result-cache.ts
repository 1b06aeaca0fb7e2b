/** Answers a query from the result that it had before, if nothing that it depends on has changed since. */
import { LRUCache } from 'lru-cache';
import { Counter, Gauge } from 'prom-client';
import { present, unlessAborted } from '#common';
import { findSetting, findTable, isOn, nothingRead, type QueryResult, type Route } from '#planner';
import type { Method } from '#rpc';
import type { Query } from '#sql';
import { primed } from '../compute/primed.ts';
import type { Context } from '../context.ts';
import type { AskServers } from '../peers.ts';
import { Dependencies } from './dependencies.ts';
import { canKeepFormat, keptBody } from './formats.ts';
import { keyOf } from './key.ts';
import { Partials } from './partials.ts';
import { isSteady } from './repeatable.ts';

/** Runs a query in place of the general path, with what is kept of its earlier runs. */
export type Refresh = (query: Query, context: Context) => Promise<QueryResult>;

/** It is given a `refresh` if the same query was answered before, and its rows have changed since. */
export type Compute = (refresh?: Refresh) => Promise<QueryResult>;

interface Entry {
  readonly stamp: string;
  readonly route: Route;
  /** Absent if the result was too large. */
  readonly body?: Uint8Array;
}

interface Flight {
  readonly stamp: string;
  /** Each is told whether the computation was cancelled. */
  readonly waiters: ((wasCancelled: boolean) => void)[];
}

const limits = {
  /** A longer result is passed on as it comes. */
  resultBytesMax: 4 << 20,
  /** Each entry is work for the garbage collector. */
  resultsMax: 20_000,
  /** External tables are part of a query's text. */
  keyBytesMax: 256 << 10,
  shapeBytesMax: 16 << 20,
  entryOverheadBytes: 512,
  partialsShare: 0.25,
};

export class ResultCache {
  readonly #shapes = new LRUCache<string, Dependencies>({
    maxSize: limits.shapeBytesMax,
    sizeCalculation: (_, key) => 4 * limits.entryOverheadBytes + key.length,
  });
  readonly #results: LRUCache<string, Entry>;
  readonly #flights = new Map<string, Flight>();
  readonly #partials: Partials;
  readonly #resultBytesMax: number;
  readonly #askServers: AskServers | undefined;
  readonly #counts = { hit: 0, miss: 0 };

  /** With no bytes, it keeps nothing. */
  constructor(bytesMax: number, askServers: AskServers | undefined) {
    this.#askServers = askServers;
    this.#resultBytesMax = Math.min(limits.resultBytesMax, Math.floor(bytesMax / 16));
    this.#results = new LRUCache({
      max: limits.resultsMax,
      maxSize: Math.max(1, Math.floor(bytesMax * (1 - limits.partialsShare))),
      sizeCalculation: ({ body, stamp }, key) =>
        limits.entryOverheadBytes + key.length + stamp.length + (body?.length ?? 0),
    });
    this.#partials = new Partials(Math.max(1, Math.floor(bytesMax * limits.partialsShare)));
    this.#addMetrics();
  }

  answer(query: Query, context: Context, compute: Compute): Promise<QueryResult> {
    const { settings, format, snapshot, transaction } = context;
    // A transaction sees rows that no version stands for.
    const isWanted = this.#resultBytesMax > 0 && !transaction && isOn(settings, 'use_result_cache', true);
    if (!isWanted || !canKeepFormat(format)) return compute();
    const { shape, constants, values } = keyOf(query, context);
    if (!constants.every((it) => it.kind === 'literal' || isSteady(it, context.kernel.vocabulary))) return compute();
    const joined = values.join();
    if (shape.length + joined.length > limits.keyBytesMax) return compute();

    let dependencies = this.#shapes.get(shape);
    if (!dependencies?.holdIn(snapshot)) {
      dependencies = new Dependencies(query, context);
      this.#shapes.set(shape, dependencies);
    }
    const { id, stamp } = dependencies;
    return stamp === undefined ? compute() : this.#serve(`${id} ${joined}`, stamp, dependencies, context, compute);
  }

  /** Empties the cache of every server. */
  async drop(signal: AbortSignal): Promise<void> {
    this.#dropOwn();
    await this.#askServers?.('dropResults', null, signal);
  }

  /** What other servers call. */
  get methods(): Record<string, Method> {
    return { dropResults: async () => ({ value: this.#dropOwn() }) };
  }

  /** Without their shapes, what running queries go on to keep is never found. */
  #dropOwn(): void {
    for (const kept of [this.#shapes, this.#results, this.#partials]) kept.clear();
  }

  async #serve(key: string, stamp: string, dependencies: Dependencies, context: Context, compute: Compute) {
    const { signal, format } = context;
    let entry = this.#results.get(key);
    for (let waits = true; waits && entry?.stamp !== stamp; entry = this.#results.get(key)) {
      const flight = this.#flights.get(key);
      if (flight?.stamp !== stamp) break;
      // After a cancellation one of those who waited takes over. After an error each finds its own.
      waits = await unlessAborted(new Promise<boolean>((resolve) => flight.waiters.push(resolve)), signal);
    }
    if (entry?.stamp === stamp && entry.body) return this.#hit(entry.body, dependencies, context);
    this.#counts.miss++;
    if (entry?.stamp === stamp) return compute();

    const flight: Flight = { stamp, waiters: [] };
    this.#flights.set(key, flight);
    try {
      const repeat = entry && { key, dependencies, route: entry.route };
      const computed = await compute(repeat && ((...args) => this.#partials.refresh(repeat, ...args)));
      const result = 'statistics' in computed ? computed : await primed(computed, signal, this.#resultBytesMax);
      // A stream that is closed from outside ends as if it were whole.
      signal.throwIfAborted();
      const fits = 'statistics' in result && result.body.length <= this.#resultBytesMax;
      this.#results.set(key, { stamp, route: result.route, body: fits ? keptBody(result.body, format) : undefined });
      return result;
    } finally {
      if (this.#flights.get(key) === flight) this.#flights.delete(key);
      for (const waiter of flight.waiters) waiter(signal.aborted);
    }
  }

  #hit(body: Uint8Array, { reads }: Dependencies, context: Context): QueryResult {
    // It takes no place in the queue, but a suspended warehouse answers nothing.
    context.warehouses.choose('read', findSetting(context.settings, 'warehouse'));
    for (const name of reads) context.onRead?.(present(findTable(context, { kind: 'table', ...name })), []);
    this.#counts.hit++;
    return { route: 'cache', body, statistics: nothingRead };
  }

  #addMetrics(): void {
    const lookups: Counter = new Counter({
      name: 'cubehouse_result_cache_lookups_total',
      help: 'Queries whose results can be kept',
      labelNames: ['outcome'],
      collect: () => {
        lookups.reset();
        for (const [outcome, count] of Object.entries(this.#counts)) lookups.inc({ outcome }, count);
      },
    });
    const bytes: Gauge = new Gauge({
      name: 'cubehouse_result_cache_bytes',
      help: 'Kept results',
      labelNames: ['kind'],
      collect: () => {
        bytes.set({ kind: 'whole' }, this.#results.calculatedSize);
        bytes.set({ kind: 'partial' }, this.#partials.bytes);
      },
    });
  }
}
