import type { NewPart, Piece, Table } from '#catalog';
import { present, QueryError, rowsIn } from '#common';
import { type Cube, factOf } from '#cube';
import { cubeDefinitionOf, wholeNumber } from '#planner';
import { Survey } from './stock.ts';

export const budgetOf = ({ schema }: Table) => wholeNumber(present(cubeDefinitionOf(schema)).settings, 'max_bytes');

/** Pieces that have been built, but not yet committed. */
export interface Built {
  readonly pieces: readonly Piece[];
  readonly parts: readonly NewPart[];
}

export const nothingBuilt: Built = { pieces: [], parts: [] };

/** A cube that is broken, or that has no layout for its tables, can use none of its pieces. */
export function surveyOf(table: Table, cube: Cube | QueryError, built = nothingBuilt): Survey {
  const had = new Set(built.pieces.length > 0 ? table.pieces?.map(({ id }) => id) : []);
  const stored = {
    pieces: [...(table.pieces ?? []), ...built.pieces.filter(({ id }) => !had.has(id))],
    parts: [...table.parts, ...built.parts],
    bytesMax: budgetOf(table) ?? Number.POSITIVE_INFINITY,
  };
  if (cube instanceof QueryError) return new Survey({ ...stored, factParts: [], cuboids: [], joined: '' });
  const { parts: factParts } = factOf(cube);
  const growth = Math.max(1, rowsIn(factParts) / Math.max(1, table.schema.layout?.factRows ?? 0));
  const cuboids = (cube.cuboids ?? [])
    .toSorted((a, b) => b.dimensions.length - a.dimensions.length)
    .map(({ id, layout }) => ({ id, rows: Math.max(1, layout.rows) * growth }));
  // Two cuboids of a layout can be the same.
  const distinct = [...new Map(cuboids.map((cuboid) => [cuboid.id, cuboid])).values()];
  return new Survey({ ...stored, factParts, cuboids: distinct, joined: cube.joined });
}
