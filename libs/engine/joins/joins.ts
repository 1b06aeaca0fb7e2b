/** Plans and loads a SELECT with joins or subqueries, which the scan then sees as one table. */
import { setImmediate } from 'node:timers/promises';
import { memoize, memoizeAsync, present, rowsIn, settleAll } from '#common';
import type { Kernel } from '#kernel';
import type { Mounts, TableScan } from '#parts';
import { Constants, checkRowOrderIsOpen, Declined, type Describer, decline, visitDeep } from '#planner';
import type { Loaded, Loader } from '../columns/loader.ts';
import type { Opened, Opening } from '../opening.ts';
import type { Plan } from '../plan/plan.ts';
import type { Plans } from '../plan/plans.ts';
import { TooManyValues } from '../result/finish.ts';
import type { RowCounts } from '../rows/row-counts.ts';
import { baseOf, type LoadedLeaf } from './arrays.ts';
import type { FlatJoin } from './flatten.ts';
import { Gathering } from './gathering.ts';
import { RepeatedKey } from './key-table.ts';
import { Matching, WideKey } from './matching.ts';
import { type Needs, needsOf } from './needs.ts';
import { SubqueryResults } from './results.ts';
import { type JoinRequest, type JoinShape, JoinShapes } from './shapes.ts';
import { rootSlices, StoredSources } from './stored.ts';

export interface JoinsOptions {
  readonly kernel: Kernel;
  readonly mounts: Mounts;
  readonly describer: Describer;
  readonly plans: Plans;
  readonly loader: Loader;
  readonly rowCounts: RowCounts;
}

/** Handing over one value of a subquery costs about what the kernel spends on twenty rows. */
const subqueryValues = { min: 100_000, max: 2_000_000, perRow: 0.05 };

class UnfitScalar extends Declined {}

function hasInnerLimit({ sources }: FlatJoin): boolean {
  let isLimited = false;
  for (const { origin } of sources)
    if (typeof origin !== 'number') visitDeep(origin, { select: ({ limit }) => (isLimited ||= limit !== undefined) });
  return isLimited;
}

function valuesMaxOver(tables: readonly TableScan[]): number {
  const { min, max, perRow } = subqueryValues;
  return Math.min(max, min + perRow * rowsIn(tables.flatMap(({ parts }) => parts)));
}

const piecesOf = (leaf: LoadedLeaf) => [leaf.dictionary, leaf.kind === 'lookup' && leaf.piece, ...baseOf(leaf).pieces];

function isSameLeaf(a: LoadedLeaf, b: LoadedLeaf | undefined): boolean {
  const [ofA, ofB] = [piecesOf(a), b ? piecesOf(b) : []];
  return ofA.length === ofB.length && ofA.every((piece, at) => piece === ofB[at]);
}

export class Joins {
  readonly #options: JoinsOptions;
  readonly #shapes: JoinShapes;
  readonly #constants: Constants;
  readonly #gathering = new Gathering();
  readonly #stored: StoredSources;
  readonly #needs = new WeakMap<FlatJoin, WeakMap<Plan, Promise<Needs>>>();
  readonly #named = new WeakMap<FlatJoin, WeakMap<Plan, Plan>>();
  /** Scans are compiled for one object, so the same columns should come as the same one. */
  readonly #latest = new WeakMap<Needs, Loaded>();

  constructor(options: JoinsOptions) {
    this.#options = options;
    this.#shapes = new JoinShapes(options.kernel, options.mounts, options.describer);
    this.#constants = new Constants(options.kernel);
    this.#stored = new StoredSources(options.loader, this.#gathering, options.kernel.vocabulary);
  }

  async open(request: JoinRequest, opening: Opening): Promise<Opened> {
    for (;;) {
      const shape = await this.#shapeOf(request, opening.meet);
      try {
        return await this.#open(shape, request.tables, opening);
      } catch (error) {
        if (![TooManyValues, RepeatedKey, WideKey, UnfitScalar].some((Kind) => error instanceof Kind)) throw error;
        shape.fail(error as Declined);
      }
    }
  }

