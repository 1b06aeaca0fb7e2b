/** Works out what a cube stores. */
import type { CubeField, CubeLayout, Snapshot, Table, TableSchema } from '#catalog';
import { log, present, QueryError } from '#common';
import {
  blindEstimates,
  type Cube,
  chooseCuboids,
  factOf,
  keepsSet,
  layoutStampOf,
  maskOf,
  openCube,
  rulesOf,
  SampleEstimates,
  smallTableRows,
  widthOf,
} from '#cube';
import { holdsParts } from '#parts';
import { type CubeDefinition, call, childrenOf, fromByteString, parseExpression } from '#sql';
import type { Services } from '../context.ts';
import { sizeOf } from '../writes/commit.ts';
import { type Fields, fieldsOf } from './layout-fields.ts';
import { sampleOf } from './layout-sample.ts';

/** By how much the fact table may grow or shrink before the choice of cuboids is made again. */
const driftMax = 4;
const sampleMsMax = { first: 10_000, again: 600_000 };

export const cubeSchema = (statement: string, layout?: CubeLayout): TableSchema => ({
  kind: 'cube',
  statement,
  columns: [],
  definition: '',
  layout,
});

/** Whether `planLayout` is due again. */
export function needsLayout(cube: Cube): boolean {
  const { layout } = cube.table.schema;
  if (!cube.cuboids || !layout) return true;
  const sizes = [layout.factRows, sizeOf(factOf(cube).parts).rows].map((rows) => Math.max(rows, smallTableRows));
  return Math.max(...sizes) >= driftMax * Math.min(...sizes);
}

/** Those whose dimensions are all still there, by their new places. */
function cuboidsKept(previous: CubeLayout, { dimensions }: Fields): number[][] {
  const placeOf = (old: number) => dimensions.findIndex(({ sql }) => sql === present(previous.dimensions[old]).sql);
  return previous.cuboids.map((cuboid) => cuboid.dimensions.map(placeOf)).filter((places) => !places.includes(-1));
}

/**
 * `statement` is the text of `definition`. Throws the reason if it cannot be a cube. A layout that had no sample
 * claims no rows, and so is due again once the table is not small.
 */
export async function planLayout(
  services: Services,
  definition: CubeDefinition,
  statement: string,
  snapshot: Snapshot,
  signal: AbortSignal,
  previous?: CubeLayout,
): Promise<CubeLayout> {
  const schema = cubeSchema(statement);
  const entry: Table = { id: '', database: '', name: '', schema, schemaVersion: 0, dataVersion: 0, parts: [] };
  const cube = openCube(entry, snapshot, services.kernel.vocabulary);
  if (cube instanceof QueryError) throw cube;
  const { model } = cube;
  const empty = model.tables.find(({ table }) => !holdsParts(table.schema));
  if (empty) {
    const message = `This cannot be a cube, because the table ${empty.table.name} stores no rows`;
    throw new QueryError('INCORRECT_QUERY', fromByteString(message));
  }
  const rules = rulesOf(definition, model);
  const fields = await fieldsOf(services, definition, model, snapshot);
  const stamp = layoutStampOf(model, statement);

  const { parts } = factOf(cube);
  const { rows } = sizeOf(parts);
  const sets = fields.measures.filter(keepsSet);
  const exprs = [
    ...model.dimensions.map(({ expr }) => expr),
    ...sets.map(({ sql }) => call('tuple', ...childrenOf(parseExpression(sql)))),
  ];
  // A layout that only wants better estimates can wait for them. Any other makes do without.
  const canWait = previous?.stamp === stamp;
  const deadline = AbortSignal.any([signal, AbortSignal.timeout(sampleMsMax[canWait ? 'again' : 'first'])]);
  const sampling = rows > 0 ? sampleOf(model, exprs, services, snapshot, deadline) : undefined;
  const sample = await sampling?.catch((error) => {
    if (canWait || signal.aborted) throw error;
    log.info({ error: error.message }, 'planning a cube without a sample');
  });
  const estimates = sample ? new SampleEstimates(sample) : blindEstimates(rows);
  const valuesIn = (set: CubeField) => estimates.groupsOf(maskOf([model.dimensions.length + sets.indexOf(set)])).rows;
  const cuboids = chooseCuboids({
    rules,
    dimensions: fields.dimensions.map(({ type }) => ({ isTime: /^(\w+\()*Date/.test(type) })),
    measures: fields.measures.map((it) => widthOf(it, sets.includes(it) ? valuesIn(it) : undefined)),
    estimates,
    parts,
    built: previous ? cuboidsKept(previous, fields) : [],
  });
  return { stamp, ...fields, cuboids, factRows: sample ? rows : 0 };
}
