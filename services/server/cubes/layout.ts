/** Works out what a cube stores. */
import type { CubeField, CubeLayout, Snapshot, Table, TableSchema } from '#catalog';
import { eitherSignal, log, present, QueryError, rowsIn } from '#common';
import {
  blindEstimates,
  type Cube,
  chooseCuboids,
  factOf,
  keepsSet,
  layoutStampOf,
  maskOf,
  openCube,
  type Problem,
  rulesOf,
  SampleEstimates,
  smallTableRows,
  widthOf,
} from '#cube';
import { holdsParts } from '#parts';
import { cubeDefinitionOf, type StarTable } from '#planner';
import { type CubeDefinition, call, childrenOf, fromByteString, parseExpression } from '#sql';
import type { Services } from '../context.ts';
import { sizeOf } from '../writes/commit.ts';
import { newBatches } from './build/policy.ts';
import { type Fields, fieldsOf } from './layout-fields.ts';
import { sampleOf } from './layout-sample.ts';
import { cubeText } from './statement-text.ts';

/** By how much a table may grow or shrink before the choice of cuboids is made again. */
const driftMax = 4;
const sampleMsMax = { optional: 10_000, needed: 600_000 };

const cubeSchema = (statement: string, layout?: CubeLayout): TableSchema => ({
  kind: 'cube',
  statement,
  columns: [],
  definition: '',
  layout,
});

const rowsOf = ({ table }: StarTable) => rowsIn(table.parts);

const hasDrifted = (then: number, now: number, rowsMin: number) =>
  Math.max(then, now, rowsMin) >= driftMax * Math.max(Math.min(then, now), rowsMin);

/** Whether `planLayout` is due again. */
export function needsLayout({ table, model, cuboids }: Cube): boolean {
  const { layout } = table.schema;
  if (!cuboids || !layout) return true;
  const [factRows = 0, ...joinedRows] = model.tables.map(rowsOf);
  // The first rows of a joined table count as growth.
  const isOutgrown = (then: number, place: number) => hasDrifted(then, present(joinedRows[place]), 1 / driftMax);
  return (
    hasDrifted(layout.factRows, factRows, smallTableRows) ||
    (factRows > smallTableRows && (layout.joinedRows ?? []).some(isOutgrown))
  );
}

/** Those whose dimensions are all still there, by their new places. */
function cuboidsKept(previous: CubeLayout, { dimensions }: Fields): number[][] {
  const placeOf = (old: number) => dimensions.findIndex(({ sql }) => sql === present(previous.dimensions[old]).sql);
  return previous.cuboids.map((cuboid) => cuboid.dimensions.map(placeOf)).filter((places) => !places.includes(-1));
}

export interface Desk extends Services {
  readonly snapshot: Snapshot;
  readonly signal: AbortSignal;
}

export interface Study {
  readonly cube: Cube;
  readonly layout: Omit<CubeLayout, 'cuboids'>;
  readonly problem: Omit<Problem, 'built'>;
}

function opened(statement: string, { snapshot, kernel }: Desk): Cube {
  const schema = cubeSchema(statement);
  const entry: Table = { id: '', database: '', name: '', schema, schemaVersion: 0, dataVersion: 0, parts: [] };
  const cube = openCube(entry, snapshot, kernel.vocabulary);
  if (cube instanceof QueryError) throw cube;
  const empty = cube.model.tables.find(({ table }) => !holdsParts(table.schema));
  if (!empty) return cube;
  const message = `This cannot be a cube, because the table ${empty.table.name} stores no rows`;
  throw new QueryError('INCORRECT_QUERY', fromByteString(message));
}

/**
 * All that the choice of cuboids rests on. Unless it `insists`, it makes do without a sample that fails or is slow.
 * The layout then claims no rows, and so is due again if the table is not small.
 */
export async function studyCube(
  definition: CubeDefinition,
  statement: string,
  desk: Desk,
  insists: boolean,
): Promise<Study> {
  const { snapshot, signal } = desk;
  const cube = opened(statement, desk);
  const { model } = cube;
  const rules = rulesOf(definition, model);
  const fields = await fieldsOf(desk, definition, model, snapshot);

  const [rows = 0, ...joinedRows] = model.tables.map(rowsOf);
  const sets = fields.measures.filter(keepsSet);
  const exprs = [
    ...model.dimensions.map(({ expr }) => expr),
    ...sets.map(({ sql }) => call('tuple', ...childrenOf(parseExpression(sql)))),
  ];
  const needsSample = insists && hasDrifted(0, rows, smallTableRows);
  const deadline = eitherSignal(signal, AbortSignal.timeout(sampleMsMax[needsSample ? 'needed' : 'optional']));
  const sampling = rows > 0 ? sampleOf(model, exprs, desk, snapshot, deadline) : undefined;
  const sample = await sampling?.catch((error) => {
    if (needsSample || signal.aborted) throw error;
    log.info({ error: error.message }, 'planning a cube without a sample');
  });
  const estimates = sample ? new SampleEstimates(sample) : blindEstimates(rows);
  const valuesIn = (set: CubeField) => estimates.groupsOf(maskOf([model.dimensions.length + sets.indexOf(set)])).rows;
  return {
    cube,
    layout: { stamp: layoutStampOf(model, statement), ...fields, factRows: sample ? rows : 0, joinedRows },
    problem: {
      rules,
      dimensions: fields.dimensions.map(({ type }) => ({ isTime: /^(\w+\()*Date/.test(type) })),
      measures: fields.measures.map((it) => widthOf(it, sets.includes(it) ? valuesIn(it) : undefined)),
      estimates,
      leaves: newBatches(factOf(cube).parts).map(sizeOf),
    },
  };
}

/** `statement` is the text of `definition`. Throws the reason if it cannot be a cube. */
export async function planLayout(
  services: Services,
  definition: CubeDefinition,
  statement: string,
  snapshot: Snapshot,
  signal: AbortSignal,
  previous?: CubeLayout,
): Promise<CubeLayout> {
  // Cuboids that are built must not be given up on a guess.
  const { layout, problem } = await studyCube(definition, statement, { ...services, snapshot, signal }, !!previous);
  return { ...layout, cuboids: chooseCuboids({ ...problem, built: previous ? cuboidsKept(previous, layout) : [] }) };
}

/** The catalog's entry for a definition whose table names have their databases. */
export async function plannedSchema(
  definition: CubeDefinition,
  desk: Desk,
  previous?: CubeLayout,
): Promise<TableSchema> {
  const statement = await cubeText(definition, desk.kernel);
  const stored = present(cubeDefinitionOf(cubeSchema(statement)));
  const layout = await planLayout(desk, stored, statement, desk.snapshot, desk.signal, previous);
  if (layout.cuboids.length > 0 || layout.factRows === 0)
    return { ...cubeSchema(statement, layout), createdMs: Date.now() };
  throw new QueryError('BAD_ARGUMENTS', 'No cuboid is expected to fit the budget. Give a larger max_bytes in SETTINGS');
}
