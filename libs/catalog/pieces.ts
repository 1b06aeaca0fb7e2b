/** The rule that every part of a cube belongs to exactly one piece. */
import type { Change, Piece } from './model.ts';
import type { PartList } from './part-list.ts';

/** Returns the ids of the parts that no piece has any more. Undefined on a conflict. */
export function replacePieces(
  list: PartList<Piece>,
  { add, remove, parts }: Change & { kind: 'changePieces' },
): string[] | undefined {
  const removed = [...new Set(remove)].flatMap((id) => list.find(id) ?? []);
  if (removed.length < remove.length) return undefined;
  list.replace(removed, []);
  const unowned = new Set([...removed.flatMap(({ partIds }) => partIds), ...parts.map(({ id }) => id)]);
  for (const piece of add) {
    if (list.find(piece.id) || !piece.partIds.every((id) => unowned.delete(id))) return undefined;
    list.replace([], [piece]);
  }
  return parts.some(({ id }) => unowned.has(id)) ? undefined : [...unowned];
}
