/** Which pieces stand for which parts of the fact table, each row exactly once. */
import type { Part, Piece } from '#catalog';
import { present } from '#common';

type Sourced = Pick<Piece, 'sources'>;

export interface Cover<P extends Sourced = Piece> {
  readonly pieces: readonly P[];
  /** The parts of which those hold nothing. */
  readonly uncovered: readonly Part[];
}

/** By id, the part that has those rows now: itself, or the one that it was merged into. */
export function ownersOf(parts: readonly Part[]): ReadonlyMap<string, Part> {
  const owners = new Map(parts.map((part) => [part.id, part]));
  for (const part of parts) {
    // Copies of a merged part name the same inputs, whose pieces can stand for only one of them.
    if (part.mergedFrom?.every((id) => !owners.has(id))) for (const id of part.mergedFrom) owners.set(id, part);
  }
  return owners;
}

interface Candidate<P> {
  readonly piece: P;
  /** The owner of each of its sources. */
  readonly owners: readonly Part[];
  /** How many parts it stands for. All inputs of a merged part count for a little less than the part itself. */
  readonly weight: number;
}

function candidateOf<P extends Sourced>(piece: P, byId: ReadonlyMap<string, Part>): Candidate<P> | undefined {
  const owners: Part[] = [];
  let weight = 0;
  for (const id of piece.sources) {
    const owner = byId.get(id);
    if (!owner) return undefined;
    owners.push(owner);
    weight += id === owner.id ? 1 : 1 / (present(owner.mergedFrom).length + 1);
  }
  return { piece, owners, weight };
}

/** Takes pieces in turn, unless they overlap those before. `partial` has the parts of which they lack some input. */
function take<P extends Sourced>(candidates: readonly Candidate<P>[]) {
  /** For each part, the inputs that are named, or null if the part itself is. */
  const named = new Map<Part, Set<string> | null>();
  const isFree = (id: string, owner: Part) => {
    const inputs = named.get(owner);
    return inputs === undefined || (inputs !== null && id !== owner.id && !inputs.has(id));
  };
  const taken = candidates.filter(({ piece: { sources }, owners }) => {
    if (!owners.every((owner, at) => isFree(sources[at] as string, owner))) return false;
    owners.forEach((owner, at) => {
      const id = sources[at] as string;
      named.set(owner, id === owner.id ? null : (named.get(owner) ?? new Set<string>()).add(id));
    });
    return true;
  });
  const partial = new Set<Part>();
  for (const [part, inputs] of named) if (inputs && inputs.size !== part.mergedFrom?.length) partial.add(part);
  return { taken, named, partial };
}

/** `pieces` are of one cuboid, over the joined tables as they are. Rollups are preferred. */
export function coverOf<P extends Sourced>(
  parts: readonly Part[],
  pieces: readonly P[],
  byId = ownersOf(parts),
): Cover<P> {
  let candidates = pieces
    .map((piece) => candidateOf(piece, byId))
    .filter((it) => it !== undefined)
    .sort((a, b) => b.weight - a.weight);
  for (;;) {
    const { taken, named, partial } = take(candidates);
    if (partial.size === 0)
      return { pieces: taken.map(({ piece }) => piece), uncovered: parts.filter((part) => !named.has(part)) };
    const useless = new Set(taken.filter(({ owners }) => owners.some((part) => partial.has(part))));
    candidates = candidates.filter((it) => !useless.has(it));
  }
}
