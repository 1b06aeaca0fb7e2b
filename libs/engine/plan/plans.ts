/** Plans, kept by the shape of their query. */
import { LRUCache } from 'lru-cache';
import { QueryError } from '#common';
import type { Kernel } from '#kernel';
import type { Mounts, Schemas, TableScan } from '#parts';
import { Constants, Declined, type Describer, decline, type Lifted, liftConstants, unlessDeclined } from '#planner';
import type { Expr, Select } from '#sql';
import { isGiven } from '../columns/given.ts';
import { Analysis } from './analyze.ts';
import { type Argument, argumentsFor, classOf, type Evaluation } from './parameters.ts';
import type { Plan } from './plan.ts';
import { shapeOf } from './shape.ts';

export interface BoundPlan {
  readonly plan: Plan;
  /** The query's own, in place of those that the plan was made from. */
  readonly constants: readonly Expr[];
  /** One for each of its parameters. */
  readonly values: readonly Argument[];
}

/** Which constants a plan can leave open depends on their values. The latest plan of a shape is the best guess. */
interface KnownShape {
  readonly id: number;
  fixed: readonly number[];
}

const bytesMax = 32 << 20;

function planKey({ id, fixed }: KnownShape, constants: readonly Expr[]): string {
  return fixed.length === 0 ? `${id}` : `${id} ${fixed} ${JSON.stringify(fixed.map((index) => constants[index]))}`;
}

async function bind(plan: Plan, constants: readonly Expr[], evaluation: Evaluation): Promise<BoundPlan | undefined> {
  const values: Argument[] = [];
  for (const opening of plan.openings) {
    const more = await argumentsFor(constants[opening.constant] as Expr, opening, evaluation);
    if (!more) return undefined;
    values.push(...more);
  }
  return { plan, constants, values };
}

export class Plans {
  readonly #kernel: Kernel;
  readonly #mounts: Mounts | Schemas;
  readonly #describer: Describer;
  readonly #constants: Constants;
  readonly #shapes = new LRUCache<string, KnownShape>({
    maxSize: bytesMax,
    sizeCalculation: (_, key) => 256 + key.length,
  });
  readonly #plans = new LRUCache<string, Plan | Declined>({ maxSize: bytesMax });
  #nextId = 0;

  constructor(kernel: Kernel, mounts: Mounts | Schemas, describer: Describer) {
    this.#kernel = kernel;
    this.#mounts = mounts;
    this.#describer = describer;
    this.#constants = new Constants(kernel);
  }

  /** `select` names the table's id and schema version. `meet` is called before a new shape is planned. */
  async find(select: Select, table: TableScan, nowMs: number, meet?: (key: string) => void): Promise<BoundPlan> {
    const lifted = liftConstants(select);
    const { constants } = lifted;
    const evaluation = { constants: this.#constants, nowMs };
    const key = `${constants.map(classOf)} ${lifted.key}`;
    const known = this.#shapes.get(key);
    const kept = known && this.#plans.get(planKey(known, constants));
    if (kept instanceof Declined) throw kept;
    const bound = kept && (await unlessDeclined(bind(kept, constants, evaluation)));
    if (bound) return bound;
    if (!known) meet?.(key);

    const plan = await this.#plan(select, table, constants, evaluation);
    if (plan instanceof Declined || plan.reusable) this.#keep(key, lifted, plan);
    if (plan instanceof Declined) throw plan;
    return (await bind(plan, constants, evaluation)) ?? decline('a constant has changed its value');
  }

  /** With every constant in its place, for people to read. */
  async written(select: Select, table: TableScan): Promise<Plan> {
    const plan = await this.#plan(select, table, [], { constants: this.#constants, nowMs: Date.now() });
    if (plan instanceof Declined) throw plan;
    return plan;
  }

  #keep(key: string, { constants }: Lifted, plan: Plan | Declined): void {
    const shape = this.#shapes.get(key) ?? { id: this.#nextId++, fixed: [] };
    shape.fixed = plan instanceof Declined ? [...constants.keys()] : plan.fixed;
    this.#shapes.set(key, shape);
    const own = planKey(shape, constants);
    this.#plans.set(own, plan, { size: 4096 + 4 * (key.length + own.length) });
  }

  async #plan(select: Select, table: TableScan, lifted: readonly Expr[], evaluation: Evaluation) {
    const { vocabulary } = this.#kernel;
    try {
      const shape = shapeOf(select, table.schema, vocabulary);
      const process = await (isGiven(table) ? this.#kernel.process() : this.#mounts.define(table));
      const context = { table, process, vocabulary, describer: this.#describer, lifted };
      return await new Analysis({ ...context, ...evaluation }).plan(select, shape);
    } catch (error) {
      // The general path will find the fault again, and word it for the query as it was written.
      if (error instanceof QueryError) decline(error.message);
      if (error instanceof Declined) return error;
      throw error;
    }
  }
}
