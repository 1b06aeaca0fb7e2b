/** Plans and loads a SELECT with joins or subqueries, which the scan then sees as one table. */
import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { memoize, memoizeAsync, present, rowsIn, settleAll } from '#common';
import type { Kernel } from '#kernel';
import { type Mounts, scannedSlices, type TableScan } from '#parts';
import { Constants, checkRowOrderIsOpen, type Declined, type Describer, decline, type ReadStatistics } from '#planner';
import type { Select, Setting } from '#sql';
import type { Lease } from '../columns/cache.ts';
import type { Loaded, Loader } from '../columns/loader.ts';
import { checkSteady } from '../columns/steady.ts';
import type { Plan } from '../plan/plan.ts';
import type { BoundPlan, Plans } from '../plan/plans.ts';
import { TooManyValues } from '../result/finish.ts';
import { baseOf, type LoadedLeaf } from './arrays.ts';
import type { FlatJoin } from './flatten.ts';
import { Gathering } from './gathering.ts';
import { RepeatedKey } from './key-table.ts';
import { type LoadedSource, Matching } from './matching.ts';
import { type Needs, needsOf } from './needs.ts';
import { type RunSubquery, SubqueryResults } from './results.ts';
import { type JoinShape, JoinShapes } from './shapes.ts';

export interface JoinRequest {
  readonly select: Select;
  readonly tables: readonly TableScan[];
  readonly settings: readonly Setting[];
  readonly nowMs: number;
}

interface Running {
  readonly lease: Lease;
  readonly signal: AbortSignal;
  readonly runSubquery: RunSubquery;
  /** Declines a plan that is not worth its loads. */
  checkPlan(plan: Plan): void;
}

export interface Opened {
  readonly bound: BoundPlan;
  readonly loaded: Loaded;
  /** Set if `bound` has another form of the query's plan. */
  readonly written?: Plan;
  /** Of its subqueries. */
  readonly statistics?: ReadStatistics;
}

export interface JoinsOptions {
  readonly kernel: Kernel;
  readonly mounts: Mounts;
  readonly describer: Describer;
  readonly plans: Plans;
  readonly loader: Loader;
}

/** Handing over one value of a subquery costs about what the kernel spends on ten rows. */
const subqueryValues = { min: 100_000, max: 2_000_000, perRow: 0.25 };

