/** Loads a group of small inserts with few statements. Each has the outcome that it would have had alone. */
import { Readable } from 'node:stream';
import pLimit from 'p-limit';
import { present, QueryError, settleAll } from '#common';
import { allowedFormat, type GroupResult, type SmallInsert } from '#planner';
import { type Bundle, bundlesOf, divided, loadBundle } from './bundles.ts';
import { newTag } from './hash-rows.ts';
import { loadData } from './load-data.ts';
import type { Staging } from './staging.ts';
import type { Inlet } from './staging-tables.ts';
import { type ScanContext, wholeRowsOf } from './whole-rows.ts';

const parallelLoads = 4;
/** An insert can set these for itself, so passing one says nothing of its neighbours. */
const ownLimits = ['MEMORY_LIMIT_EXCEEDED', 'TIMEOUT_EXCEEDED'];

function ownFault(error: unknown): QueryError {
  if (error instanceof QueryError && (error.isCallersFault || ownLimits.includes(error.codeName))) return error;
  throw error;
}

/** A bundle, or the place of an insert that is loaded as any large one is. */
type Load = Bundle | number;

const insertsIn = (loads: readonly Load[]) =>
  loads.reduce<number>((sum, load) => sum + (typeof load === 'number' ? 1 : load.length), 0);

export interface GroupLoadOptions extends ScanContext {
  readonly staging: Staging;
  readonly inlet: Inlet;
  readonly inserts: readonly SmallInsert[];
  /** Whether the rows of several inserts may share a block. */
  readonly canShare: boolean;
  readonly isHashed: boolean;
  readonly signal: AbortSignal;
}

export class GroupLoad {
  readonly outcomes: GroupResult['outcomes'] = [];
  readonly hashKeys: string[] = [];
  readonly #options: GroupLoadOptions;
  readonly #limit = pLimit(parallelLoads);
  #hasLeftovers = false;

  constructor(options: GroupLoadOptions) {
    this.#options = options;
  }

  async run(): Promise<void> {
    const { staging } = this.#options;
    let loads = await this.#scanned();
    if (loads.length > 1 && !staging.isEmpty) await staging.clear();
    for (;;) {
      const passed = await this.#tryAll(loads);
      if (!this.#hasLeftovers) break;
      // A statement that failed may have left rows behind, so those that passed start again.
      await staging.clear();
      this.#hasLeftovers = false;
      // Without the inserts that were refused, the pieces of a bundle are likely to pass as one.
      loads = insertsIn(passed) < insertsIn(loads) ? this.#bundled(passed) : passed;
    }
    if (loads.filter((load) => typeof load !== 'number' || this.outcomes[load] !== 0).length > 1) await staging.merge();
  }

  async #scanned(): Promise<Load[]> {
    const { inserts } = this.#options;
    const loads = inserts.map(async (insert, index): Promise<Load> => {
      const rows = await wholeRowsOf(insert, this.#options);
      return rows ? [{ index, insert, rows }] : index;
    });
    return this.#bundled(await Promise.all(loads));
  }

  #bundled(loads: Load[]): Load[] {
    if (!this.#options.canShare) return loads;
    const members = loads.flatMap((load) => (typeof load === 'number' ? [] : load));
    return [...bundlesOf(members), ...loads.filter((load) => typeof load === 'number')];
  }

  /** Returns the loads that passed, among which are the pieces of those that did not. */
  async #tryAll(loads: readonly Load[]): Promise<Load[]> {
    const tries = loads.map(async (load) => {
      if (await this.#limit(() => (typeof load === 'number' ? this.#loadAlone(load) : this.#loadBundle(load))))
        return [load];
      this.#hasLeftovers = true;
      if (typeof load === 'number') return [];
      return this.#tryAll(load.length > 1 ? divided(load) : load.map(({ index }) => index));
    });
    return (await settleAll(tries)).flat();
  }

  async #loadAlone(index: number): Promise<boolean> {
    const { inlet, vocabulary, signal } = this.#options;
    const insert = this.#tagged([{ index, firstRow: 0 }]);
    const load = async () => {
      const format = allowedFormat(vocabulary, insert.format, 'input');
      return loadData({ staging: inlet, insert, format, vocabulary, signal }, Readable.from([insert.data]));
    };
    this.outcomes[index] = await load().catch(ownFault);
    return typeof this.outcomes[index] === 'number';
  }

  async #loadBundle(bundle: Bundle): Promise<boolean> {
    const { inlet, signal } = this.#options;
    let rowsBefore = 0;
    const places = bundle.map(({ index, rows }) => {
      this.outcomes[index] = rows.count;
      rowsBefore += rows.count;
      return { index, firstRow: rowsBefore - rows.count };
    });
    return loadBundle(inlet, bundle, this.#tagged(places), signal).catch((error) => {
      // The kernel does not tell whose fault it was, nor always that it was a caller's.
      signal.throwIfAborted();
      inlet.process.requireAlive();
      if (error instanceof QueryError) return false;
      throw error;
    });
  }

  /** The first of the inserts that share a statement, with the setting by which their hashes are told apart. */
  #tagged(places: readonly { readonly index: number; readonly firstRow: number }[]): SmallInsert {
    const { inserts, isHashed } = this.#options;
    const insert = present(inserts[present(places[0]).index]);
    if (!isHashed) return insert;
    const { setting, keys } = newTag(places.map(({ firstRow }) => firstRow));
    for (const [at, { index }] of places.entries()) this.hashKeys[index] = present(keys[at]);
    return { ...insert, settings: [...insert.settings, setting] };
  }
}
