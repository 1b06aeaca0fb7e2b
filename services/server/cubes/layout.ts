/** Works out what a cube stores. */
import type { CubeLayout, Snapshot, Table, TableSchema } from '#catalog';
import { QueryError } from '#common';
import { type Cube, factOf, layoutStampOf, openCube, rulesOf } from '#cube';
import { holdsParts } from '#parts';
import { type CubeDefinition, fromByteString } from '#sql';
import type { Services } from '../context.ts';
import { sizeOf } from '../writes/commit.ts';
import { fieldsOf } from './layout-fields.ts';

/** By how much the fact table may grow or shrink before the choice of cuboids is made again. */
const driftMax = 4;
/** Below this many rows, every choice is the same. */
const smallRows = 10_000;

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
  const sizes = [layout.factRows, sizeOf(factOf(cube).parts).rows].map((rows) => Math.max(rows, smallRows));
  return Math.max(...sizes) >= driftMax * Math.min(...sizes);
}

/** `statement` is the text of `definition`. Throws the reason if it cannot be a cube. */
export async function planLayout(
  services: Services,
  definition: CubeDefinition,
  statement: string,
  snapshot: Snapshot,
  signal: AbortSignal,
  _previous?: CubeLayout,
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
  signal.throwIfAborted();
  const { rows, bytes } = sizeOf(factOf(cube).parts);
  const sorted = (places: readonly number[]) => [
    ...new Set([...rules.orderBy.filter((place) => places.includes(place)), ...places]),
  ];
  const hasBase = rules.groups.length > 0 || rules.cuboids.length === 0;
  const chosen = [...(hasBase ? [[...model.dimensions.keys()]] : []), ...rules.cuboids];
  const cuboids = chosen.map((places) => ({ dimensions: sorted(places), rows, bytes }));
  return { stamp: layoutStampOf(model, statement), ...fields, cuboids, factRows: rows };
}
