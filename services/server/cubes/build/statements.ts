/** SYSTEM SYNC CUBE, and SYSTEM STOP and START CUBE BUILDS. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Snapshot, Table } from '#catalog';
import { QueryError, unlessAborted } from '#common';
import { type Cube, cubesIn, factOf, openCube } from '#cube';
import { requireCube } from '#planner';
import { fromByteString, type Statement } from '#sql';
import { type Context, done, type Outcome } from '../../context.ts';
import { currentTable } from '../../writes/commit.ts';
import { isStopped, setStopped } from '../../writes/switches.ts';
import { needsLayout } from '../layout.ts';
import { noCuboidFits } from './commit-pieces.ts';
import { dueTasks } from './policy.ts';
import { surveyOf } from './survey-cube.ts';
import { newSync } from './sync-claims.ts';
import { isTidy } from './tidy.ts';

/** Each pause is a tenth of the wait so far, and ten times as long as the look before it took. */
const pauseMs = { min: 5, max: 1000, share: 0.1 };
/** Each change of a joined table voids all that was built before it, so a sync could chase them for ever. */
const joinedChangesMax = 3;

const nameOf = ({ database, name }: Table) => fromByteString(`${database}.${name}`);

async function buildable(entry: Table, snapshot: Snapshot, { catalog, kernel }: Context): Promise<Cube> {
  const table = currentTable(entry, snapshot);
  const cube = openCube(table, snapshot, kernel.vocabulary);
  if (cube instanceof QueryError) throw cube.reworded(`The cube ${nameOf(table)} is broken. ${cube.message}`);
  if (cube.cuboids?.length === 0 && !needsLayout(cube))
    throw new QueryError('NOT_ENOUGH_SPACE', `Cannot build cube ${nameOf(table)}. ${noCuboidFits}`);
  if (!(await isStopped(catalog, 'cube-builds', table))) return cube;
  const message = `The builds of cube ${nameOf(table)} are stopped. Run SYSTEM START CUBE BUILDS ${nameOf(table)}`;
  throw new QueryError('SUPPORT_IS_DISABLED', message);
}

function isSynced(cube: Cube, syncBlock: number): boolean {
  if (needsLayout(cube)) return false;
  const survey = surveyOf(cube.table, cube);
  return isTidy(survey) && dueTasks(survey, { nowMs: Date.now(), syncBlock }).length === 0;
}

export async function syncCube({ table }: Statement & { kind: 'syncCube' }, context: Context): Promise<Outcome> {
  const { catalog, cubeBuilder, signal } = context;
  const entry = requireCube({ ...context, snapshot: catalog.latest() }, table);
  let cube = await buildable(entry, catalog.latest(), context);
  const sync = newSync(entry, factOf(cube).lastBlock ?? 0);
  if (isSynced(cube, sync.block)) return done;

  const joinedStates = new Set([cube.joined]);
  const startedMs = performance.now();
  let claim = await catalog.claim(sync.name);
  try {
    cubeBuilder.startDue();
    for (let lookMs = 0; ; ) {
      const ms = Math.min(Math.max(pauseMs.share * (performance.now() - startedMs), pauseMs.min), pauseMs.max);
      await unlessAborted(sleep(Math.max(ms, lookMs / pauseMs.share)), signal);
      const statuses = await cubeBuilder.statuses(signal);
      cube = await buildable(entry, catalog.latest(), context);
      const lookedMs = performance.now();
      if (isSynced(cube, sync.block) || joinedStates.add(cube.joined).size > 1 + joinedChangesMax) return done;
      lookMs = performance.now() - lookedMs;
      const [failure] = statuses.flatMap(({ failedSyncs }) => failedSyncs[sync.name] ?? []);
      if (failure)
        throw QueryError.fromJSON({ ...failure, message: `Cannot build cube ${nameOf(entry)}. ${failure.message}` });
      if (claim?.isHeld()) continue;
      await claim?.release();
      claim = await catalog.claim(sync.name);
    }
  } finally {
    await claim?.release();
  }
}

/** Once a STOP has returned, nothing more is built. What was committed stays. */
export async function switchCubeBuilds(
  { stopped, table }: Statement & { kind: 'switchCubeBuilds' },
  context: Context,
): Promise<Outcome> {
  const { catalog, cubeBuilder, jobs, signal } = context;
  const cubes = table ? [requireCube(context, table)] : cubesIn(context.snapshot);
  for (const cube of cubes) await setStopped(catalog, 'cube-builds', cube, stopped);
  const cubeIds = cubes.map(({ id }) => id);
  if (stopped) {
    const ids = (await jobs.list(signal)).flatMap((job) => (cubeIds.includes(job.table.id) ? job.id : []));
    await jobs.cancel({ ids, by: 'SYSTEM STOP CUBE BUILDS', waits: true }, signal);
  } else await cubeBuilder.resume(cubeIds, signal);
  return done;
}
