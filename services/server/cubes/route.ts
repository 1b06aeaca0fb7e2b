/** Answers a query from cubes, where they can. */
import { LRUCache } from 'lru-cache';
import type { Snapshot } from '#catalog';
import { log, memoize, memoizeAsync, present, QueryError } from '#common';
import {
  type Alignment,
  type Candidate,
  type Choice,
  choose,
  cubesIn,
  type Matcher,
  type Option,
  openCube,
  plainYears,
  type Routable,
  secondsPerDay,
} from '#cube';
import type { Kernel, Vocabulary } from '#kernel';
import {
  atTimeThroughout,
  type BoundQuery,
  type Constants,
  callsIn,
  columnsOf,
  isClockCall,
  isComparing,
  isOn,
  type QueryResult,
} from '#planner';
import { type Expr, printExpr, type Query, quoteString, type Select } from '#sql';
import { keyOf } from '../cache/key.ts';
import { runPlanned } from '../compute/run.ts';
import type { Context } from '../context.ts';
import { planRouted, type Routed, withSwaps } from './route-plan.ts';
import { type Analyzing, analyzerOf, type Offer, Shape } from './route-shape.ts';

export interface Routing {
  readonly shape: Shape;
  readonly routables: readonly Routable[];
  readonly offer?: Offer;
  readonly routed?: Routed;
}

const shapeBytes = { max: 64 << 20, overhead: 16_384, perCharacter: 32 };
const zonesMax = 1000;

const cubeConstants = new WeakMap<Snapshot, ReadonlySet<string>>();

/** What cubes compare their columns with. A query that has one of these may match where others of its shape do not. */
function constantsOfCubes(snapshot: Snapshot, vocabulary: Vocabulary): ReadonlySet<string> {
  return memoize(cubeConstants, snapshot, () => {
    const exprs = cubesIn(snapshot).flatMap((table) => {
      const cube = openCube(table, snapshot, vocabulary);
      if (cube instanceof QueryError) return [];
      const { filter, dimensions, tables } = cube.model;
      return [...filter, ...dimensions.map(({ expr }) => expr), ...tables.flatMap(({ on }) => on)];
    });
    const operands = exprs.flatMap(callsIn).flatMap(({ name, args }) => (isComparing(name) ? args : []));
    return new Set(operands.filter((it) => columnsOf(it).size === 0).map(printExpr));
  });
}

const hasClock = (expr: Expr) => expr.kind === 'call' && callsIn(expr).some(isClockCall);

/** One local table stands for a cuboid, or for a table's unbuilt parts, throughout a query. */
function clashes({ coverage }: Candidate, chosen: Iterable<Choice>): boolean {
  for (const { coverage: other } of chosen) {
    if (
      other !== coverage &&
      (other.table.id === coverage.table.id || (other.rest && other.rest.id === coverage.rest?.id))
    )
      return true;
  }
  return false;
}

