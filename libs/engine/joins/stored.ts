/** Loads the stored tables of a join. If that is dear, it is done behind the query, and so is all that follows from it. */
import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { memoize, present, rowsIn, settleAll } from '#common';
import type { Vocabulary } from '#kernel';
import { scannedSlices, type TableScan } from '#parts';
import { unlessDeclined } from '#planner';
import type { Chore } from '../columns/backlog.ts';
import { Lease } from '../columns/lease.ts';
import type { Loader, Need } from '../columns/loader.ts';
import { checkSteady } from '../columns/steady.ts';
import type { Opening } from '../opening.ts';
import type { Plan } from '../plan/plan.ts';
import { type FlatJoin, subqueriesOf } from './flatten.ts';
import type { Gathering } from './gathering.ts';
import { type LoadedSource, Matching } from './matching.ts';
import type { Needs } from './needs.ts';
import type { JoinShape } from './shapes.ts';

interface Wanted {
  readonly shape: JoinShape;
  readonly needs: Needs;
  readonly tables: readonly TableScan[];
  readonly leaves: Plan['leaves'];
}

/** To find one row's match by several keys. Any other match is found faster than the kernel finds it. */
const compositeMsPerRow = 25e-6;
const compositeRowsMin = 200_000;

const versions = new WeakMap<TableScan, string>();
const versionOf = (table: TableScan) =>
  memoize(versions, table, () =>
    hash('sha1', `${table.id} ${table.schemaVersion} ${scannedSlices(table).map(({ key }) => key)}`, 'base64'),
  );

const tableAt = ({ sources }: FlatJoin, place: number, tables: readonly TableScan[]) => {
  const { origin } = present(sources[place]);
  return typeof origin === 'number' ? tables[origin] : undefined;
};

export const rootSlices = (join: FlatJoin, tables: readonly TableScan[]) =>
  scannedSlices(present(tableAt(join, join.root, tables)));

function tablesWanted({ shape: { join }, needs, tables }: Wanted): (Need | undefined)[] {
  return needs.terms.map((terms, place) => {
    const table = tableAt(join, place, tables);
    return table && { table, terms };
  });
}

export class StoredSources {
  readonly #loader: Loader;
  readonly #gathering: Gathering;
  readonly #vocabulary: Vocabulary;
  /** The joins by several keys whose matches have been found. */
  readonly #matched = new LRUCache<string, true>({ max: 10_000 });

  constructor(loader: Loader, gathering: Gathering, vocabulary: Vocabulary) {
    this.#loader = loader;
    this.#gathering = gathering;
    this.#vocabulary = vocabulary;
  }

  /** By place, with none for a subquery. */
  async load(wanted: Wanted, opening: Opening): Promise<(LoadedSource | undefined)[]> {
    const { lease, signal } = opening;
    const needs = tablesWanted(wanted).filter((need) => need !== undefined);
    for (const { terms, table } of needs) checkSteady(terms, table, this.#vocabulary);
    const loads = needs.map((need) => this.#loader.chore(need, lease.cache));
    const unmatched = this.#unmatched(wanted);
    const matchingMs = unmatched.length * compositeMsPerRow * rowsIn(rootSlices(wanted.shape.join, wanted.tables));
    const chore: Chore = {
      key: wanted.shape.key,
      costMs: loads.reduce((sum, { costMs }) => sum + costMs, matchingMs),
      fits: (sinceMs) => loads.every((load) => load.fits(sinceMs)),
      run: async (pause, sinceMs) => {
        for (const load of loads) await load.run(pause, sinceMs);
        await this.#prepare(wanted, opening, pause);
        for (const key of unmatched) this.#matched.set(key, true);
      },
    };
    lease.cache.backlog.notice(chore.key, signal);
    lease.cache.backlog.admit([chore], signal);
    for (const key of unmatched) this.#matched.set(key, true);
    return this.#sources(wanted, lease, signal);
  }

  #unmatched({ shape: { join }, tables }: Wanted): string[] {
    const root = present(tableAt(join, join.root, tables));
    if (rowsIn(root.parts) < compositeRowsMin) return [];
    return join.links.flatMap(({ place, keys }) => {
      const table = keys.length > 1 && tableAt(join, place, tables);
      const key = table && `${root.id} ${versionOf(table)} ${keys.map(({ own, probe }) => own.sql + probe.sql)}`;
      return key && !this.#matched.has(key) ? key : [];
    });
  }

  #sources(wanted: Wanted, lease: Lease, signal: AbortSignal): Promise<(LoadedSource | undefined)[]> {
    const load = async (need: Need | undefined, place: number) => {
      if (!need) return undefined;
      const { table, terms } = need;
      const version = place === wanted.shape.join.root ? `${table.id} ${table.schemaVersion}` : versionOf(table);
      return { ...(await this.#loader.load(table, terms, lease, signal)), version };
    };
    return settleAll(tablesWanted(wanted).map(load));
  }

  /** Makes all that the query will read, short of running it. */
  async #prepare(wanted: Wanted, opening: Opening, pause: () => Promise<void>): Promise<void> {
    const { shape, needs, tables, leaves } = wanted;
    const { join } = shape;
    const [lease, over] = [new Lease(opening.lease.cache), new AbortController()];
    try {
      await shape.header();
      for (const query of subqueriesOf(join)) await opening.rehearse(shape.bind(query));
      const root = { slices: rootSlices(join, tables), lease, pause };
      const matching = new Matching(join, needs, await this.#sources(wanted, lease, over.signal), root);
      for (const { sql, type } of leaves) {
        if (needs.origins.get(sql)?.place === join.root) continue;
        await pause();
        const reached = await unlessDeclined(matching.reach(sql));
        if (reached) await this.#gathering.best(reached, type, root, true);
      }
    } finally {
      lease.release();
      over.abort();
    }
  }
}