const versions = new WeakMap<TableScan, string>();
const versionOf = (table: TableScan) =>
  memoize(versions, table, () =>
    hash('sha1', `${table.id} ${table.schemaVersion} ${scannedSlices(table).map(({ key }) => key)}`, 'base64'),
  );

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
  readonly #needs = new WeakMap<FlatJoin, WeakMap<Plan, Promise<Needs>>>();
  readonly #named = new WeakMap<FlatJoin, WeakMap<Plan, Plan>>();
  /** Scans are compiled for one object, so the same columns should come as the same one. */
  readonly #latest = new WeakMap<Needs, Loaded>();
  /** What the data showed to be wrong with a way, kept so that each query does not pay for finding out. */
  readonly #failures = new LRUCache<FlatJoin, Declined>({ max: 10_000, ttl: 600_000 });

  constructor(options: JoinsOptions) {
    this.#options = options;
    this.#shapes = new JoinShapes(options.kernel, options.mounts, options.describer);
    this.#constants = new Constants(options.kernel);
  }

  async open(request: JoinRequest, running: Running): Promise<Opened> {
    const shape = await this.#shapeOf(request);
    for (const way of shape.ways) {
      if (this.#failures.has(way)) continue;
      try {
        return await this.#open(way, shape, request, running);
      } catch (error) {
        if (error instanceof TooManyValues) for (const each of shape.ways) this.#failures.set(each, error);
        else if (error instanceof RepeatedKey) this.#failures.set(way, error);
        else throw error;
      }
    }
    return this.#declineFailed(shape);
  }

  /** With every constant in its place, for people to read. */
  async written(request: JoinRequest): Promise<{ readonly way: FlatJoin; readonly plan: Plan }> {
    const shape = await this.#shapeOf(request);
    const way = shape.ways.find((it) => !this.#failures.has(it)) ?? this.#declineFailed(shape);
    const plan = await this.#withHeader(
      await this.#options.plans.written(shape.bind(way.select), way.table),
      way,
      shape,
    );
    await needsOf(way, plan.leaves, shape.scope, this.#constants);
    return { way, plan };
  }

  #declineFailed({ ways }: JoinShape): never {
    // Not as the error that it was, which would speak of this query's own result.
    return decline(this.#failures.get(present(ways[0]))?.message ?? 'it failed a moment ago');
  }

  #shapeOf({ select, tables, settings }: JoinRequest): Promise<JoinShape> {
    if (tables.some(({ computed }) => computed)) decline('it joins a table that has computed rows');
    const parts = tables.flatMap((table) => table.parts);
    if (!tables.some(({ isShare }) => isShare)) checkRowOrderIsOpen(settings, parts);
    return this.#shapes.find(select, tables, settings);
  }

  async #open(way: FlatJoin, shape: JoinShape, request: JoinRequest, running: Running): Promise<Opened> {
    const { plans } = this.#options;
    const { tables, nowMs } = request;
    const { lease, signal } = running;
    let bound = await plans.find(shape.bind(way.select), way.table, nowMs);
    const written = bound.plan;
    const { leaves } = written;
    running.checkPlan(written);
    const needs = await memoizeAsync(
      memoize(this.#needs, way, () => new WeakMap()),
      bound.plan,
      () => needsOf(way, leaves, shape.scope, this.#constants),
    );
    // A subquery runs only once it is clear that the rest can.
    const stored = await this.#loadStored(way, needs, tables, running);
    await this.#withHeader(bound.plan, way, shape);

    const rows = rowsIn(tables.flatMap(({ parts }) => parts));
    const valuesMax = Math.min(subqueryValues.max, subqueryValues.min + subqueryValues.perRow * rows);
    const results = new SubqueryResults(running.runSubquery, valuesMax);
    const sources: LoadedSource[] = [];
    for (const [place, { origin, columns }] of way.sources.entries()) {
      const terms = present(needs.terms[place]);
      sources.push(
        typeof origin === 'number'
          ? present(stored.get(place))
          : await results.loaded(shape.bind(origin), columns, terms, lease),
      );
    }
    if (way.scalars.length > 0) {
      const value = async ({ query, type, placeholder }: FlatJoin['scalars'][number]) =>
        [placeholder, await results.scalar(shape.bind(query), type)] as const;
      bound = await plans.find(shape.bind(way.select, await settleAll(way.scalars.map(value))), way.table, nowMs);
      if (bound.plan.leaves.some(({ sql }) => !needs.origins.has(sql)))
        throw new TooManyValues('only the kernel can compute with the value of a subquery');
    }

    const slices = scannedSlices(present(tables[way.sources[way.root]?.origin as number]));
    const matching = new Matching(way, needs, sources, slices, lease);
    await matching.checkMatches();
    const loaded = new Map<string, LoadedLeaf>();
    for (const { sql, type } of bound.plan.leaves) {
      const reached = await matching.reach(sql);
      const isJoined = needs.origins.get(sql)?.place !== way.root;
      loaded.set(sql, isJoined ? this.#gathering.best(reached, type, slices, lease, signal) : reached.leaf);
    }
    return {
      bound: { ...bound, plan: await this.#withHeader(bound.plan, way, shape) },
      loaded: this.#asBefore(needs, { slices: present(sources[way.root]).slices, leaves: loaded }),
      written,
      statistics: results.statistics,
    };
  }

  async #loadStored(way: FlatJoin, { terms }: Needs, tables: readonly TableScan[], { lease, signal }: Running) {
    const { loader, kernel } = this.#options;
    const wanted = way.sources.flatMap(({ origin }, place) =>
      typeof origin === 'number' ? { place, table: present(tables[origin]), terms: present(terms[place]) } : [],
    );
    for (const need of wanted) checkSteady(need.terms, need.table, kernel.vocabulary);
    loader.admit(wanted, lease, signal);
    const load = async ({ place, table, terms }: (typeof wanted)[number]) => {
      const version = place === way.root ? `${table.id} ${table.schemaVersion}` : versionOf(table);
      return [place, { ...(await loader.load(table, terms, lease, signal)), version }] as const;
    };
    return new Map(await settleAll(wanted.map(load)));
  }

  /** The flat SELECT has other names than the query, and must have its types. */
  async #withHeader(plan: Plan, way: FlatJoin, shape: JoinShape): Promise<Plan> {
    const header = await shape.header();
    return memoize(
      memoize(this.#named, way, () => new WeakMap()),
      plan,
      () => {
        const isAlike =
          header.length === plan.header.length && header.every((it, at) => it.type === plan.header[at]?.type);
        if (!isAlike) decline('the join changes the type of a column');
        if (header.some(({ name }) => name.startsWith('__'))) decline('a result column has a reserved name');
        return { ...plan, header };
      },
    );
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
