/** Which pieces a cube keeps. None of this needs a worker. */
import type { Piece } from '#catalog';
import { rowsIn } from '#common';
import { idsOf, pieceIdOf, type Survey } from './stock.ts';

/** Above this share of the budget, leaves that a rollup stands for make room. */
const crowdedShare = 0.8;

/** Takes pieces out, in turn, until the rest fit. */
function evict(kept: Set<Piece>, candidates: () => readonly Piece[], bytesMax: number, survey: Survey): void {
  if (bytesMax === Number.POSITIVE_INFINITY) return;
  let { bytes } = survey.sizeOf([...kept]);
  if (bytes <= bytesMax) return;
  // First those that are quickest to build again for the room that they free.
  const worth = (piece: Piece) => rowsIn(survey.factPartsOf(piece)) / survey.sizeOf([piece]).bytes;
  for (const piece of candidates().toSorted((a, b) => worth(a) - worth(b))) {
    if (bytes <= bytesMax) return;
    if (kept.delete(piece)) bytes -= survey.sizeOf([piece]).bytes;
  }
}

/**
 * The pieces that something can use, under today's names where that takes no merging. Only if it `mustFit` does it
 * give up pieces that queries read.
 */
export function keptOf(survey: Survey, mustFit: boolean): Piece[] {
  const { holdings, stock } = survey;
  const read = new Set(holdings.flatMap(({ top }) => top.pieces));
  const kept = new Set([...read, ...holdings.flatMap(({ leaves }) => leaves.pieces)]);
  evict(kept, () => [...kept].filter((piece) => !read.has(piece)), crowdedShare * stock.bytesMax, survey);
  if (mustFit) evict(kept, () => [...kept], stock.bytesMax, survey);

  const groups = holdings.flatMap(({ top, leaves }) => [top, leaves].flatMap((cover) => survey.outdatedIn(cover)));
  const misnamed = new Set(groups.filter((group) => group.length === 1).flat());
  if (misnamed.size === 0) return [...kept];
  const byId = new Map([...kept].filter((piece) => !misnamed.has(piece)).map((piece) => [piece.id, piece]));
  for (const piece of misnamed) {
    const renamed = { ...piece, sources: idsOf(survey.factPartsOf(piece)) };
    const id = pieceIdOf(renamed);
    if (kept.has(piece) && !byId.has(id)) byId.set(id, { ...renamed, id });
  }
  return [...byId.values()];
}

export function isTidy(survey: Survey): boolean {
  const [kept, had] = [keptOf(survey, true), new Set(survey.stock.pieces)];
  return kept.length === had.size && kept.every((piece) => had.has(piece));
}
