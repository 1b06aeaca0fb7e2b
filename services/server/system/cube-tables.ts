/** The system tables that show cubes, and the jobs that build them. */
import type { Table } from '#catalog';
import { present, QueryError, rowsIn } from '#common';
import { type Cube, cubesIn, factOf, openCube, tablesNamedBy } from '#cube';
import { showName, toByteString } from '#sql';
import type { Context } from '../context.ts';
import { noCuboidFits } from '../cubes/build/commit-pieces.ts';
import type { BuildStatus } from '../cubes/build/cube-build.ts';
import type { Holding, Survey } from '../cubes/build/stock.ts';
import { budgetOf, surveyOf } from '../cubes/build/survey-cube.ts';
import { sizeOf } from '../writes/commit.ts';
import { isStopped } from '../writes/switches.ts';
import { type Columns, seconds, systemTable } from './table.ts';

interface Surveyed {
  readonly table: Table;
  readonly cube: Cube | QueryError;
  readonly survey: Survey;
  readonly fact: Table | undefined;
}

function surveyed({ snapshot, kernel }: Context): Surveyed[] {
  return cubesIn(snapshot).map((table) => {
    const cube = openCube(table, snapshot, kernel.vocabulary);
    const fact = cube instanceof QueryError ? tablesNamedBy(table, snapshot)[0] : factOf(cube);
    return { table, cube, survey: surveyOf(table, cube), fact };
  });
}

/** Of the fact table, and of its parts that all of these cuboids cover. */
function coverageOf({ parts = [] }: Partial<Table> = {}, holdings: readonly Holding[]) {
  const uncovered = new Set(holdings.flatMap(({ top }) => top.uncovered));
  return { parts, covered: holdings.length > 0 ? parts.filter((part) => !uncovered.has(part)) : [] };
}

const coverageColumns: Columns<ReturnType<typeof coverageOf>> = {
  'covered_parts UInt64': ({ covered }) => covered.length,
  'total_parts UInt64': ({ parts }) => parts.length,
  'covered_rows UInt64': ({ covered }) => rowsIn(covered),
  'total_rows UInt64': ({ parts }) => rowsIn(parts),
};

function stateOf({ cube }: Surveyed, isCovered: boolean, stopped: boolean, status: Partial<BuildStatus> = {}) {
  if (cube instanceof QueryError) return { state: 'broken', reason: cube.message };
  if (stopped) return { state: 'stopped', reason: 'SYSTEM STOP CUBE BUILDS' };
  if (status.error) return { state: 'failing', reason: status.error };
  if (isCovered && cube.cuboids) return { state: 'ready', reason: '' };
  if (cube.cuboids?.length === 0) return { state: 'full', reason: noCuboidFits };
  if (status.overBudget) return { state: 'full', reason: status.overBudget };
  if (status.awaitsJoined) return { state: 'waiting', reason: 'A joined table has changed, and may change again soon' };
  return { state: 'building', reason: '' };
}

async function cubeRows(context: Context) {
  const statuses = await context.cubeBuilder.statuses(context.signal);
  const rowOf = async (it: Surveyed) => {
    const coverage = coverageOf(it.fact, it.survey.holdings);
    const stopped = await isStopped(context.catalog, 'cube-builds', it.table);
    const status = statuses.find(({ cubeId }) => cubeId === it.table.id);
    return { ...it, ...coverage, ...stateOf(it, coverage.covered.length === coverage.parts.length, stopped, status) };
  };
  return Promise.all(surveyed(context).map(rowOf));
}

function cuboidRows({ table, cube, survey, fact }: Surveyed) {
  return (cube instanceof QueryError ? [] : (cube.cuboids ?? [])).map((cuboid) => {
    const holding = present(survey.holdings.find((it) => it.cuboid.id === cuboid.id));
    const { model } = cube as Cube;
    const stored = survey.stock.pieces.filter((piece) => piece.cuboid === cuboid.id);
    const dimensions = cuboid.layout.dimensions.map((place) => present(model.dimensions[place]).name);
    return { table, cuboid, survey, dimensions, stored, read: holding.top.pieces, ...coverageOf(fact, [holding]) };
  });
}

export const cubeTables = {
  cubes: systemTable(({ context }) => cubeRows(context), {
    'database String': ({ table }) => table.database,
    'name String': ({ table }) => table.name,
    'uuid UUID': ({ table }) => table.id,
    'state String': ({ state }) => state,
    'reason String': ({ reason }) => toByteString(reason),
    'fact_database String': ({ fact }) => fact?.database ?? '',
    'fact_table String': ({ fact }) => fact?.name ?? '',
    'cuboids UInt32': ({ survey }) => survey.holdings.length,
    ...coverageColumns,
    'pieces UInt64': ({ table }) => table.pieces?.length ?? 0,
    'bytes UInt64': ({ table }) => sizeOf(table.parts).bytes,
    'max_bytes Nullable(UInt64)': ({ table }) => budgetOf(table),
    'create_query String': ({ table: { database, name, schema } }) =>
      `CREATE CUBE ${showName(database)}.${showName(name)} ${schema.statement}`,
  }),

  cuboids: systemTable(({ context }) => surveyed(context).flatMap(cuboidRows), {
    'database String': ({ table }) => table.database,
    'cube String': ({ table }) => table.name,
    'id String': ({ cuboid }) => cuboid.id,
    'name String': ({ cuboid }) => cuboid.name,
    'dimensions Array(String)': ({ dimensions }) => dimensions,
    'rows UInt64': ({ survey, read }) => survey.sizeOf(read).rows,
    'pieces UInt64': ({ read }) => read.length,
    'parts UInt64': ({ read }) => read.flatMap(({ partIds }) => partIds).length,
    'stored_pieces UInt64': ({ stored }) => stored.length,
    'bytes UInt64': ({ survey, stored }) => survey.sizeOf(stored).bytes,
    'estimated_rows UInt64': ({ cuboid }) => Math.round(cuboid.layout.rows),
    'estimated_bytes UInt64': ({ cuboid }) => Math.round(cuboid.layout.bytes),
    ...coverageColumns,
  }),

  jobs: systemTable(({ context }) => context.jobs.list(context.signal), {
    'job_id String': ({ id }) => id,
    'kind String': ({ kind }) => kind,
    'database String': ({ table }) => table.database,
    'name String': ({ table }) => table.name,
    'description String': ({ description }) => description,
    'state String': ({ state }) => state,
    'start_time DateTime': ({ startedMs }) => seconds(startedMs),
    'elapsed Float64': ({ startedMs, endedMs = Date.now() }) => (endedMs - startedMs) / 1000,
    'progress Float64': ({ stepsDone, steps }) => stepsDone / steps,
    'steps_done UInt32': ({ stepsDone }) => stepsDone,
    'total_steps UInt32': ({ steps }) => steps,
    'read_rows UInt64': ({ readRows }) => readRows,
    'written_rows UInt64': ({ writtenRows }) => writtenRows,
    'written_bytes UInt64': ({ writtenBytes }) => writtenBytes,
    'attempts UInt32': ({ attempts }) => attempts,
    'last_error String': ({ error = '' }) => toByteString(error),
  }),
};
