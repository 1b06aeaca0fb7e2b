/** A query is opened when it has a plan, and the columns that this reads are in memory. */
import type { ReadStatistics } from '#planner';
import type { Query } from '#sql';
import type { Lease } from './columns/lease.ts';
import type { Loaded } from './columns/loader.ts';
import type { RunSubquery } from './joins/results.ts';
import type { Plan } from './plan/plan.ts';
import type { BoundPlan } from './plan/plans.ts';

export interface Opening {
  readonly lease: Lease;
  /** Aborts once the query is over. */
  readonly signal: AbortSignal;
  readonly nowMs: number;
  readonly runSubquery: RunSubquery;
  /** Whether the kernel may have to read the result. */
  readonly isStep?: boolean;
  /** Whether the result says how many rows came before a LIMIT. */
  readonly countsLimitedRows?: boolean;
  /** Opens a subquery and leaves it at that. */
  rehearse(query: Query): Promise<void>;
  /** Called before a new shape of query is planned. It declines if the query should not wait for that. */
  meet?(key: string): void;
  /** Whether the caller has a use for `Located`. */
  canLocate?(): boolean;
}

export interface Opened {
  readonly bound: BoundPlan;
  readonly loaded: Loaded;
  /** The query's plan, of which `bound` may have another form. */
  readonly written: Plan;
  /** Of its subqueries. */
  readonly statistics?: ReadStatistics;
}
