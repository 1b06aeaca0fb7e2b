/** Which pieces stand for which parts of the fact table, each row exactly once. */
import type { Part, Piece } from '#catalog';
import { memoize, present } from '#common';

type Sourced = Pick<Piece, 'sources'>;

export interface Cover<P extends Sourced = Piece> {
  readonly pieces: readonly P[];
  /** The parts of which those hold nothing. */
  readonly uncovered: readonly Part[];
}

/** By id, the part that has those rows now: itself, or the one that it was merged into. */
export function ownersOf(parts: readonly Part[]): Map<string, Part> {
  const owners = new Map(parts.map((part) => [part.id, part]));
  for (const part of parts) {
    // Copies of a merged part name the same inputs, whose pieces can stand for only one of them.
    if (part.mergedFrom?.every((id) => !owners.has(id))) for (const id of part.mergedFrom) owners.set(id, part);
  }
  return owners;
}

/** Takes pieces in turn, unless they overlap those before. Returns the ids that they name of each part. */
function take<P extends Sourced>(candidates: readonly P[], owners: ReadonlyMap<string, Part>) {
  const named = new Map<Part, Set<string>>();
  const isFree = (id: string) => {
    const owner = present(owners.get(id));
    const taken = named.get(owner);
    return !taken || (id !== owner.id && !taken.has(id) && !taken.has(owner.id));
  };
  const pieces = candidates.filter((piece) => {
    if (!piece.sources.every(isFree)) return false;
    for (const id of piece.sources) memoize(named, present(owners.get(id)), () => new Set<string>()).add(id);
    return true;
  });
  return { pieces, named };
}

/** `pieces` are of one cuboid, over the joined tables as they are. Rollups are preferred. */
export function coverOf<P extends Sourced>(parts: readonly Part[], pieces: readonly P[]): Cover<P> {
  const owners = ownersOf(parts);
  const partsIn = ({ sources }: P) =>
    sources.reduce((sum, id) => {
      const owner = present(owners.get(id));
      return sum + (id === owner.id ? 1 : 1 / (present(owner.mergedFrom).length + 1));
    }, 0);
  let candidates = pieces
    .filter(({ sources }) => sources.every((id) => owners.has(id)))
    .map((piece) => ({ piece, weight: partsIn(piece) }))
    .sort((a, b) => b.weight - a.weight)
    .map(({ piece }) => piece);
  for (;;) {
    const { pieces: taken, named } = take(candidates, owners);
    const isWhole = (part: Part) => named.get(part)?.has(part.id) || named.get(part)?.size === part.mergedFrom?.length;
    const partial = new Set(taken.filter(({ sources }) => !sources.every((id) => isWhole(present(owners.get(id))))));
    if (partial.size === 0) return { pieces: taken, uncovered: parts.filter((part) => !named.has(part)) };
    candidates = candidates.filter((piece) => !partial.has(piece));
  }
}