  /** With every constant in its place, for people to read. */
  async written(request: JoinRequest): Promise<{ readonly join: FlatJoin; readonly plan: Plan }> {
    const shape = await this.#shapeOf(request);
    const { join, scope } = shape;
    const plan = await this.#withHeader(await this.#options.plans.written(shape.bind(join.select), join.table), shape);
    await needsOf(join, plan.leaves, scope, this.#constants);
    return { join, plan };
  }

  #shapeOf(request: JoinRequest, meet?: Opening['meet']): Promise<JoinShape> {
    const { tables, settings } = request;
    if (tables.some(({ computed }) => computed)) decline('it joins a table that has computed rows');
    const parts = tables.flatMap((table) => table.parts);
    if (!tables.some(({ isShare }) => isShare)) checkRowOrderIsOpen(settings, parts);
    return this.#shapes.find(request, meet);
  }

  async #open(shape: JoinShape, tables: readonly TableScan[], opening: Opening): Promise<Opened> {
    const { plans, rowCounts } = this.#options;
    const { join } = shape;
    const { lease, signal, nowMs } = opening;
    let bound = await plans.find(shape.bind(join.select), join.table, nowMs);
    const written = bound.plan;
    rowCounts.check(written, opening);
    // Pages take their total from this count, which the kernel makes exact for a join.
    const stopsEarly = written.scan.kind === 'topRows' && !written.scan.isWhole;
    if (opening.countsLimitedRows && (stopsEarly || hasInnerLimit(join)))
      decline('it counts the rows before its limit');
    const needs = await memoizeAsync(
      memoize(this.#needs, join, () => new WeakMap()),
      written,
      () => needsOf(join, written.leaves, shape.scope, this.#constants),
    );
    // A subquery runs only once it is clear that the rest can.
    const sources = await this.#stored.load({ shape, needs, tables, leaves: written.leaves }, opening);
    await this.#withHeader(written, shape);

    const results = new SubqueryResults(opening.runSubquery, valuesMaxOver(tables));
    for (const [place, { origin, columns }] of join.sources.entries()) {
      if (typeof origin === 'number') continue;
      sources[place] = await results.loaded(shape.bind(origin), columns, present(needs.terms[place]), lease);
    }
    if (join.scalars.length > 0) {
      const value = async ({ query, type, placeholder }: FlatJoin['scalars'][number]) =>
        [placeholder, await results.scalar(shape.bind(query), type)] as const;
      bound = await plans.find(shape.bind(join.select, await settleAll(join.scalars.map(value))), join.table, nowMs);
      if (bound.plan.leaves.some(({ sql }) => !needs.origins.has(sql)))
        throw new UnfitScalar('only the kernel can compute with the value of a subquery');
    }

    const root = { slices: rootSlices(join, tables), lease, pause: () => setImmediate() };
    const matching = new Matching(join, needs, sources, root);
    await matching.checkMatches();
    const isRepeat = lease.cache.backlog.isRepeat(signal);
    const leaves = new Map<string, LoadedLeaf>();
    for (const { sql, type } of bound.plan.leaves) {
      const reached = await matching.reach(sql);
      const isJoined = needs.origins.get(sql)?.place !== join.root;
      leaves.set(sql, isJoined ? await this.#gathering.best(reached, type, root, isRepeat) : reached.leaf);
    }
    return {
      bound: { ...bound, plan: await this.#withHeader(bound.plan, shape) },
      loaded: this.#asBefore(needs, { slices: present(sources[join.root]).slices, leaves }),
      written,
      statistics: results.statistics,
    };
  }

  /** The flat SELECT has other names than the query, and must have its types. */
  async #withHeader(plan: Plan, shape: JoinShape): Promise<Plan> {
    const header = await shape.header();
    const named = memoize(this.#named, shape.join, () => new WeakMap());
    return memoize(named, plan, () => {
      const isAlike = `${header.map(({ type }) => type)}` === `${plan.header.map(({ type }) => type)}`;
      if (!isAlike) decline('the join changes the type of a column');
      if (header.some(({ name }) => name.startsWith('__'))) decline('a result column has a reserved name');
      return { ...plan, header };
    });
  }

  #asBefore(needs: Needs, loaded: Loaded): Loaded {
    const earlier = this.#latest.get(needs);
    const isSame =
      earlier?.slices === loaded.slices &&
      earlier.leaves.size === loaded.leaves.size &&
      [...loaded.leaves].every(([sql, leaf]) => isSameLeaf(leaf, earlier.leaves.get(sql)));
    if (!isSame) this.#latest.set(needs, loaded);
    return isSame ? earlier : loaded;
  }
}
