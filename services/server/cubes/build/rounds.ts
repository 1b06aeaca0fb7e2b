/** The kinds of job that a cube's builder runs. Each works on one snapshot, which its caller keeps pinned. */
import pLimit, { type LimitFunction } from 'p-limit';
import type { Snapshot, Table } from '#catalog';
import { present } from '#common';
import type { Cube } from '#cube';
import { cubeDefinitionOf } from '#planner';
import type { Job, JobPlan } from '../../background/jobs.ts';
import type { Services } from '../../context.ts';
import { commit, sameTable, withUploads } from '../../writes/commit.ts';
import { planLayout } from '../layout.ts';
import { commitPieces, OverBudget } from './commit-pieces.ts';
import { PieceWriter } from './piece-writer.ts';
import type { PlanningPace } from './planning-pace.ts';
import type { Task } from './policy.ts';
import { nothingBuilt } from './survey-cube.ts';

/** What the builds of all cubes share. */
export interface Workshop {
  readonly services: Services;
  readonly warehouse: string | undefined;
  readonly limit: LimitFunction;
  readonly pace: PlanningPace;
}

const tasksAtOnceMin = 2;

export async function replan({ services }: Workshop, cube: Cube, snapshot: Snapshot, { signal }: Job): Promise<void> {
  const { table } = cube;
  const { id: tableId, schemaVersion, schema } = table;
  const definition = present(cubeDefinitionOf(schema));
  const planning = planLayout(services, definition, present(schema.statement), snapshot, signal, schema.layout);
  const layout = await planning.catch(async (error) => {
    // Without a layout nothing tidies its pieces, which would keep rows that are deleted meanwhile.
    if (!cube.cuboids && !signal.aborted) await commitPieces({ ...services, signal }, table, nothingBuilt, true);
    throw error;
  });
  await commit({ ...services, signal }, (latest) => {
    sameTable(table, latest);
    return [{ kind: 'alterTable', tableId, schemaVersion, set: { schema: { ...schema, layout } } }];
  });
}

export function tidy({ services }: Workshop, table: Table, { signal }: Job): Promise<void> {
  return commitPieces({ ...services, signal }, table, nothingBuilt);
}

/** Commits each task by itself, and tells how each ended. One that fails does not hold the others up. */
export async function runTasks(
  { services, warehouse: name, limit }: Workshop,
  cube: Cube,
  tasks: readonly Task[],
  job: Job,
): Promise<PromiseSettledResult<void>[]> {
  const { signal } = job;
  const warehouse = services.warehouses.choose('write', name);
  const writer = new PieceWriter(services, warehouse, cube, job);
  let overBudget: OverBudget | undefined;
  const run = (task: Task) =>
    withUploads(services, async (keep) => {
      signal.throwIfAborted();
      if (overBudget && task.kind === 'leaf') throw overBudget;
      await commitPieces({ ...services, signal }, cube.table, await writer.write(task, keep));
    }).catch((error) => {
      if (error instanceof OverBudget) overBudget = error;
      throw error;
    });
  limit.concurrency = Math.max(tasksAtOnceMin, warehouse.workers.length);
  // A few at a time join the queue of all cubes, so that cubes take turns.
  const own = pLimit(limit.concurrency);
  return Promise.allSettled(tasks.map((task) => own(() => limit(run, task))));
}

const verbs = { merge: 'merge', rollup: 'roll up', leaf: 'build' } as const;

/** As `system.jobs` shows them. */
export function describe(tasks: readonly Task[]): Pick<JobPlan, 'description' | 'steps'> {
  const kinds = tasks.flatMap(({ kind, steps }) => steps.map(() => kind));
  return { description: `${[...new Set(kinds)].map((kind) => verbs[kind]).join(', ')} pieces`, steps: kinds.length };
}