export class Router {
  readonly #kernel: Kernel;
  readonly #constants: Constants;
  readonly #shapes = new LRUCache<string, Shape>({
    maxSize: shapeBytes.max,
    sizeCalculation: (_, key) => shapeBytes.overhead + shapeBytes.perCharacter * key.length,
  });
  readonly #alignments = new LRUCache<string, Promise<boolean>>({ max: zonesMax });

  constructor(kernel: Kernel, constants: Constants) {
    this.#kernel = kernel;
    this.#constants = constants;
  }

  /** `refuse` hears of the options that this query's constants rule out. */
  async route(query: Query, context: Context, refuse?: (option: Option, reason: string) => void): Promise<Routing> {
    const { shape, routables, constants } = await this.#shapeOf(query, context);
    if (routables.length === 0) return { shape, routables };
    const offer = shape.offerIn(routables, context);
    const swaps = new Map(shape.constants.map((constant, index) => [constant, present(constants[index])]));
    let nowMs: number | undefined;
    const actual = (constant: Expr) => {
      const value = withSwaps(constant, swaps);
      if (!hasClock(value)) return value;
      nowMs ??= Date.now();
      return atTimeThroughout(value, nowMs);
    };
    const choices = new Map<Select, Choice>();
    for (const [index, { select }] of routables.entries()) {
      const candidates = present(offer.candidates[index]).filter((it) => !clashes(it, choices.values()));
      const choice = await choose(candidates, { constants: this.#constants, actual, refuse });
      if (choice) choices.set(select, choice);
    }
    return {
      shape,
      routables,
      offer,
      routed: choices.size > 0 ? { bound: shape.bound, choices, swaps, nowMs } : undefined,
    };
  }

  /** For matching a query that is not going to run. */
  matcherFor(bound: BoundQuery, context: Analyzing): Matcher {
    return { ...analyzerOf(bound, context), isAligned: (alignment) => this.#isAligned(alignment) };
  }

  async #shapeOf(query: Query, context: Context) {
    const { snapshot, transaction, kernel } = context;
    const { shape: shapeKey, constants, values } = keyOf(query, context);
    const telling = constantsOfCubes(snapshot, kernel.vocabulary);
    const isTelling = telling.size > 0 && values.some((text) => telling.has(text));
    const key = isTelling ? shapeKey + JSON.stringify(values.map((text) => (telling.has(text) ? text : ''))) : shapeKey;
    // A transaction's snapshot has a version that does not stand for it.
    const known = transaction ? undefined : this.#shapes.get(key);
    if (known?.holdsIn(snapshot)) return { shape: known, routables: await known.routables, constants };

    const shape = new Shape(query, constants, context, (alignment) => this.#isAligned(alignment));
    const routables = await shape.routables;
    if (!transaction && shape.isReusable(routables)) this.#shapes.set(key, shape);
    return { shape, routables, constants };
  }

  /** The kernel's own tables of zones decide. */
  #isAligned({ zone, seconds }: Alignment): Promise<boolean> {
    return memoizeAsync(this.#alignments, `${seconds} ${zone}`, async () => {
      const [first, end] = [plainYears.firstDay, plainYears.endDay].map((day) => (day * secondsPerDay) / seconds);
      const offsetAt = (into: number) =>
        `timeZoneOffset(toDateTime(number * ${seconds} + ${into}, ${quoteString(zone)}))`;
      const isOff = `${offsetAt(0)} % ${seconds} != 0 OR ${offsetAt(0)} != ${offsetAt(seconds - 1)}`;
      const sql = `SELECT countIf(${isOff}) FROM numbers(${first}, ${present(end) - present(first)})`;
      return (await (await this.#kernel.process()).rows(sql))[0]?.[0] === '0';
    });
  }
}

export const usesCubes = ({ snapshot, settings }: Context) =>
  cubesIn(snapshot).length > 0 && isOn(settings, 'use_cubes', true);

/** Another try on raw rows would only wait for the same again. */
const finalFaults = ['ALL_CONNECTION_TRIES_FAILED', 'TOO_MANY_SIMULTANEOUS_QUERIES'];

/** Undefined if no cube can answer. */
export async function fromCubes(query: Query, context: Context): Promise<QueryResult | undefined> {
  if (!usesCubes(context)) return undefined;
  const { routed } = await context.router.route(query, context);
  if (!routed) return undefined;
  try {
    const result = await runPlanned(await planRouted(routed, context), context);
    return 'statistics' in result
      ? { route: 'cube', body: result.body, statistics: result.statistics }
      : { route: 'cube', body: result.body };
  } catch (error) {
    if (!(error instanceof QueryError) || context.signal.aborted || finalFaults.includes(error.codeName)) throw error;
    // A cube computes what the query may never need. If the fault is the query's own, the raw rows will word it.
    if (!error.isCallersFault) log.warn({ queryId: context.queryId, error: error.message }, 'cube passed over');
    return undefined;
  }
}
