/** Which pieces to roll up, so that a query reads few rows and few parts however many the fact table has. */
import type { Part, Piece } from '#catalog';
import { groupBy } from '#common';
import type { Survey } from './stock.ts';

/** A piece costs a query as much to open as this many rows cost to read. */
const pieceOverheadRows = 32_000;
/** Naming one more source costs a commit as much as this many rows cost to write. */
const sourceRows = 100;
const inputsMax = 256;
/** A rollup is stored beside its leaves, so it must save queries this much. */
const savingMin = 0.25;
/** A piece is written again only together with others of half its size, so a logarithmic number of times. */
const dominanceMax = 2;

/** Parts this large are merged seldom, and slowly enough for their pieces to be there by then. */
export const largePartRows = 250_000;
export const settlingMs = 60_000;
/** Most young parts are merged away before a rollup could pay. */
const youngPiecesMin = 8;

export const ageOf = ({ statistics }: Part, nowMs: number) => Math.abs(nowMs - (statistics?.createdMs ?? 0));

/** The smallest pieces, as many as are worth rolling up. If `isFull`, what it costs to write them is no object. */
export function chooseRollup(pieces: readonly Piece[], rowsMax: number, isFull: boolean, survey: Survey): Piece[] {
  const weighed = pieces
    .map((piece) => {
      const { rows } = survey.sizeOf([piece]);
      return { piece, rows, weight: rows + pieceOverheadRows + sourceRows * piece.sources.length };
    })
    .sort((a, b) => a.weight - b.weight)
    .slice(0, inputsMax);
  let [count, rows, mostRows, weight] = [0, 0, 0, 0];
  for (const [index, next] of weighed.entries()) {
    const isInProportion = isFull || next.weight <= dominanceMax * weight;
    [rows, mostRows, weight] = [rows + next.rows, Math.max(mostRows, next.rows), weight + next.weight];
    const before = rows + (index + 1) * pieceOverheadRows;
    const after = Math.max(mostRows, Math.min(rows, rowsMax)) + pieceOverheadRows;
    const isCheap = isFull && rows <= largePartRows;
    if (index > 0 && isInProportion && (isCheap || after <= (1 - savingMin) * before)) count = index + 1;
  }
  return weighed.slice(0, count).map(({ piece }) => piece);
}

/** A rollup is lost with any one of its sources, so pieces are rolled up with others that will last as long. */
export function byLifeExpectancy(pieces: readonly Piece[], nowMs: number, survey: Survey): Piece[][] {
  const tiers = groupBy(pieces, (piece) => {
    const small = survey.factPartsOf(piece).filter(({ rows }) => rows < largePartRows);
    const isSettled = small.every((part) => ageOf(part, nowMs) >= settlingMs);
    return small.length === 0 ? 'large' : isSettled ? 'settled' : 'young';
  });
  return [...tiers].flatMap(([tier, own]) => (tier !== 'young' || own.length >= youngPiecesMin ? [own] : []));
}
