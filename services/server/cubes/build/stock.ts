/**
 * What a cube has, as the builder's policy sees it. A *leaf* is a piece of one fact part, or of a batch of small ones.
 * Leaves stay beneath the rollups, which are made from them again when a fact part changes.
 */
import type { NewPart, Part, Piece } from '#catalog';
import { groupBy, memoize, present, rowsIn } from '#common';
import { type Cover, coverOf, digest, ownersOf } from '#cube';
import { sizeOf } from '../../writes/commit.ts';

export interface Stock {
  readonly factParts: readonly Part[];
  /** Each before those that can be made from it, and with an estimate of its rows once all is rolled up. */
  readonly cuboids: readonly { readonly id: string; readonly rows: number }[];
  readonly joined: string;
  /** The usable ones, and any others. */
  readonly pieces: readonly Piece[];
  /** Those of the pieces. */
  readonly parts: readonly NewPart[];
  readonly bytesMax: number;
}

/** Of the fact rows in a leaf that has several sources. */
export const batchRowsMax = 250_000;

export const idsOf = (items: readonly { readonly id: string }[]) => items.map(({ id }) => id);

export const sourcesKey = (sources: readonly string[]) => digest(sources.toSorted());

export const pieceIdOf = ({ cuboid, joined, sources }: Pick<Piece, 'cuboid' | 'joined' | 'sources'>) =>
  digest(cuboid, joined, sourcesKey(sources));

export const fitsLeaf = (parts: readonly Part[]) => parts.length === 1 || rowsIn(parts) <= batchRowsMax;

export interface Holding {
  readonly cuboid: Stock['cuboids'][number];
  /** What queries read. */
  readonly top: Cover;
  readonly leaves: Cover;
}

const sizes = new WeakMap<Piece, { rows: number; bytes: number }>();

/** A stock, with what follows from it. */
export class Survey {
  readonly stock: Stock;
  readonly holdings: readonly Holding[];
  readonly #owners: ReadonlyMap<string, Part>;
  #parts?: ReadonlyMap<string, NewPart>;
  readonly #factParts = new Map<Piece, readonly Part[]>();

  constructor(stock: Stock) {
    const { factParts, joined } = stock;
    this.stock = stock;
    this.#owners = ownersOf(factParts);
    const current = stock.pieces.filter((piece) => piece.joined === joined);
    const byCuboid = groupBy(current, ({ cuboid }) => cuboid);
    const isLeaf = (piece: Piece) =>
      piece.sources.length === 1 ||
      (piece.sources.every((id) => this.#owners.has(id)) && fitsLeaf(this.factPartsOf(piece)));
    this.holdings = stock.cuboids.map((cuboid) => {
      const pieces = byCuboid.get(cuboid.id) ?? [];
      const leaves = pieces.filter(isLeaf);
      const top = coverOf(factParts, pieces, this.#owners);
      return { cuboid, top, leaves: leaves.length === pieces.length ? top : coverOf(factParts, leaves, this.#owners) };
    });
  }

  /** Of the pieces that queries read, which no other makes room for. */
  get readBytes(): number {
    return this.sizeOf(this.holdings.flatMap(({ top }) => top.pieces)).bytes;
  }

  /** Those that have its sources' rows now. */
  factPartsOf(piece: Piece): readonly Part[] {
    return memoize(this.#factParts, piece, () => [
      ...new Set(piece.sources.map((id) => present(this.#owners.get(id)))),
    ]);
  }

  sizeOf(pieces: readonly Piece[]): { rows: number; bytes: number } {
    const total = { rows: 0, bytes: 0 };
    for (const piece of pieces) {
      const { rows, bytes } = memoize(sizes, piece, () => {
        this.#parts ??= new Map(this.stock.parts.map((part) => [part.id, part]));
        return sizeOf(piece.partIds.map((id) => present(this.#parts?.get(id))));
      });
      total.rows += rows;
      total.bytes += bytes;
    }
    return total;
  }

  /** The pieces of a cover that name merged-away parts, in groups that each hold whole parts of today. */
  outdatedIn({ pieces }: Cover): Piece[][] {
    if (this.#owners.size === this.stock.factParts.length) return [];
    const groups = new Map<Part, Piece[]>();
    const isGone = (id: string) => this.#owners.get(id)?.id !== id;
    const mergedOf = ({ sources }: Piece) => sources.filter(isGone).map((id) => present(this.#owners.get(id)));
    for (const piece of pieces.filter(({ sources }) => sources.some(isGone))) {
      const merged = mergedOf(piece);
      const [group = [], ...others] = new Set(
        merged.flatMap((part) => (groups.has(part) ? [present(groups.get(part))] : [])),
      );
      const joining = [...others.flat(), piece];
      group.push(...joining);
      for (const part of joining.flatMap(mergedOf)) groups.set(part, group);
    }
    return [...new Set(groups.values())];
  }
}
